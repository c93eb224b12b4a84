"""Regression splines along each parameter, which are the networks' inputs.

Every parameter has a line, a parabola, and truncated parabolas (1 − d/k)₊² in the distance d from each bound,
where critical values change within a resolution or two. Narrower splines join by forward selection in an
additive model of the statistic's mean and exceedances, as in Friedman's MARS (1991).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from calibray.inference.critical_values.ensemble.constants import Constants
from calibray.inference.grids import corners
from calibray.inference.parameters import Parameter

# Nodes are this many even steps apart, and closer near the bounds. A grid of θ supplies its own.
STEPS = 96
# A grid has up to this many values. Each of its cells gets these nodes too, for the floors there.
MOST_ON_A_GRID, WITHIN_CELLS = 256, np.array([0.1, 0.25, 0.5, 0.75, 0.9])
# Up to this many listed values each have an input of their own, so their laws may be unrelated.
MOST_CATEGORIES = 32
MOST_SELECTED = 20
# No spline at a bound is narrower than this many rows.
FEWEST_ROWS = 20
# Quantiles have cusps where moments have none, so splines are also tested on which rows exceed these levels.
LEVELS = np.array([0.3, 0.683, 0.9, 0.98])


@dataclass(frozen=True)
class Splines:
    """Functions of one parameter, linear between `nodes`. `values` is by node and function."""

    nodes: np.ndarray
    values: np.ndarray

    def at(self, theta: np.ndarray) -> np.ndarray:
        return interpolating(self.nodes, theta) @ self.values

    def first(self, count: int) -> Splines:
        return Splines(self.nodes, self.values[:, :count])

    def subdivided(self) -> Splines:
        nodes = np.union1d(self.nodes, self.nodes[:-1, None] + np.outer(np.diff(self.nodes), WITHIN_CELLS))
        return Splines(nodes, self.at(nodes))


def is_categorical(parameter: Parameter) -> bool:
    return 0 < len(parameter.values or ()) <= MOST_CATEGORIES


def is_grid(theta: np.ndarray) -> bool:
    """Whether the rows repeat a few values of a parameter."""
    return len(np.unique(theta)) <= min(MOST_ON_A_GRID, len(theta) / 2)


def starting_splines(
    parameter: Parameter, theta: np.ndarray, resolutions: np.ndarray, constants: Constants
) -> tuple[Splines, np.ndarray]:
    """The splines that a parameter always has, and the values at their nodes of those that may join."""
    if is_categorical(parameter):
        nodes = np.array(parameter.values)
        return Splines(nodes, np.eye(len(nodes))), np.empty((len(nodes), 0))
    ordered = parameter.to_unit(np.sort(theta))
    knots = np.array(constants.boundary_knots)
    with_rows = np.array([ordered[FEWEST_ROWS], 1 - ordered[-1 - FEWEST_ROWS]]) / knots.min(initial=8)
    finest = np.maximum(resolutions, with_rows)
    halvings = 2.0 ** -np.arange(2, 40, 0.5)
    low, high = (halvings[(halvings > each / 6) & (halvings < 4 / STEPS)] for each in finest)
    nodes = parameter.from_unit(np.r_[np.linspace(0, 1, STEPS + 1), low, 1 - high])
    nodes = np.union1d(theta if is_grid(theta) else nodes, parameter.bounds)

    unit = parameter.to_unit(nodes)
    always, optional = [2 * unit - 1, (2 * unit - 1) ** 2 / 2], []
    for distance, scale in zip((unit, 1 - unit), finest, strict=True):
        always += [np.maximum(1 - distance / knot, 0) ** 2 for knot in scale * knots if knot < 0.7]
        optional += [np.maximum(1 - distance / knot, 0) ** 2 for knot in 2 * halvings if knot > scale]
    for count in 2 ** np.arange(1, 7):
        optional += [
            np.exp(-(((unit - centre) * count) ** 2) / 2) for centre in np.linspace(0, 1, 2 * count + 1)
        ]
    return Splines(nodes, np.transpose(always)), np.transpose(optional)


def select_splines(
    starts: list[tuple[Splines, np.ndarray]], theta: np.ndarray, response: np.ndarray, significance: float
) -> list[Splines]:
    """Each parameter's splines, centred, after three rounds of backfitting. The first selects none."""
    hats = [
        interpolating(splines.nodes, column) for (splines, _), column in zip(starts, theta.T, strict=True)
    ]
    grams = [(each.T @ each).toarray() for each in hats]
    residuals = response.clip(*np.quantile(response, [0.001, 0.999]))
    effects, chosen = [np.zeros(len(gram)) for gram in grams], [splines for splines, _ in starts]
    for threshold in (np.inf, significance, significance):
        deviation = residuals.std() or 1.0
        exceeds = (residuals[:, None] > np.quantile(residuals, LEVELS)) / np.sqrt(LEVELS * (1 - LEVELS))
        for j, (splines, optional) in enumerate(starts):
            residuals = residuals + hats[j] @ effects[j]
            sums = hats[j].T @ np.column_stack([residuals / deviation, exceeds])
            values, fitted = _forward_selection(grams[j], sums, splines.values, optional, threshold)
            effects[j] = deviation * fitted[:, 0]
            residuals = residuals - hats[j] @ effects[j]
            chosen[j] = Splines(splines.nodes, values - grams[j].sum(axis=0) @ values / len(theta))
    return chosen


def _forward_selection(
    gram: np.ndarray, sums: np.ndarray, values: np.ndarray, optional: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """The chosen functions, and the least-squares fit of each response, at the nodes.

    A function whose part outside the model is r has the score statistic (rᵀy)² / rᵀr.
    """
    while True:
        model = np.column_stack([np.ones(len(values)), values])
        hat = model @ np.linalg.pinv(model.T @ gram @ model, 1e-12, hermitian=True) @ model.T
        outside = optional - hat @ gram @ optional
        # A few exceedances are far from Gaussian, and must not count as significant.
        rows = np.sum(outside * (gram @ outside), axis=0)[:, None] + 1 / (1 - np.append(0, LEVELS))
        scores = np.max((outside.T @ sums) ** 2 / rows, axis=1)
        if values.shape[1] >= 8 + MOST_SELECTED or scores.max(initial=0) <= threshold:
            return values, hat @ sums
        values = np.column_stack([values, optional[:, scores.argmax()]])


def interpolating(nodes: np.ndarray, theta: np.ndarray) -> sparse.csr_array:
    """The matrix that interpolates linearly from the nodes to each θ."""
    columns, weights = map(np.column_stack, zip(*corners([nodes], theta[:, None]), strict=True))
    starts = np.arange(0, weights.size + 1, 2)
    return sparse.csr_array((weights.ravel(), columns.ravel(), starts), shape=(len(theta), len(nodes)))
