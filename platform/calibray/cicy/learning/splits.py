"""Which matrices each training sees, watches and is tested on.

The list is dealt into ten folds, stratified on h21. Split k tests on fold k and validates on fold k + 5, so
the splits' test folds share no matrix. What a point leaves unused of the other eight joins its test set.
The validation fold also calibrates the sets: only its unwatched part, if that is the larger.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from calibray.cicy.learning.settings import FOLD_COUNT, FULL_SHARE, HodgeJob, Point
from calibray.errors import InputError

H21 = 1
FEWEST_ROWS = {"training": 20, "validation": 2, "test": 2}


@dataclass(frozen=True)
class Division:
    """Indices of labelled matrices. Training rows come shuffled, and the others ascend."""

    train: NDArray[np.int64]
    validation: NDArray[np.int64]
    calibration: NDArray[np.int64]
    test: NDArray[np.int64]


@dataclass(frozen=True)
class Folds:
    job: HodgeJob
    labels: NDArray[np.int64]

    @cached_property
    def order(self) -> NDArray[np.int64]:
        """By h21, and at random within each value. Evenly spaced places in it are a stratified sample."""
        ties = np.random.default_rng(self.job.seed).random(len(self.labels))
        return np.lexsort((ties, self.labels[:, H21]))

    def division(self, point: Point, split: int) -> Division:
        order, rng = self.order, np.random.default_rng([self.job.seed, split])
        fold = (np.arange(len(order)) - split) % FOLD_COUNT
        inside = point.bound.holds(self.labels)[order] if point.bound else np.full(len(order), True)
        validates = inside & (fold == FOLD_COUNT // 2)
        trains = inside & (fold != 0) & (fold != FOLD_COUNT // 2)
        trains[trains] = _evenly(int(trains.sum()), point.share / FULL_SHARE)
        watched = _sample(order[validates], self.job.validation_rows, rng)
        unwatched = np.setdiff1d(order[validates], watched)
        division = Division(
            validation=watched,
            calibration=unwatched if len(unwatched) >= len(watched) else np.sort(order[validates]),
            test=_sample(order[~trains & ~validates], self.job.test_rows, rng),
            train=rng.permutation(order[trains]),
        )
        self._check(point, division)
        return division

    def _check(self, point: Point, division: Division) -> None:
        source = ", ".join(self.job.data.path) or "the list"
        parts = division.train, division.validation, division.test
        for (use, fewest), rows in zip(FEWEST_ROWS.items(), parts, strict=True):
            if len(rows) < fewest:
                raise InputError(
                    f"{source}: too few matrices: training on {point.label} of the {len(self.labels):,} "
                    f"distinct labelled ones leaves {len(rows)} for {use}, which needs at least {fewest}"
                )
        if point.bound and point.bound.holds(self.labels[division.test]).all():
            raise InputError(f"bounds: {point.label} excludes no test matrix of {source}")


def _evenly(count: int, share: float) -> NDArray[np.bool_]:
    """A mask with this share of its places set, evenly spaced.

    >>> _evenly(8, 0.25).nonzero()[0].tolist()
    [1, 5]
    """
    return np.diff(np.floor(np.arange(count + 1) * share + 0.5)) > 0


def _sample(rows: NDArray[np.int64], most: int | None, rng: np.random.Generator) -> NDArray[np.int64]:
    return np.sort(rng.permutation(rows)[:most])
