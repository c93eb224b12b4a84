"""The θ of the rows that a job simulates before it has any model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from calibray.inference.nuisance.space import JointSpace
from calibray.inference.space import FEWEST_DECADES, Space
from calibray.pipeline.jobs import CalibratingJob
from calibray.pipeline.rounds.budget import Budget
from calibray.pipeline.sources import ForwardModel, Source
from calibray.pipeline.splits import Deal, Role

ROWS_FOR_SCALES = 1000
# Of the first round.
FINE_SHARE = 0.25


@dataclass(frozen=True)
class Design:
    """What a job does with a simulator.

    Attributes:
        stated: the parameters as the problem gives them.
        label: the job's key for the number of rows, for messages.
    """

    stated: JointSpace
    forward: ForwardModel
    budget: Budget
    label: str

    @staticmethod
    def of(job: CalibratingJob, space: JointSpace, forward: ForwardModel, rows: int, label: str) -> Design:
        return Design(space, forward, Budget.of(job, rows, label, len(space.strict)), label)

    @property
    def first_rows(self) -> dict[Role, int]:
        """Those that are simulated before there is a model."""
        budget = self.budget
        sizes = {Role.CALIBRATION: sum(budget.rounds[:1]), Role.TEST: budget.test}
        sizes |= {Role.BOUNDARY: budget.boundary, Role.CHEAP: budget.cheap}
        return {role: rows for role, rows in sizes.items() if rows}

    @cached_property
    def space(self) -> JointSpace:
        """With θ on its stated scale, or else on that of the problem's own distribution."""
        interest, own = self.stated.interest, self.forward.draw(ROWS_FOR_SCALES, np.random.default_rng(0))
        return replace(self.stated, interest=Space.of(interest.parameters, own[:, : len(interest)]))

    @cached_property
    def fine_space(self) -> JointSpace:
        """The same, but logarithmic where no scale is stated and the bounds span decades.

        Sets are then often far shorter near the lower bound, and rows must be closer together there.
        """
        parameters = []
        for stated, settled in zip(self.stated.interest.parameters, self.space.parameters, strict=False):
            low, high = stated.bounds
            is_wide = not (stated.scale or stated.values) and 0 < low * 10**FEWEST_DECADES <= high
            parameters.append(settled.model_copy(update={"scale": "log"}) if is_wide else settled)
        return replace(self.stated, interest=Space(tuple(parameters)))

    def first_source(self, name: str, seed: int) -> tuple[Source, Deal]:
        """The `first_rows`, in random order, with their roles."""
        deal, rng = Deal.at_random(self.first_rows, seed), np.random.default_rng([seed, *self.first_rows])
        points = np.empty((len(deal.roles), len(self.stated.parameters)))
        for role, rows in deal.sizes.items():
            points[deal.roles == role] = self.points(role, rows, rng)
        return Source.chosen(self.label, name, self.forward, points, seed), deal

    def points(self, role: Role, rows: int, rng: np.random.Generator) -> np.ndarray:
        draws = {Role.TEST: self.forward.draw, Role.BOUNDARY: self._on_boundary}
        return rng.permutation(draws.get(role, self._everywhere)(rows, rng))

    def _everywhere(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        fine = int(FINE_SHARE * rows)
        parts = self.space.first_points(rows - fine, rng), self.fine_space.first_points(fine, rng)
        return np.concatenate(parts)

    def _on_boundary(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        """The rows take the faces and the corners in turn, but the faces get at least a quarter."""
        space = self.space.strict
        faces = max(rows * len(space) // (len(space) + 2 ** (len(space) - 1)), rows // 4)
        points, axes = space.draw(rows, rng), np.arange(len(space))
        axis, side = np.divmod(np.arange(faces) % (2 * len(space)), 2)
        points[np.arange(faces), axis] = space.bounds[axis, side]
        corners = np.resize(rng.permutation(2 ** len(space)), rows - faces)
        points[faces:] = space.bounds[axes, corners[:, None] >> axes & 1]
        return self.space.completed(points, rng)
