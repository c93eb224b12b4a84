"""Which trials a search has begun, batch by batch, and which it begins next.

A batch depends only on the ranks of the batches before it, and so not on the number of workers.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

from calibray.cluster.sampling import Interval, proposals
from calibray.storage.commits import read_record, write_record
from calibray.storage.locations import Location
from calibray.studies.jobs import StudyJob
from calibray.studies.search.settings import FIRST_BATCH, Range, Search
from calibray.studies.variants import Variant, further_variants, searched_variant
from calibray.training.seeds import derived_seed

FILE = "batches.json"
# A sampler that only repeats itself gives way to chance after this many proposals for each trial.
PATIENCE = 3


class Progress(BaseModel):
    """The values that each trial was given, by its name. `seconds` are those of the `ended` trials."""

    trials: dict[str, dict[str, Any]] = {}
    ended: int = 0
    seconds: float = 0.0


@dataclass
class Batches:
    """`planned` are the trials that the search would make without learning or a time budget."""

    job: StudyJob
    search: Search
    planned: Sequence[Variant]
    folder: Location

    def __post_init__(self) -> None:
        file = self.folder / FILE
        self.progress = read_record(Progress, file) if file.is_file() else Progress()
        self.variants = [searched_variant(self.job, *each) for each in self.progress.trials.items()]

    @property
    def first(self) -> list[Variant]:
        """Those that every search of this space begins with."""
        return self._in_order()[:FIRST_BATCH]

    @property
    def is_open(self) -> bool:
        return self.progress.ended < len(self.variants)

    def add(self, variants: Sequence[Variant]) -> None:
        self.variants = _by_name([*self.variants, *variants])
        self.progress.trials = {each.name: each.given for each in self.variants}

    def store(self) -> None:
        write_record(self.progress, self.folder / FILE)

    def end(self, seconds: float) -> None:
        self.progress.ended, self.progress.seconds = len(self.variants), self.progress.seconds + seconds

    def following(self, ranked: Sequence[str]) -> list[Variant]:
        """The next batch, given the names of the trials so far, best first. It is empty at the end."""
        size = self._size()
        if self.search.is_grid or not self.variants:
            left = [each for each in self._in_order() if each.name not in self.progress.trials]
            return _by_name(left[:size])
        learnt = self._learnt(ranked) if self.search.sampler == "tpe" and size else iter(())
        choices = itertools.chain(
            itertools.islice(learnt, PATIENCE * size), self.search.choices(self.job.seed, self.job.settings)
        )
        return list(itertools.islice(further_variants(self.job, self.variants, choices), size))

    def _size(self) -> int:
        search, done = self.search, len(self.variants)
        sizes = [search.most_trials - done]
        if search.sampler == "tpe" or search.minutes:
            sizes.append(max(search.batch or done // 4, 4) if done else max(search.batch or 0, FIRST_BATCH))
        if search.minutes and self.progress.seconds:
            sizes.append(int(done * (60 * search.minutes / self.progress.seconds - 1)))
        return max(0, min(sizes))

    def _in_order(self) -> list[Variant]:
        """A grid that is cut short should not lack a whole side."""
        if not self.search.is_grid:
            return list(self.planned)
        order = np.random.default_rng([self.job.seed, 3]).permutation(len(self.planned))
        return [self.planned[index] for index in order]

    def _learnt(self, ranked: Sequence[str]) -> Iterator[dict[str, Any]]:
        axes, settings = self.search.space, self.job.settings
        space = {
            key: Interval(axis.low, axis.high, axis.log, axis.is_whole(settings.get(key)))
            if isinstance(axis, Range)
            else axis
            for key, axis in axes.items()
        }
        seed = derived_seed(self.job.seed, len(ranked))
        for values in proposals(space, [self.progress.trials[name] for name in ranked], seed):
            yield {
                key: axis.rounded(values[key]) if isinstance(axis, Range) else values[key]
                for key, axis in axes.items()
            }


def _by_name(variants: Sequence[Variant]) -> list[Variant]:
    return sorted(variants, key=lambda each: (len(each.name), each.name))
