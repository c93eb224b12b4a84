"""Floors for the rows whose fitted quantiles are alike.

The networks round off a crest, turn a step into a ramp, and dip beside both. Whatever shape that has in θ, it
lies between two contours of the fit. So rows are grouped by their fitted quantile, as in Mondrian conformal
prediction. A fit that the rows agree with stays as it is, and smooth.
"""

import numpy as np

from calibray.inference.critical_values.ensemble.bands import Bands
from calibray.inference.critical_values.ensemble.floors.evidence import Evidence, significance_of
from calibray.inference.critical_values.ensemble.floors.model import Floors

# Quantiles are scanned from that of 68.3% up. The lower ones rise with them.
FIRST_SCANNED = 2
# The groups of the lowest rows double, from one that expects this many misses.
FEWEST_MISSES = 10
# In spreads. It keeps a floor continuous where rows tie.
LEAST_FOOT = 1e-3


def add_least_values(evidence: Evidence) -> None:
    """No quantile is below the least tolerance limit that the rows with the lowest fits can show."""
    for k, fitted in enumerate(evidence.fit.held_out):
        order, lowest = np.argsort(fitted), fitted.min()
        sizes = FEWEST_MISSES / (1 - evidence.levels[k]) * 2 ** np.arange(len(order).bit_length())
        above = (evidence.residuals[k] + fitted - lowest)[order]
        rise = min(
            evidence.limit(above[:size], k) for size in np.unique(sizes.clip(0, len(order)).astype(int))
        )
        if rise > 0:
            _add(
                evidence,
                k,
                lowest + np.array([0, rise]),
                np.outer([rise, 0], np.eye(len(evidence.levels))[k]),
            )


def add_layers(evidence: Evidence) -> None:
    """A layer is a run of bands that misses significantly too often. The worst gets a floor, in turn."""
    constants = evidence.constants
    for k in range(FIRST_SCANNED, len(evidence.levels)):
        bands = Bands.of(evidence.fit.held_out[k], constants.band_width / 2, constants.band_rows).rows
        miss_rate = 1 - evidence.lowered(constants.layer_allowance)[k]
        for _ in bands:
            significance, rows = _worst_run(bands, evidence.residuals[k] > 0, miss_rate)
            if significance < constants.layer_significance:
                break
            _raise_layer(evidence, k, rows)


def _worst_run(bands: list[np.ndarray], missed: np.ndarray, miss_rate: float) -> tuple[float, np.ndarray]:
    """The significance and the rows of the consecutive bands whose misses are least likely."""
    totals = np.cumsum([(0, 0), *((missed[rows].sum(), len(rows)) for rows in bands)], axis=0)
    first, end = np.triu_indices(len(totals), 1)
    misses, rows = (totals[end] - totals[first]).T
    found = significance_of(misses, rows, miss_rate)
    return found.max(), np.concatenate(bands[first[found.argmax()] : end[found.argmax()]])


def _raise_layer(evidence: Evidence, k: int, rows: np.ndarray) -> None:
    """By a multiple of the rows' bias, since a layer's worst θ is further off than its average one.

    A step is worst at the layer's lower contour, and may in places lie below it. So the floor goes on beyond
    that contour, as far as the bias but for no more rows than the layer has, and then fades over as much.
    """
    constants = evidence.constants
    # The lower quantiles have passed their own scans, and the highest have too few rows to show their bias.
    levels = np.r_[evidence.lowered(constants.layer_allowance)[:k], evidence.levels[k:]]
    biases = np.array(list(map(np.quantile, evidence.residuals[:, rows], levels))).clip(0)
    biases[k:] = np.maximum.accumulate(biases[k:])
    fitted, ordered = evidence.fit.held_out[k, rows], np.sort(evidence.fit.held_out[k])
    low, high, first = fitted.min(), fitted.max(), np.searchsorted(ordered, fitted.min())
    foot, shoulder, end = ordered.take(first + len(rows) * np.array([-2, -1, 2]), mode="clip")
    knots = [
        max(foot, low - 2 * biases[k]) - LEAST_FOOT,
        max(shoulder, low - biases[k]),
        high,
        min(end, high + biases[k]) + LEAST_FOOT,
    ]
    # The first and the last layer go on to the fits that are more extreme than any row's, as in a corner.
    multiples = np.repeat(constants.layer_multiples, 2) * [low == ordered[0], 1, 1, high == ordered[-1]]
    _add(evidence, k, np.array(knots), np.outer(multiples, biases))


def _add(evidence: Evidence, k: int, knots: np.ndarray, rises: np.ndarray) -> None:
    weights = np.eye(len(evidence.levels))[k]
    evidence.add(Floors.one(np.zeros(len(evidence.fit.networks.terms)), weights, knots, rises))
