"""Judging a user's code by what it does: its outcome on a few seeded rows, from one attempt to the next."""

from __future__ import annotations

import ast
import hashlib
import io
import json
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from calibray.storage.locations import Location

# Another processor rounds differently: by this share of a resolution, and in single precision's last digit.
TOLERANCE, LAST_DIGIT = 1e-3, 2e-7

Resolution = Callable[[NDArray[np.float64]], NDArray[np.float64]]
"""From an outcome to the size of a change that would matter, in each column."""


def spread(outcome: NDArray[np.float64]) -> NDArray[np.float64]:
    """The median deviation, since rows that span decades must not hide their small ones behind the large."""
    known = np.nan_to_num(outcome, posinf=0, neginf=0)
    return np.median(np.abs(known - np.median(known, axis=0)), axis=0)


@dataclass(frozen=True)
class Replay:
    """What some code did.

    Attributes:
        outcome: a row for each row that it was given; None if it gives another each time.
        basis: all else that its results depend on, and which must stay exactly the same.
        statements: a digest of each of the user's modules, which stands in for an outcome that is None.
    """

    outcome: NDArray[np.float64] | None
    basis: str = ""
    statements: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def of(
        call: Callable[[], NDArray[np.float64]],
        module: str,
        basis: str = "",
        resolution: Resolution = spread,
        digest: str | None = None,
    ) -> Replay:
        """Of a call that depends on the user's `module`, with the global random streams seeded.

        A `digest` of its statements stands in for a module that has no files to read.
        """
        with seeded(0):
            first = call()
        with seeded(0):
            is_reproducible = agree(first, call(), resolution)
        return Replay(
            first if is_reproducible else None, basis, {module: digest} if digest else _statements(module)
        )

    @staticmethod
    def read(file: Location) -> Replay:
        with np.load(io.BytesIO(file.read_bytes())) as arrays:
            return Replay(arrays.get("outcome"), *json.loads(str(arrays["texts"])))

    def write(self, file: Location) -> None:
        arrays: dict = {"texts": json.dumps([self.basis, self.statements]), "outcome": self.outcome}
        np.savez(content := io.BytesIO(), **{name: each for name, each in arrays.items() if each is not None})
        file.write_bytes(content.getvalue())

    def repeats(self, earlier: Replay, resolution: Resolution = spread) -> bool:
        if self.basis != earlier.basis:
            return False
        if self.outcome is not None and earlier.outcome is not None:
            return agree(self.outcome, earlier.outcome, resolution)
        return all(earlier.statements.get(name, digest) == digest for name, digest in self.statements.items())


def agree(first: NDArray[np.float64], second: NDArray[np.float64], resolution: Resolution = spread) -> bool:
    """Whether they differ by no more than rounding.

    >>> agree(np.array([[1e9, 1.0], [3e9, 2.0]]), np.array([[1e9 + 100, 1.0], [3e9, 2.0]]))
    True
    >>> agree(np.array([[1e9, 1.0], [3e9, 2.0]]), np.array([[1e9, 1.01], [3e9, 2.0]]))
    False
    """
    if first.shape != second.shape:
        return False
    return bool(np.isclose(second, first, LAST_DIGIT, TOLERANCE * resolution(first), equal_nan=True).all())


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """A block in which the global streams of NumPy, `random` and PyTorch follow from the seed."""
    with ExitStack() as stack:
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        stack.callback(random.setstate, random.getstate())
        np.random.seed(seed)  # noqa: NPY002
        # Equal seeds would give the generators, which are all Mersenne twisters, equal streams.
        random.seed(f"random {seed}")
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed ^ 0x5EED5EED)
        yield


def _statements(module: str) -> dict[str, str]:
    """Of each loaded module in the folder of this one's package, comments and layout aside."""
    folder = Path(str(sys.modules[module.partition(".")[0]].__file__)).parent
    files = {name: Path(str(vars(each).get("__file__"))) for name, each in list(sys.modules.items()) if each}
    return {
        name: hashlib.sha256(ast.unparse(ast.parse(file.read_bytes())).encode()).hexdigest()
        for name, file in files.items()
        if file.suffix == ".py"
        and file.is_relative_to(folder)
        and (name == module or not file.is_relative_to(sys.prefix))
        and name.partition(".")[0] not in ("calibray", "__main__")
    }
