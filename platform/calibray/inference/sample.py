"""Checked rows of T′ or T″: what each was simulated with, and its data."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from calibray.inference import checks
from calibray.inference.nuisance.space import JointSpace
from calibray.inference.statistics.protocol import Statistic, evaluate
from calibray.inference.weighting.effective import EffectiveRows


@dataclass(frozen=True)
class Sample:
    """`theta` is shaped `(n, p)`, and `nu` `(n, k)`, with no columns where there is no nuisance parameter."""

    space: JointSpace
    theta: np.ndarray
    nu: np.ndarray
    data: np.ndarray

    def __len__(self) -> int:
        return len(self.theta)

    def __getitem__(self, rows: np.ndarray) -> Sample:
        return Sample(self.space, self.theta[rows], self.nu[rows], self.data[rows])

    @property
    def points(self) -> np.ndarray:
        """Each row's place in `space.strict`."""
        return np.hstack([self.theta, self.nu[:, self.space.is_strict]])

    def own(self, statistic: Statistic) -> np.ndarray:
        """The statistic of each row at its own θ."""
        return evaluate(statistic, self.data, self.theta)

    def effective(
        self, statistic: Statistic, weights: ArrayLike | None, groups: ArrayLike | None
    ) -> tuple[Sample, np.ndarray]:
        """The plain rows that these are worth, and the labels that related ones share."""
        own = partial(self.own, statistic)
        rows = EffectiveRows.of(self.points, self.data, self.space.strict, weights, groups, own)
        return self[rows.chosen], rows.labels[rows.chosen]


def as_data(data: ArrayLike) -> np.ndarray:
    rows = np.atleast_1d(checks.as_numbers(data, "data"))
    checks.refuse_rows(~np.isfinite(rows), "data is {}, not a finite number", rows)
    return rows
