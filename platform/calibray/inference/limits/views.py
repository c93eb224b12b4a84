"""What the kept rows tell of the law at one θ, in the two views that critical values also take.

The *moved* view, t(Dᵢ, θ), is right for any data, ties included, and pools rows within a resolution or two.
The *own* view, t(Dᵢ, θᵢ), pools far more, and serves where the data are so sharp that those would be few.
"""

import numpy as np

from calibray.inference.limits.laws import TIES, Window
from calibray.inference.limits.terms import hat, power
from calibray.inference.limits.windows import Neighbourhood, Surroundings

# The prior deviations of the probit's terms in each power of the offset, in resolutions. On the lower bound
# the fit extrapolates, so it is stiffer, until the rows show that it must narrow.
PRIORS, BOUND_PRIORS = (2, 0.4, 0.1), (2, 0.1)
STEP_ROWS, TIED_SHARE = 300, 0.1


def moved(rows: Surroundings, near: Neighbourhood, tested: float, sign: int = 1) -> Window:
    """Rows for the law of `sign` × t(D, tested), where D is simulated at `near`."""
    radius = near.radius if near.is_moved else rows.moved_radius(near.point, near.resolution)
    span, steps = rows.within(near.point, radius), max(radius / near.resolution, 1)
    priors = enumerate(PRIORS if near.point else BOUND_PRIORS, 1)
    terms = [power(*[0] * degree, prior=prior * steps**degree) for degree, prior in priors]
    values = sign * rows.signed(rows.data[span], rows.theta(tested))
    # A bend that went unnoticed would do most harm at a bound.
    given, places = len(terms) if near.point in rows.ends else 1, rows.places(span, near.point, radius)
    return Window(values, rows.weights[span], places, terms[:given], terms[given:], rows.rounding_unit)


def window_at(rows: Surroundings, near: Neighbourhood, sign: int = 1) -> Window:
    """Rows for the law of `sign` × t(D, θ), where D is simulated at that same θ."""
    if near.is_moved:
        return moved(rows, near, near.point, sign)
    span = rows.within(near.point, near.radius)
    # Predictions pile up inside a bound, so the law may be very different there.
    terms = [power(0), power(0, 0, prior=0.5)] + [
        hat(0, (bound - near.point) / near.radius, reach * near.resolution / near.radius, prior)
        for bound in (0, 1)
        if abs(bound - near.point) <= near.radius
        for reach, prior in ((1, 0.5), (3, 0.3))
    ]
    places = rows.places(span, near.point, near.radius)
    values = sign * _without_drift(rows.own[span], places[:, 0])
    values += _steps(rows, near, sign * values)
    return Window(values, rows.weights[span], places, terms, [], rows.rounding_unit, is_own=True)


def _steps(rows: Surroundings, near: Neighbourhood, own: np.ndarray) -> np.ndarray | float:
    """How far apart the values are that t can take at one θ: for counts, one event.

    The own view blurs such a lattice, and the law at any one θ is at most a step above the blurred one.
    """
    span = rows.within(near.point, rows.radius_of(near.point, STEP_ROWS))
    values = np.sort(rows.signed(rows.data[span], rows.theta(near.point)))
    gaps = np.diff(values[len(values) // 10 : -(len(values) // 10)])
    # By the length that they take up, random gaps have a median of 1.7 times their mean.
    gaps.sort()
    typical = gaps[np.cumsum(gaps).searchsorted(gaps.sum() / 2)]
    step, is_tie = float(typical) if typical > 4 * gaps.mean() else 0.0, gaps <= TIES * typical
    if is_tie.mean() < TIED_SHARE or not near.is_near_bound:
        return step
    # The steps between the lowest counts are many times the typical one, so each value takes its own.
    apart = np.flatnonzero(np.diff(values) > TIES * typical)
    widths = np.append(0, np.diff(values)[apart])
    return np.maximum(widths[values[apart].searchsorted(own).clip(min(len(apart), 1))], step)


def _without_drift(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Less a linear trend, if that dwarfs their spread, as it does for a sharp and biased prediction."""
    third, steady = len(values) // 3, values
    for _ in range(3):
        rise, run = (np.median(each[-third:]) - np.median(each[:third]) for each in (steady, offsets))
        steady = steady - offsets * (rise / run if run else 0)
    before, after = (np.ptp(np.quantile(each, [0.16, 0.84])) for each in (values, steady))
    return steady if after < 0.7 * before else values
