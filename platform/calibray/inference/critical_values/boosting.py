"""Critical values by boosted quantile regression of the statistic on θ, one fit for each level."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np

from calibray.errors import InputError
from calibray.inference.critical_values.table import CriticalTable
from calibray.inference.grids import grid_points
from calibray.inference.sharing import Mapper
from calibray.inference.space import Space

Booster = Literal["boosting", "lightgbm"]

# The trees are read off a grid, so that what is stored is the same plain table for every method.
NODES = {1: 4097, 2: 257, 3: 41, 4: 17}


def fit_boosted(
    method: Booster,
    theta: np.ndarray,
    statistic: np.ndarray,
    space: Space,
    levels: Sequence[float],
    seed: int,
    mapper: Mapper,
) -> CriticalTable:
    if len(space) not in NODES:
        raise InputError(f"the method {method!r} takes up to {max(NODES)} parameters: use 'adaptive'")
    unit_axes = [np.linspace(0, 1, NODES[len(space)])] * len(space)
    ascending = sorted(set(levels))
    fit = partial(boosted_quantile, method, space.to_unit(theta), statistic, grid_points(unit_axes), seed)
    # Separate fits can cross; a running maximum keeps the sets nested.
    values = np.maximum.accumulate(np.column_stack(list(mapper(fit, ascending))), axis=1)
    axes = tuple(np.ascontiguousarray(space.from_unit(np.transpose(unit_axes)).T))
    return CriticalTable(axes, np.array(ascending), values, len(theta), is_continuous=False)


def boosted_quantile(
    method: Booster, unit: np.ndarray, statistic: np.ndarray, points: np.ndarray, seed: int, level: float
) -> np.ndarray:
    """One level's fit, at `points`. "boosting" is the WALDO paper's recipe: 1,000 stumps."""
    # The boosters have absolute tolerances, so they see a statistic of unit spread.
    scale = np.ptp(np.quantile(statistic, [0.1, 0.9])) or 1.0
    if method == "boosting":
        from sklearn.ensemble import GradientBoostingRegressor

        stumps = GradientBoostingRegressor(
            loss="quantile", alpha=level, n_estimators=1000, max_depth=1, random_state=seed
        )
        return scale * stumps.fit(unit, statistic / scale).predict(points)
    import lightgbm

    settings = {"objective": "quantile", "alpha": level, "num_leaves": 4 * unit.shape[1], "seed": seed}
    settings |= {"num_threads": 1, "deterministic": True, "verbosity": -1}
    return scale * np.asarray(
        lightgbm.train(settings, lightgbm.Dataset(unit, statistic / scale)).predict(points)
    )
