"""How strongly data exclude one θ from below: by the one-sided p-value, or by CLs (Read, 2002).

CLs(θ, ν) = P(t ≥ t_obs | θ, ν) / P(t ≥ t_obs | background, ν), and the largest over ν counts. It is never
below the one-sided p-value, so its limits cover whatever the error of its denominator.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from calibray.errors import InputError
from calibray.inference.critical_values.protocol import ROWS_BEYOND
from calibray.inference.limits.laws import MARGIN, TYPICAL, TailLaw, along
from calibray.inference.limits.views import moved, window_at
from calibray.inference.limits.windows import Neighbourhood, Surroundings

# The background's tail is resolved as far as this many rows lie beyond, which fix it to a fifth.
BACKGROUND_ROWS = 25


def to_score(p: np.ndarray | float) -> np.ndarray:
    """The scale on which p-values are interpolated, since it is nearly linear in θ: −Φ⁻¹(p / 2)."""
    return -special.ndtri(p / 2)


def law_at(rows: Surroundings, near: Neighbourhood, sign: int = 1) -> tuple[TailLaw, Neighbourhood]:
    """Of `sign` × t(D, θ) under θ, and where it was fitted. The window narrows until its law is smooth."""
    while True:
        window = window_at(rows, near, sign)
        if len(window.values) < 2 * ROWS_BEYOND:
            place = f"{rows.parameter.name} = {rows.theta(near.point):g}"
            raise InputError(f"one-sided results need more calibration rows with {place}")
        if not (narrower := rows.narrowed(near)):
            return TailLaw.fit(window, rows.grid, rows.axes), near
        if law := TailLaw.unless(window.is_surprised_by, window, rows.grid, rows.axes):
            return law, near
        near = narrower


@dataclass(frozen=True)
class Curve:
    """At one θ, the score of each value of the statistic. Past `resolved` it is only a lower limit."""

    values: np.ndarray
    scores: np.ndarray
    resolved: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, self.values, self.scores)


class Node:
    """The laws of the statistic that tests one θ: under that θ, and under the background.

    Attributes:
        floor: the least p-value that it gives.
        landmark: a high quantile of the statistic under that θ, which shows how the law drifts.
    """

    def __init__(self, rows: Surroundings, near: Neighbourhood, first: Node | None = None) -> None:
        """`first` is the node on the lower bound, unless this is it."""
        law, self.near = law_at(rows, near)
        self._rows, self._first, self._grid = rows, first or self, law.grid
        self.theta, rows = rows.theta(near.point), rows.whole
        # A value that is well past every row for a long way around is excluded, however few rows are near.
        wide = rows.within(near.point, near.radius if rows.parameter.values else rows.wide_radius(near.point))
        self.floor = ROWS_BEYOND / rows.count(wide)
        # One node that excludes nothing holds up every limit below it, and a local term may be mere chance.
        tail = replace(law, rows=law.pooled_rows).safe()
        spread = np.ptp(np.quantile(rows.own[wide], [0.16, 0.5]))
        far = max(rows.own[wide].max(), law.unseen) + spread + law.tie[-1]
        furthest = tail.probits[:, -1].clip(-special.ndtri(self.floor))
        self._values, self._probits = np.append(tail.values, far), np.column_stack([tail.probits, furthest])
        share = (law.unseen - law.thresholds[-1]) / (far - law.thresholds[-1])
        self._probits[:, -2] = self._probits[:, -2].clip((1 - share) * tail.probits[:, -2] + share * furthest)
        self._resolved, self.landmark = tail.resolved, law.typical[np.argmin(np.abs(TYPICAL - 1.25))]

    @cached_property
    def background(self) -> TailLaw:
        return TailLaw.fit(moved(self._first._rows, self._first.near, self.near.point), self._grid)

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
        signal = special.ndtr(-along(values, self._values, self._probits))
        doubt = MARGIN * along(values, law.thresholds, law.errors) * (values > ends[:, None])
        background = special.ndtr(-along(values, law.thresholds, law.probits) - doubt)
        ratios = np.where(values <= seen[:, None], np.minimum(signal / np.maximum(background, 1e-300), 1), 1)
        resolved = np.minimum(self._resolved, ends)
        last = np.maximum(values.searchsorted(resolved, "right") - 1, 0)
        is_held = np.arange(len(values)) >= last[:, None]
        ratios = np.where(is_held, np.minimum.accumulate(np.where(is_held, ratios, 1), axis=1), ratios)
        worst = ratios.argmax(axis=0)
        is_unresolved = values > resolved[worst]
        first = np.argmax(is_unresolved) if is_unresolved.any() else -1
        return Curve(values, to_score(ratios.max(axis=0)), resolved[worst[first]])
