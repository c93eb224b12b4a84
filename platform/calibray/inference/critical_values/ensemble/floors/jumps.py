"""Floors on the ramps that the networks make of jumps.

On a slope, a jump lies between no two contours of the fit, so no layer holds it. But whatever its shape, the
rows on the upper half of its ramp lie above the fit, and those on the lower half below. The jump may then be
anywhere on the ramp, so the quantiles rise to the top of it: the fit is dilated.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from calibray.inference.critical_values.ensemble.basis import is_categorical
from calibray.inference.critical_values.ensemble.floors.evidence import Evidence
from calibray.inference.critical_values.ensemble.stabiliser import LARGEST
from calibray.inference.critical_values.ensemble.steps import steps

# Half of a ramp's width, as a share of the nodes along each parameter.
HALF_WIDTHS = np.array([0.01, 0.03, 0.08, 0.16])
# Unless the steepest rows climb this many times as far as over the narrower width, their feature is narrower.
# It must not spread, so only ramps that climb at most so many spreads count. Its own rounded shoulders look a
# little like those, so they need this many times the evidence.
STILL_CLIMBING, LOW, MORE_EVIDENCE = 1.3, 0.4, 1.5
# The groups of the steepest rows grow by half, from this many rows and misses to half of all rows.
FEWEST_ROWS, FEWEST_MISSES = 100, 20
# The quantiles from 31% to 86%; and those of 95% and 99%, which alone show a jump in the share of outliers.
TESTED = (slice(1, 4), slice(4, 6))
# In standard errors. A wider ramp covers a narrower one, so it goes first unless it scores this much less.
PREFERENCE = 1.0
# The noise of the highest quantiles can hide that the others follow them.
LEAST_SLOPE = 0.5


@dataclass(frozen=True)
class Width:
    """The fit within some `reach` of each row.

    Attributes:
        order: the rows that climb at most `highest` there, from the steepest.
        sides: by row, 1 where the fit is concave along its steep parameters, and −1 where it is convex.
    """

    reach: np.ndarray
    highest: float
    order: np.ndarray
    sides: np.ndarray


@dataclass(frozen=True)
class Ramps:
    """Steep `rows`. Those on upper halves miss the `tested` quantiles `score` standard errors more often."""

    width: Width
    tested: slice
    rows: np.ndarray
    score: float


def add_jumps(evidence: Evidence) -> None:
    """From the width that shows jumps best. Another counts if its upper halves still miss too often.

    A small T′ cannot tell a low jump from a slope, so its fit is dilated in part whatever the rows show.
    """
    constants, widths = evidence.constants, list(_widths(evidence))
    size = len(evidence.sample.theta) / constants.jump_rows
    least = constants.jump_significance * size / (size + 1)
    found = [
        (ramps.score + PREFERENCE * rank, ramps)
        for rank, width in enumerate(widths)
        for ramps in _ramps(evidence, width)
        if ramps.score > least * (1 if width.highest > LOW else MORE_EVIDENCE)
    ]
    for _, ramps in sorted(found, key=lambda each: -each[0]):
        levels = evidence.lowered(constants.layer_allowance * (len(evidence.dilations.reaches) > 0))
        missed = evidence.residuals[ramps.tested, ramps.rows[ramps.width.sides[ramps.rows] > 0]] > 0
        if missed.sum() > missed.size * (1 - levels[ramps.tested].mean()):
            _dilate(evidence, ramps.width.reach, ramps.rows, constants.jump_multiple, ramps.width.highest)
    if size < 2 and widths:
        widest = [each for each in widths if each.highest > LOW][-1]
        _dilate(evidence, widest.reach, widest.order, (1 - size / 2) * constants.jump_multiple, 2 * LOW)


def _widths(evidence: Evidence) -> Iterator[Width]:
    has_order = [not is_categorical(each) for each in evidence.sample.space.parameters]
    counts = has_order * np.array([len(nodes) for nodes in evidence.fit.networks.axes])
    reaches, before = np.unique(np.rint(np.outer(HALF_WIDTHS, counts)).astype(int), axis=0), 0.0
    for reach in reaches[reaches.any(axis=1)]:
        down, up = _held_out_steps(evidence, reach)
        squares = ((up - down) / 2) ** 2
        climbs = np.sqrt(squares.sum(axis=0))
        order, steepest = np.argsort(-climbs, kind="stable"), np.quantile(climbs, 0.995)
        highest, before = LARGEST if steepest >= STILL_CLIMBING * before else LOW, steepest
        sides = -np.sign(np.sum((up + down) * squares, axis=0))
        yield Width(reach, highest, order[climbs[order] <= highest], sides)


def _held_out_steps(evidence: Evidence, reach: np.ndarray) -> np.ndarray:
    """By the members that were not trained on each row, since the others bend towards it.

    Steps that a bound cuts short count as none: there the fit is steep without any jump.
    """
    theta, networks, unseen = evidence.sample.theta, evidence.fit.networks, evidence.fit.unseen
    changes = np.zeros((2, *theta.T.shape), np.float32)
    for member, rows in enumerate(map(np.flatnonzero, unseen)):
        changes[..., rows] += steps(networks.member(member), theta[rows], reach)
    low, high = np.transpose([nodes[[by, -1 - by]] for nodes, by in zip(networks.axes, reach, strict=True)])
    return changes * ((low <= theta) & (theta <= high)).T / unseen.sum(axis=0)


def _ramps(evidence: Evidence, width: Width) -> Iterator[Ramps]:
    """The group with the highest score statistic, Σ side × (miss − its mean) / √Σ variance."""
    sizes = (FEWEST_ROWS * 1.5 ** np.arange(40)).astype(int)
    for tested in (each for each in TESTED if each.stop <= len(evidence.levels)):
        missed = np.mean(evidence.sample.response > evidence.fit.held_out[tested], axis=0)
        groups = sizes[(sizes <= len(width.order) / 2) & (sizes * missed.mean() >= FEWEST_MISSES)]
        sums = np.cumsum((width.sides * (missed - missed.mean()))[width.order])[groups - 1]
        scores = sums / np.sqrt(groups) / (missed.std() or 1)
        if len(groups):
            yield Ramps(width, tested, width.order[: groups[scores.argmax()]], scores.max())


def _dilate(evidence: Evidence, reach: np.ndarray, rows: np.ndarray, multiple: float, highest: float) -> None:
    """By a node more than the ramp. Each quantile gets its slope with their mean, over these rows."""
    centred = evidence.fit.held_out[:, rows] - evidence.fit.held_out[:, rows].mean(axis=1, keepdims=True)
    slopes = np.linalg.lstsq(centred.mean(axis=0)[:, None], centred.T)[0][0]
    evidence.dilate(reach + (reach > 0), multiple * slopes.clip(LEAST_SLOPE), highest)
