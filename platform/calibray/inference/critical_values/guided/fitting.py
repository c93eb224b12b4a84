"""Critical values from faithful rows and a cheap calibration, by the estimators that serve plain rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from calibray.inference.critical_values.guided.guide import Guide
from calibray.inference.critical_values.guided.model import GuidedEnsemble, band
from calibray.inference.critical_values.local.adaptive import fit_adaptive
from calibray.inference.critical_values.local.ordered_rows import OrderedRows
from calibray.inference.critical_values.local.tuning import FLOOR, GUIDED
from calibray.inference.critical_values.protocol import CriticalValues
from calibray.inference.critical_values.table import CriticalTable
from calibray.inference.sharing import Mapper
from calibray.inference.space import Space
from calibray.inference.statistics.protocol import Statistic, evaluate

# Fewer faithful rows than this cannot tell whether a dip in the cheap critical values is real.
ROWS_IN_DIP = 400


def fit_guided_table(sample: OrderedRows, start: CriticalValues, mapper: Mapper) -> CriticalTable:
    """For one parameter. Listed values each stand on their own rows, so a guide has nothing to add."""
    alone = fit_adaptive(sample, mapper)
    if sample.parameter.values:
        return alone
    guided = fit_adaptive(replace(sample, tuning=GUIDED).guided_by(Guide.of(start)), mapper)
    least = fit_adaptive(replace(sample, tuning=FLOOR), mapper)
    theta = np.unique(np.concatenate([*alone.axes, *guided.axes, *least.axes]))
    _, cap = band(alone.levels)
    below = np.append(sample.unit.searchsorted(sample.parameter.to_unit(theta[:-1])), len(sample))
    shaped, own = (each.at_levels(alone.levels, theta) for each in (guided, alone))
    filled = np.minimum(_without_dips(shaped, below), own)
    values = np.max([shaped, filled, least.at_levels(alone.levels, theta)], axis=0)
    return replace(alone, axes=(theta,), values=np.minimum(values, alone.at_levels(cap, theta)))


def _without_dips(values: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Values by node and level, with each dip filled to the height at which it spans `ROWS_IN_DIP` rows.

    That is a morphological closing, which leaves peaks and slopes alone. `below` counts the rows before each
    node, and all of them at the last.

    >>> _without_dips(np.array([[1.0, 3, 2, 9, 4, 4, 5]]).T, np.arange(7) * ROWS_IN_DIP).ravel()
    array([3., 3., 3., 9., 4., 4., 5.])
    """
    ends, filled = below.searchsorted(below + ROWS_IN_DIP), np.full(values.shape, np.inf)
    firsts = np.flatnonzero(ends < len(below))
    ends[firsts[-1:]] = len(below)
    for first in firsts:
        nodes = slice(first, ends[first] + 1)
        filled[nodes] = np.minimum(filled[nodes], values[nodes].max(axis=0))
    return filled


def fit_guided_ensemble(
    statistic: Statistic,
    theta: np.ndarray,
    data: np.ndarray,
    space: Space,
    start: CriticalValues,
    seed: int,
    mapper: Mapper,
) -> GuidedEnsemble:
    from calibray.inference.critical_values.ensemble.fitting import fit_ensemble

    score = partial(_score, statistic, Guide.of(start))
    correction, alone = (fit_ensemble(each, theta, data, space, seed, mapper) for each in (score, statistic))
    return GuidedEnsemble(start, correction, alone)


def _score(statistic: Statistic, guide: Guide, data: np.ndarray, theta: np.ndarray) -> np.ndarray:
    return guide.scores(evaluate(statistic, data, theta), theta)
