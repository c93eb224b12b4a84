"""Which settings mattered: how much worse the trials' ranks are predicted without each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from sklearn.ensemble import ExtraTreesRegressor

from calibray.reports.numbers import spelt

FEWEST_TRIALS, RISK = 8, 0.05


@dataclass(frozen=True)
class Importance:
    """`share` is of the variance of the ranks. It `matters` if chance hardly explains it."""

    key: str
    share: float
    error: float
    matters: bool


def importances(ranked: Sequence[dict[str, Any]]) -> list[Importance]:
    """Of the settings of trials that are in order of merit; the greatest first.

    This is leave-one-covariate-out inference (Lei et al., 2018), on a forest's out-of-bag errors. Unlike
    shares that must add up to one, it gives next to nothing to every setting if none has an effect.
    """
    if len(ranked) < FEWEST_TRIALS:
        return []
    ranks, keys = stats.zscore(np.arange(len(ranked), dtype=float)), list(ranked[0])
    columns = np.column_stack([_ordinal([each[key] for each in ranked]) for key in keys])
    # A forest that fits noise predicts worse than the mean does, which must count for no setting.
    whole, critical = _errors(columns, ranks), stats.t.isf(RISK / len(keys), len(ranks) - 1)
    found = []
    for position, key in enumerate(keys):
        without = min(_errors(np.delete(columns, position, 1), ranks), ranks**2, key=np.mean)
        share, error = float(np.mean(without - whole)), float(stats.sem(without - whole))
        found.append(Importance(key, max(share, 0.0), error, bool(share > critical * error)))
    return sorted(found, key=lambda each: -each.share)


def _errors(columns: NDArray[np.float64], ranks: NDArray[np.float64]) -> NDArray[np.float64]:
    if not columns.size:
        return ranks**2
    forest = ExtraTreesRegressor(100, min_samples_leaf=2, bootstrap=True, oob_score=True, random_state=0)
    return (forest.fit(columns, ranks).oob_prediction_ - ranks) ** 2


def _ordinal(values: Sequence[Any]) -> NDArray[np.float64]:
    is_numeric = all(isinstance(value, int | float) for value in values)
    return np.unique(values if is_numeric else list(map(spelt, values)), return_inverse=True)[1].astype(float)
