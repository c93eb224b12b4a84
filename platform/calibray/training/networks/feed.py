"""Which rows each training step sees, whatever the number of workers.

A sweep visits the row groups in a random order. That sequence is cut into a few lanes, and every global
batch takes a fixed number of rows from each lane, shuffled within a window of steps. A worker reads only the
lanes under its slice of the batch. So memory does not grow with the data, every batch follows from the seed
alone, and training can resume at any step.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from calibray.storage.datasets import Dataset, RowGroup
from calibray.training.weighting import WEIGHT

LANES = 8
WINDOW_BYTES = 64 << 20
WINDOW_ROWS = 1 << 15


@dataclass(frozen=True)
class Window:
    """Consecutive steps of one sweep, and the slice of their batches that one worker takes."""

    sweep: int
    steps: range
    share: range


Bundle = Sequence[Window]
"""What one task reads. Small data needs several sweeps to be worth a task."""

Stream = Callable[[Callable[[Bundle], pa.Table], Sequence[Bundle]], Iterable[pa.Table]]
"""An ordered map that may read ahead, and may cut a table in several."""


@dataclass(frozen=True)
class Feed:
    """Batches of `inputs`, `theta` and any `weight`, from data sets that hold the inputs in `column`."""

    train: Dataset
    validation: Dataset
    column: str
    batch_size: int
    seed: int

    @cached_property
    def batch_rows(self) -> int:
        return min(self.batch_size, self.train.rows)

    @cached_property
    def steps_per_sweep(self) -> int:
        return self.train.rows // self.batch_rows

    def batches(
        self, steps: range, rank: int = 0, workers: int = 1, stream: Stream = map
    ) -> Iterator[pa.Table]:
        """One worker's slice of the batch of each of these steps, which count from the start of training."""
        share = range(self.batch_rows * rank // workers, self.batch_rows * (rank + 1) // workers)
        windows = list(self._windows(steps, share))
        if not windows:
            return
        step, rest = windows[0].sweep * self.steps_per_sweep + windows[0].steps.start, None
        size = max(1, self._window_steps // self.steps_per_sweep)
        for table in stream(self.read, [windows[at : at + size] for at in range(0, len(windows), size)]):
            rest = table if rest is None or not len(rest) else pa.concat_tables([rest, table])
            while len(rest) >= len(share):
                if step in steps:
                    yield rest.slice(0, len(share))
                step, rest = step + 1, rest.slice(len(share))

    def validation_batches(self, rank: int = 0, workers: int = 1) -> Iterator[pa.Table]:
        """Between them, the workers see every validation row once."""
        return map(self._read_group, self.validation.row_groups[rank::workers])

    def read(self, bundle: Bundle) -> pa.Table:
        """The rows of these windows, step after step."""
        read_group = cache(self._read_group)
        return pa.concat_tables(self._read_window(window, read_group) for window in bundle)

    def _read_window(self, window: Window, read_group: Callable[[RowGroup], pa.Table]) -> pa.Table:
        groups = self.train.row_groups
        order = np.random.default_rng([self.seed, 0, window.sweep]).permutation(len(groups))
        sizes = np.array([groups[index].rows for index in order])
        starts = np.cumsum(sizes) - sizes
        positions = self._positions(window)
        needed, which = np.unique(np.searchsorted(starts, positions, "right") - 1, return_inverse=True)
        table = pa.concat_tables(read_group(groups[index]) for index in order[needed])
        starts_in_table = np.cumsum(sizes[needed]) - sizes[needed]
        return table.take(positions - starts[needed][which] + starts_in_table[which])

    def _positions(self, window: Window) -> NDArray[np.int64]:
        """Where a window's rows lie in the sweep's sequence."""
        rng = np.random.default_rng([self.seed, 1, window.sweep, window.steps.start])
        lanes = []
        for low, high in pairwise(self.batch_rows * np.arange(LANES + 1) // LANES):
            start = low * self.steps_per_sweep + (high - low) * window.steps.start
            shuffled = rng.permutation(len(window.steps) * (high - low))
            lanes.append(start + shuffled.reshape(len(window.steps), high - low))
        return np.hstack(lanes)[:, window.share].ravel()

    @cached_property
    def _window_steps(self) -> int:
        sample = self._read_group(self.train.row_groups[0])
        return max(1, min(WINDOW_ROWS, WINDOW_BYTES * len(sample) // sample.nbytes) // self.batch_rows)

    def _windows(self, steps: range, share: range) -> Iterator[Window]:
        length = self._window_steps
        for sweep in range(steps.start // self.steps_per_sweep, -(-steps.stop // self.steps_per_sweep)):
            offset = sweep * self.steps_per_sweep
            for start in range(0, self.steps_per_sweep, length):
                stop = min(start + length, self.steps_per_sweep)
                if offset + stop > steps.start and offset + start < steps.stop:
                    yield Window(sweep, range(start, stop), share)

    def _read_group(self, group: RowGroup) -> pa.Table:
        others = ["theta", WEIGHT] if WEIGHT in self.train.schema.names else ["theta"]
        return group.read([self.column, *others]).rename_columns(["inputs", *others])
