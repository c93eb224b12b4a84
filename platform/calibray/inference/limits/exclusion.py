"""One-sided tests of every θ, and the upper limits that they give."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter

import numpy as np
from scipy import special

from calibray.errors import InputError
from calibray.inference.limits.laws import TYPICAL
from calibray.inference.limits.nodes import Node, to_score
from calibray.inference.limits.windows import Neighbourhood, Surroundings

NODES_IN_RESOLUTION, FEWEST_NODES, HALVINGS = 2.5, 12, 30

Path = Callable[[np.ndarray | slice, np.ndarray | float], np.ndarray]
"""From some of the observations, and one θ or a θ for each, to their signed statistics."""


def bands(results: np.ndarray) -> np.ndarray:
    """Which of the results for `Exclusion.typical` are their quantiles from −2σ to +2σ.

    With heavy tails the largest deficits exclude least, so results need not be in the order of the data.
    """
    masses = np.diff(special.ndtr(-(TYPICAL[1:] + TYPICAL[:-1]) / 2), prepend=0, append=1)
    order = np.argsort(results, kind="stable")
    return order[np.cumsum(masses[order]).searchsorted(special.ndtr(np.arange(-2, 3)))]


class Exclusion:
    """The tests of every θ, from a `Chain` for each stretch. Where several overlap, all must reject."""

    def __init__(self, stretches: list[Surroundings]) -> None:
        self.parameter, self._chains = stretches[0].parameter, [Chain(stretches[0])]
        self._chains += [Chain(rows, self._chains[0].nodes[0]) for rows in stretches[1:]]
        self.nodes = sorted((node for chain in self._chains for node in chain.nodes), key=attrgetter("theta"))
        self.theta = np.array([node.theta for node in self.nodes])

    def typical(self, chosen: np.ndarray | slice, theta: np.ndarray | float) -> np.ndarray:
        """The `Path` of the background's quantiles, where the nuisance parameters are nominal."""
        at_nodes = np.array([node.background.typical for node in self.nodes]).T[chosen]
        each = np.broadcast_to(theta, len(at_nodes))
        return np.array([np.interp(at, self.theta, row) for at, row in zip(each, at_nodes, strict=True)])

    def p_values(self, path: Path, theta: float, cls: bool) -> np.ndarray:
        """Of every observation, at one θ."""
        within = np.clip(theta, *self.theta[[0, -1]])
        chains = [chain for chain in self._chains if chain.theta[0] <= within <= chain.theta[-1]]
        return np.max([chain.p_values(path, theta, cls) for chain in chains], axis=0)

    def limits(self, path: Path, level: float, cls: bool) -> tuple[np.ndarray, np.ndarray]:
        """The highest θ that is not excluded, or else the lower bound; and if a tail there is unresolved."""
        weakest = max(self.nodes, key=lambda node: node.floor)
        if weakest.floor >= 1 - level:
            raise InputError(
                f"limits at level {level:g} need {weakest.floor / (1 - level):.2g} times the calibration "
                f"rows near {self.parameter.name} = {weakest.theta:.4g}: simulate more, or lower the level"
            )
        limits, flags = np.array([chain.limits(path, level, cls) for chain in self._chains]).swapaxes(0, 1)
        highest = limits.argmax(axis=0), np.arange(limits.shape[1])
        return limits[highest].clip(self.theta[0]), flags[highest] > 0


class Chain:
    """Nodes from end to end of a stretch, and the scores between them.

    Between near nodes the scores of the data at both are interpolated, which keeps ties exact. Far ones are
    in the own view, whose law at most drifts, so there both judge the statistic at the θ in between.
    """

    def __init__(self, rows: Surroundings, first: Node | None = None) -> None:
        self._rows, self.parameter = rows, rows.parameter
        self.nodes = [Node(rows, rows.around(rows.ends[0]), first)]
        while (last := self.nodes[-1].near).point < rows.ends[1]:
            near = rows.around(self._after(last), last.resolution)
            self.nodes.append(Node(rows, near, first or self.nodes[0]))
        self.theta = np.array([node.theta for node in self.nodes])

    def p_values(self, path: Path, theta: float, cls: bool) -> np.ndarray:
        """Of every observation, at one θ."""
        cell = int(np.clip(self.theta.searchsorted(theta) - 1, 0, len(self.nodes) - 2))
        return 2 * special.ndtr(-self._scores(path, slice(None), cell, cls)(theta))

    def limits(self, path: Path, level: float, cls: bool) -> tuple[np.ndarray, np.ndarray]:
        """As for `Exclusion`, but −∞ where the whole stretch is excluded."""
        needed, curves = to_score(1 - level), [node.cls if cls else node.plain for node in self.nodes]
        last: np.ndarray = np.array(-1)
        for number, curve in enumerate(curves):
            last = np.where(curve(path(slice(None), self.theta[number])) <= needed, number, last)
        is_all_excluded, last = last < 0, last.clip(0)
        limits, is_conservative = self.theta[last], np.zeros(len(last), bool)
        for cell in np.unique(last).tolist():
            chosen = np.flatnonzero(last == cell)
            is_conservative[chosen] = path(chosen, self.theta[cell]) > curves[cell].resolved
            if cell == len(curves) - 1 or self.parameter.values:
                continue
            scores = self._scores(path, chosen, cell, cls)
            low, high = np.repeat(self.theta[cell : cell + 2, None], len(chosen), axis=1)
            for _ in range(HALVINGS):
                middle = (low + high) / 2
                is_excluded = scores(middle) > needed
                low, high = np.where(is_excluded, low, middle), np.where(is_excluded, middle, high)
            limits[chosen], after = low, self.nodes[cell + 1]
            is_conservative[chosen] |= cls & (
                path(chosen, after.theta if after.near.is_moved else low) > curves[cell + 1].resolved
            )
        return np.where(is_all_excluded & (limits == self.theta[0]), -np.inf, limits), is_conservative

    def _on_grid(self, theta: np.ndarray | float, resolution: float) -> np.ndarray:
        """Within a coarse step of a grid, θ is excluded only if the value below it is."""
        unit = self.parameter.to_unit(np.asarray(theta))
        below, above = self._rows.coarse_step(unit, resolution)
        return np.where(below < above, self.parameter.from_unit(below), theta)

    def _after(self, last: Neighbourhood) -> float:
        """The next node. Between the values of a coarse grid no row could tell of its law."""
        if values := self.parameter.values:
            return (round(last.point * (len(values) - 1)) + 1) / (len(values) - 1)
        # The score of a deficit bends most near the lower bound.
        step = last.resolution / NODES_IN_RESOLUTION / (2 if last.point < 1.5 * last.resolution else 1)
        if not last.is_moved:
            step = max(step, min(last.point, 1 - last.point, last.radius) / 3)
        step = min(step, 1 / FEWEST_NODES)
        end = self._rows.ends[1]
        point = end if last.point + 1.3 * step > end else last.point + step
        if last.is_moved:
            return point
        below, above = self._rows.coarse_step(point, last.resolution)
        return float(below if below > last.point else above)

    def _scores(
        self, path: Path, chosen: np.ndarray | slice, cell: int, cls: bool
    ) -> Callable[[np.ndarray | float], np.ndarray]:
        """Those of some observations, as a function of θ between a node and the next."""
        pair = left, right = self.nodes[cell : cell + 2]
        curves, width = [node.cls if cls else node.plain for node in pair], right.theta - left.theta
        at_nodes = [curve(path(chosen, node.theta)) for node, curve in zip(pair, curves, strict=True)]

        def scores(theta: np.ndarray | float) -> np.ndarray:
            if left.near.is_moved and right.near.is_moved:
                return at_nodes[0] + (theta - left.theta) / width * (at_nodes[1] - at_nodes[0])
            theta = self._on_grid(theta, max(left.near.resolution, right.near.resolution)).clip(left.theta)
            along, drift = (theta - left.theta) / width, right.landmark - left.landmark
            values = path(chosen, theta) - along * drift
            return (1 - along) * curves[0](values) + along * curves[1](values + drift)

        return scores
