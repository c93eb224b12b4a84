"""How strongly data exclude each θ from below: by the one-sided p-value, or by CLs (Read, 2002).

CLs(θ, ν) = P(t ≥ t_obs | θ, ν) / P(t ≥ t_obs | background, ν), and the largest over ν counts. It is never
below the one-sided p-value, so its limits cover whatever the error of its denominator.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from calibray.errors import InputError
from calibray.inference.critical_values.protocol import ROWS_BEYOND
from calibray.inference.limits.laws import MARGIN, TYPICAL, TailLaw, along
from calibray.inference.limits.windows import Neighbourhood, Surroundings

# The background's tail is resolved as far as this many rows lie beyond, which fix it to a fifth.
BACKGROUND_ROWS = 25
NODES_IN_RESOLUTION, FEWEST_NODES, HALVINGS = 2.5, 12, 30

Path = Callable[[np.ndarray | slice, np.ndarray | float], np.ndarray]
"""From some of the observations, and one θ or a θ for each, to their signed statistics."""


def to_score(p: np.ndarray | float) -> np.ndarray:
    """The scale on which p-values are interpolated, since it is nearly linear in θ: −Φ⁻¹(p / 2)."""
    return -special.ndtri(p / 2)


def bands(results: np.ndarray) -> np.ndarray:
    """Which of the results for `Exclusion.typical` are their quantiles from −2σ to +2σ.

    With heavy tails the largest deficits exclude least, so results need not be in the order of the data.
    """
    masses = np.diff(special.ndtr(-(TYPICAL[1:] + TYPICAL[:-1]) / 2), prepend=0, append=1)
    order = np.argsort(results, kind="stable")
    return order[np.cumsum(masses[order]).searchsorted(special.ndtr(np.arange(-2, 3)))]


@dataclass(frozen=True)
class Curve:
    """At one θ, the score of each value of the statistic. Past `resolved` it is only a lower limit."""

    values: np.ndarray
    scores: np.ndarray
    resolved: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, self.values, self.scores)


class Node:
    """The laws of the statistic that tests one θ: under that θ, and under the background."""

    def __init__(self, rows: Surroundings, near: Neighbourhood, background: Neighbourhood) -> None:
        self._rows, self.near, self._background, self.theta = rows, near, background, rows.theta(near.point)
        window = rows.tested(near)
        if len(window.values) < 2 * ROWS_BEYOND:
            place = rows.space.describe([(self.theta, self.theta), *rows.space.bounds[1:]]).split(" and ")[0]
            raise InputError(f"limits need more calibration rows with {place}")
        law = TailLaw.fit(window, rows.grid)
        self._values, (self._probits, self._resolved) = law.thresholds, law.safe()
        # A value that is well past every row for a long way around is excluded, however few rows are near.
        wide = rows.within(near.point, near.radius if rows.parameter.values else rows.wide_radius(near.point))
        low, middle = np.quantile(window.values, [0.16, 0.5])
        far = max(window.values.max(), rows.own[wide].max()) + (middle - low) + 2 * law.tie[-1]
        self.floor = ROWS_BEYOND / rows.count(wide)
        self._values = np.append(self._values, np.nextafter(far, np.inf))
        self._probits = np.column_stack(
            [self._probits, self._probits[:, -1].clip(-special.ndtri(self.floor))]
        )

    @cached_property
    def background(self) -> TailLaw:
        return TailLaw.fit(self._rows.moved(self._background, self.near.point), self._rows.grid)

    @cached_property
    def plain(self) -> Curve:
        return Curve(self._values, to_score(special.ndtr(-self._probits.min(axis=0))), self._resolved.min())

    @cached_property
    def cls(self) -> Curve:
        """Where either tail is unresolved, data count as the less extreme data that are excluded most.

        There the denominator is a lower confidence limit, and never a floor.
        """
        law = self.background
        if self.near.point == 0:
            return Curve(law.thresholds[:1], np.zeros(1), np.inf)
        ends, seen = law.last_with(BACKGROUND_ROWS), law.last_with(ROWS_BEYOND)
        values = np.union1d(self._values, law.thresholds)
        tested = special.ndtr(-along(values, self._values, self._probits))
        doubt = MARGIN * along(values, law.thresholds, law.errors) * (values > ends[:, None])
        background = special.ndtr(-along(values, law.thresholds, law.probits) - doubt)
        ratios = np.where(values <= seen[:, None], np.minimum(tested / np.maximum(background, 1e-300), 1), 1)
        resolved = np.minimum(self._resolved, ends)
        last = np.maximum(values.searchsorted(resolved, "right") - 1, 0)
        is_held = np.arange(len(values)) >= last[:, None]
        ratios = np.where(is_held, np.minimum.accumulate(np.where(is_held, ratios, 1), axis=1), ratios)
        worst = ratios.argmax(axis=0)
        is_unresolved = values > resolved[worst]
        first = np.argmax(is_unresolved) if is_unresolved.any() else -1
        return Curve(values, to_score(ratios.max(axis=0)), resolved[worst[first]])


class Exclusion:
    """Nodes from bound to bound, and the scores between them.

    Between near nodes the scores of the data at both are interpolated, which keeps ties exact. Far ones are
    in the own view, whose law is steady, so there both judge the statistic at the θ in between.
    """

    def __init__(self, rows: Surroundings) -> None:
        self.parameter, near = rows.parameter, [rows.around(0)]
        if values := self.parameter.values:
            near = [rows.around(point) for point in np.linspace(0, 1, len(values))]
        while (last := near[-1]).point < 1:
            step = last.resolution / NODES_IN_RESOLUTION
            if not last.is_moved:
                step = max(step, min(last.point, 1 - last.point, last.radius) / 3)
            step = min(step, 1 / FEWEST_NODES)
            near.append(rows.around(1 if last.point + 1.3 * step > 1 else last.point + step, last.resolution))
        self.nodes = [Node(rows, each, near[0]) for each in near]
        self.theta = np.array([node.theta for node in self.nodes])

    def typical(self, chosen: np.ndarray | slice, theta: np.ndarray | float) -> np.ndarray:
        """The `Path` of the background's quantiles, where the nuisance parameters are nominal."""
        at_nodes = np.array([node.background.typical for node in self.nodes]).T[chosen]
        each = np.broadcast_to(theta, len(at_nodes))
        return np.array([np.interp(at, self.theta, row) for at, row in zip(each, at_nodes, strict=True)])

    def p_values(self, path: Path, theta: float, cls: bool) -> np.ndarray:
        """Of every observation, at one θ."""
        cell = int(np.clip(self.theta.searchsorted(theta) - 1, 0, len(self.nodes) - 2))
        return 2 * special.ndtr(-self._scores(path, slice(None), cell, cls)(theta))

    def limits(self, path: Path, level: float, cls: bool) -> tuple[np.ndarray, np.ndarray]:
        """The highest θ that is not excluded, or else the lower bound; and if a tail there is unresolved."""
        weakest = max(self.nodes, key=lambda node: node.floor)
        if weakest.floor >= 1 - level:
            raise InputError(
                f"limits at level {level:g} need {weakest.floor / (1 - level):.2g} times the calibration "
                f"rows near {self.parameter.name} = {weakest.theta:.4g}: simulate more, or lower the level"
            )
        needed, curves = to_score(1 - level), [node.cls if cls else node.plain for node in self.nodes]
        last: np.ndarray = np.array(0)
        for number, curve in enumerate(curves):
            last = np.where(curve(path(slice(None), self.theta[number])) <= needed, number, last)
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
        return limits, is_conservative

    def _scores(
        self, path: Path, chosen: np.ndarray | slice, cell: int, cls: bool
    ) -> Callable[[np.ndarray | float], np.ndarray]:
        """Those of some observations, as a function of θ between a node and the next."""
        pair = left, right = self.nodes[cell : cell + 2]
        curves = [node.cls if cls else node.plain for node in pair]
        at_nodes = [curve(path(chosen, node.theta)) for node, curve in zip(pair, curves, strict=True)]

        def scores(theta: np.ndarray | float) -> np.ndarray:
            low, high = at_nodes
            if not (left.near.is_moved and right.near.is_moved):
                values = path(chosen, theta)
                low, high = curves[0](values), curves[1](values)
            return low + (theta - left.theta) / (right.theta - left.theta) * (high - low)

        return scores
