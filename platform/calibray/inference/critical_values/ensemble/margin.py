"""The errors that the members' disagreement does not show, because all of them make the same one."""

import numpy as np
from scipy import special, stats

from calibray.inference.checks import DEFAULT_LEVEL
from calibray.inference.critical_values.ensemble.bands import Bands
from calibray.inference.critical_values.ensemble.basis import is_categorical
from calibray.inference.critical_values.ensemble.constants import Constants
from calibray.inference.critical_values.ensemble.model import Margin
from calibray.inference.critical_values.ensemble.neighbours import shared_variance
from calibray.inference.critical_values.ensemble.networks import QuantileFit
from calibray.inference.critical_values.ensemble.sample import StabilisedRows
from calibray.inference.critical_values.protocol import safety_bound
from calibray.inference.parameters import Parameter

FEWEST_PAIRS, TIES_PER_BIN, MOST_BINS = 200, 30, 24
ROWS_FOR_MISFIT = 400


def fit_margin(
    sample: StabilisedRows, fit: QuantileFit, residuals: np.ndarray, constants: Constants
) -> Margin:
    axes, probits = fit.networks.axes, fit.probits
    near = _shares_as_near(sample, axes, constants.reach)
    near[0] = near[0] * len(sample.theta)
    ties = _chance_of_ties(sample, axes)
    ties[0] = ties[0] * constants.ties
    terms = np.log(np.maximum([np.concatenate(near), np.concatenate(ties)], 1e-30)).T
    levels = special.ndtr(probits)
    allowances = constants.allowance * (probits - special.ndtri(np.maximum(safety_bound(levels), levels / 2)))
    # The variance of a Gaussian sample's quantile, α (1 − α) / φ(z)², over that of its median.
    growth = (4 * levels * (1 - levels) * np.exp(probits**2)) ** constants.growth
    numbers = (
        terms,
        constants.sparsity,
        constants.prior_rows,
        misfit(sample.theta, fit, residuals, constants),
        constants.widening,
        constants.widening_rows,
        constants.multiple,
        allowances,
        growth,
        constants.tail_share,
    )
    return Margin(*(np.array(each, np.float32, order="C", ndmin=1) for each in numbers))


def misfit(theta: np.ndarray, fit: QuantileFit, residuals: np.ndarray, constants: Constants) -> np.ndarray:
    """The variance of structure that is too fine for the networks, as from a predictor that moves in steps.

    It shows among neighbours in θ, or else among the far nearer neighbours in one parameter at a time. It is
    measured in bands of the fit, and is at least that of all rows together. The result is `Margin.misfit`.
    """
    orders = np.argsort(theta, axis=0, kind="stable").T
    # Savage's scores, −log(1 − u), are the most sensitive to a law that widens. A quantile's influence
    # function sees a saw-tooth that leaves their mean alone.
    savage = -special.log_ndtr(-residuals.clip(max=3))
    exceeds = residuals > np.quantile(residuals, DEFAULT_LEVEL)
    candidates = []
    for each in (savage, exceeds / stats.norm.pdf(special.ndtri(DEFAULT_LEVEL))):
        by_parameter = np.zeros(len(theta))
        for order in orders:
            by_parameter[order] += shared_variance(each[order])
        candidates += [shared_variance(each), by_parameter]
    shared = max(candidates, key=np.mean)
    held_out, probits = fit.held_out, fit.probits
    spreads = np.maximum((held_out[3] - held_out[1]) / (probits[3] - probits[1]), 1)
    bands = Bands.of(held_out.mean(axis=0), constants.band_width, ROWS_FOR_MISFIT)
    found = np.maximum([shared[rows].mean() for rows in bands.rows], shared.mean())
    found *= [constants.misfit * np.mean(spreads[rows] ** 2) for rows in bands.rows]
    return np.array([bands.knots, bands.line(found)])


def _shares_as_near(sample: StabilisedRows, axes: tuple[np.ndarray, ...], reach: float) -> list[np.ndarray]:
    columns = zip(sample.space.parameters, axes, sample.theta.T, sample.resolutions, strict=True)
    return [_share_as_near(*column, reach) for column in columns]


def _share_as_near(
    parameter: Parameter, nodes: np.ndarray, theta: np.ndarray, resolutions: np.ndarray, reach: float
) -> np.ndarray:
    """At each node, the share of rows that are about as near to a bound, or that have the same listed value.

    The product over parameters is the share of rows that can show how the bounds act together. In a corner
    there are often none, and on a face there are none if the data is sharp enough.
    """
    unit, ordered = parameter.to_unit(nodes), parameter.to_unit(np.sort(theta))
    if is_categorical(parameter):
        rows = np.searchsorted(ordered, unit, "right") - np.searchsorted(ordered, unit)
    else:
        low = np.searchsorted(ordered, resolutions[0] + reach * unit, "right")
        rows = np.minimum(low, len(theta) - np.searchsorted(ordered, 1 - resolutions[1] - reach * (1 - unit)))
    return np.maximum(rows, 0.1) / len(theta)


def _chance_of_ties(sample: StabilisedRows, axes: tuple[np.ndarray, ...]) -> list[np.ndarray]:
    """The chance that two draws at one θ give the same statistic, as a factor at each parameter's nodes.

    Where it is κ, the law has about 1/κ atoms. Its quantiles follow a saw-tooth in θ that no smooth fit does,
    and stray from that fit as those of 1/κ rows would.
    """
    distances = np.max(np.abs(np.diff(sample.unit, axis=0)) / sample.resolutions.max(axis=1), axis=1)
    pairs = np.flatnonzero(distances <= max(2, np.sort(distances)[:FEWEST_PAIRS][-1]))
    is_tied = sample.statistic_at(pairs + 1, sample.theta[pairs]) == sample.statistic_at(
        pairs, sample.theta[pairs]
    )
    factors: list[np.ndarray] = []
    for nodes, theta in zip(axes, sample.theta[pairs].T, strict=True):
        bins = np.array_split(np.argsort(theta), np.clip(is_tied.sum() // TIES_PER_BIN, 1, MOST_BINS))
        centres, chances = np.transpose([(theta[each].mean(), is_tied[each].mean()) for each in bins])
        factors.append(
            np.interp(nodes, centres, chances) / (is_tied.mean() if factors and is_tied.any() else 1)
        )
    return factors
