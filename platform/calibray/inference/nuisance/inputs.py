"""The arguments `nuisance` and `nuisance_bounds`, checked."""

import numpy as np
from numpy.typing import ArrayLike

from calibray.errors import InputError
from calibray.inference import checks
from calibray.inference.nuisance.space import JointSpace
from calibray.inference.parameters import Parameter
from calibray.inference.space import Bounds, Space, with_scale

# A column is refused once its Kolmogorov distance from its constraint is above this, plus this over √rows,
# which chance gives once in ten million.
MOST_DISTANCE, BY_CHANCE = 0.02, 2.9


def joint_space(interest: Space, nuisance: ArrayLike | None, bounds: Bounds | None) -> JointSpace:
    """Without `bounds`, each nuisance parameter is strict over the range of its column."""
    for each in interest.parameters:
        if each.nuisance:
            raise InputError(
                f"{each.name} is a nuisance parameter: give it in nuisance_bounds, not in bounds"
            )
    if nuisance is None:
        if bounds is not None and np.size(np.array(bounds, object)):
            raise InputError("nuisance_bounds needs nuisance: the values that each row was simulated with")
        return JointSpace(interest)
    nu = checks.as_rows(nuisance, "nuisance")
    if not nu.size:
        return JointSpace(interest)
    if bounds is None:
        for column in np.flatnonzero(np.ptp(nu, axis=0) == 0):
            raise InputError(
                f"column {column + 1} of nuisance has the same value in every row, but must vary"
            )
        bounds = np.column_stack([nu.min(axis=0), nu.max(axis=0)])
    given = list(bounds) if isinstance(bounds, list | tuple) else [bounds]
    if not any(isinstance(each, Parameter) for each in given):
        given = np.atleast_2d(checks.as_numbers(bounds, "nuisance_bounds")).tolist()  # type: ignore[arg-type]
    if len(given) != nu.shape[1]:
        raise InputError(f"nuisance has {nu.shape[1]} column(s), but nuisance_bounds describes {len(given)}")
    names = ["ν"] if len(given) == 1 else [f"ν{number + 1}" for number in range(len(given))]
    return JointSpace(interest, tuple(map(with_scale, map(_as_nuisance, names, given), nu.T)))


def _as_nuisance(name: str, given: object) -> Parameter:
    if isinstance(given, Parameter):
        return Parameter.model_validate(dict(given) | {"nuisance": True})
    return Parameter(name, tuple(np.atleast_1d(checks.as_numbers(given, "nuisance_bounds"))), nuisance=True)  # type: ignore[arg-type]


def nuisance_rows(space: JointSpace, nuisance: ArrayLike | None, rows: int) -> np.ndarray:
    """Shaped `(rows, k)`, within the bounds."""
    names = ", ".join(each.name for each in space.nuisance)
    if not space.nuisance:
        if nuisance is not None and np.size(nuisance):
            raise InputError("the calibration has no nuisance parameters: give nuisance= to calibrate too")
        return np.empty((rows, 0))
    if nuisance is None:
        raise InputError(f"the calibration has nuisance parameters ({names}): give each row's as nuisance=")
    nu = checks.as_rows(nuisance, "nuisance", len(space.nuisance))
    if len(nu) != rows:
        raise InputError(f"theta has {rows:,} rows, but nuisance has {len(nu):,}")
    columns = zip(space.nuisance, nu.T, strict=True)
    return np.hstack([Space((each,)).check_inside(column[:, None], "nuisance") for each, column in columns])


def check_drawn_from_constraints(space: JointSpace, nu: np.ndarray) -> None:
    """Sets cover on average over whatever law the rows follow, so that must be the one stated."""
    for parameter, column in zip(space.nuisance, nu.T, strict=True):
        if parameter.constraint:
            shares = (np.arange(1000) + 0.5) / 1000
            below = np.sort(column).searchsorted(parameter.spread(shares)) / len(column)
            # Rows that share a value are one draw.
            draws = max(len(column) ** 2 / np.sum(np.unique(column, return_counts=True)[1] ** 2.0), 100)
            if np.abs(below - shares).max() > MOST_DISTANCE + BY_CHANCE / np.sqrt(draws):
                raise InputError(
                    f"{parameter.name} has mean {column.mean():.4g} and deviation {column.std():.4g}, and "
                    "was not drawn from its constraint: draw it with Parameter.spread, or make it strict"
                )
