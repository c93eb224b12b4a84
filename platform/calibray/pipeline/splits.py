"""Dealing rows out to T, T′ and T″, so that no row is in two of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from calibray.errors import InputError
from calibray.training.settings import Settings


class Role(IntEnum):
    """T is `TRAIN` and `VALIDATION`, where networks take no step. T′ is `CALIBRATION`; T″ is `TEST`.

    `BOUNDARY` is the part of T″ that a job puts on faces and corners, which counts in no mean. `CHEAP` is
    the T′ of the job's own simulator, where a user's more faithful rows have the last word.
    """

    TRAIN = 0
    VALIDATION = 1
    CALIBRATION = 2
    TEST = 3
    BOUNDARY = 4
    CHEAP = 5

    def __str__(self) -> str:
        return self.name.lower()


TESTED = Role.TEST, Role.BOUNDARY
FEWEST_ROWS = {Role.TRAIN: 50, Role.VALIDATION: 5, Role.CALIBRATION: 50, Role.TEST: 50}
LEFT_OUT = 255
TEST_SIZE = 0.2
VALIDATION_SHARE = 0.1
MOST_VALIDATION_ROWS = 20_000


class SplitSizes(Settings):
    """The relative sizes of T, T′ and T″. Numbers that add up to the rows of the data are the exact sizes.

    Without `test` it is 0.2, or what a verdict needs if the job simulates enough rows for one.
    """

    train: float = Field(default=0.5, gt=0, le=1e15)
    calibration: float = Field(default=0.3, gt=0, le=1e15)
    test: float | None = Field(default=None, gt=0, le=1e15)

    def sizes(self, rows: int, source: str, trains: bool = True, calibrates: bool = True) -> dict[Role, int]:
        """How many of a source's rows go to each role, if it supplies T, or T′ and T″, or all three.

        >>> list(SplitSizes(train=689668, calibration=172417, test=24631).sizes(886716, "data").values())
        [669668, 20000, 172417, 24631]
        """
        weights = np.array([self.train, self.calibration, self.test or TEST_SIZE])
        weights *= [trains, calibrates, calibrates]
        train, calibration, test = (
            np.diff(np.round(rows * weights.cumsum() / weights.sum()), prepend=0).astype(int).tolist()
        )
        validation = min(round(VALIDATION_SHARE * train), MOST_VALIDATION_ROWS)
        sizes = {Role.TRAIN: train - validation, Role.VALIDATION: validation} if trains else {}
        sizes |= {Role.CALIBRATION: calibration, Role.TEST: test} if calibrates else {}
        for role, size in sizes.items():
            if size < FEWEST_ROWS[role]:
                raise InputError(
                    f"{source}: too few rows: {rows} leave {size} for {role}, which needs at least "
                    f"{FEWEST_ROWS[role]}, and does better with thousands"
                )
        return sizes


@dataclass(frozen=True)
class Deal:
    """Each row's role, or `LEFT_OUT`; and its entry in any `columns` that are to be stored with it."""

    roles: NDArray[np.uint8]
    columns: Mapping[str, NDArray] = field(default_factory=dict)

    @staticmethod
    def at_random(sizes: Mapping[Role, int], seed: int) -> "Deal":
        """Never in order, since files are often sorted by θ or by origin."""
        roles = np.repeat(np.array(list(sizes), np.uint8), list(sizes.values()))
        return Deal(np.random.default_rng([seed, len(roles)]).permutation(roles))

    def __getitem__(self, rows: slice) -> "Deal":
        return Deal(self.roles[rows], {name: column[rows] for name, column in self.columns.items()})

    @property
    def sizes(self) -> dict[Role, int]:
        """Of the roles that get any row."""
        return {role: count for role in Role if (count := int(np.count_nonzero(self.roles == role)))}
