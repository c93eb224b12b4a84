"""The coverage of stored models under the standard shifts, and its section of a report."""

from __future__ import annotations

import math
from collections.abc import Mapping

from pydantic import BaseModel

from calibray.guards.screening import Tally
from calibray.muon.shifts.samples import UNSHIFTED, ReadOut, shifted_conditions, shifted_events
from calibray.muon.simulation import Simulation
from calibray.pipeline.saved.calibrated_model import CalibratedModel
from calibray.reports.page import Section, Table
from calibray.runs.progress import Advance

HEADING = "What would break it"
# A coverage is marked as low when it is this many standard errors under the level.
LOW_ERRORS = 3


class Shift(BaseModel):
    """The `coverage` of each model, and whether `predict` refuses the sample as unlike T′."""

    coverage: dict[str, float]
    is_refused: bool


class Shifts(BaseModel):
    """By the label of each shift, on so many `events`.

    Attributes:
        basis: a digest of the models and of all else that the figures depend on.
    """

    basis: str
    level: float
    events: int
    shifts: dict[str, Shift]

    @staticmethod
    def measure(
        models: Mapping[str, CalibratedModel],
        simulation: Simulation,
        read_out: ReadOut,
        level: float,
        basis: str,
        advance: Advance,
    ) -> Shifts:
        """The models share their T′, and those with one name in their records share a predictor."""
        first, found = next(iter(models.values())), {}
        predictors, envelope = (
            {each.record.model: each for each in models.values()},
            first.safeguards.envelope,
        )
        for label, events in shifted_events(simulation, read_out):
            assert events.energy is not None
            predictions, coverage = (
                {name: each.predict(events, "cpu") for name, each in predictors.items()},
                {},
            )
            for name, model in models.items():
                data = predictions[model.record.model].data_for(model.calibration.statistic)
                coverage[name] = model.calibration.confidence_sets(data, level).contains(events.energy).mean()
            is_refused = envelope is not None and bool(Tally(envelope).add(first.measure(events)).complaint())
            found[label] = Shift(coverage=coverage, is_refused=is_refused)
            advance(len(found), len(shifted_conditions(simulation)))
        return Shifts(basis=basis, level=level, events=simulation.events, shifts=found)

    @property
    def is_comparable(self) -> bool:
        """Whether the unshifted events are like those of T′."""
        return not self.shifts[UNSHIFTED].is_refused

    def section(self) -> Section:
        if not self.is_comparable:
            return Section(
                HEADING,
                [
                    "The fast simulator's events are unlike this job's, so no shift was tested. If you know "
                    "their noise, threshold and angles, state them under simulation."
                ],
            )
        error = math.sqrt(self.level * (1 - self.level) / self.events)
        rows = [
            [
                label,
                *(
                    f"{100 * each:.1f}" + " (low)" * (each < self.level - LOW_ERRORS * error)
                    for each in shift.coverage.values()
                ),
                "refuses it" if shift.is_refused else "takes it",
            ]
            for label, shift in self.shifts.items()
        ]
        table = Table(["shift", *self.shifts[UNSHIFTED].coverage, "predict"], rows)
        return Section(
            HEADING,
            [
                f"Coverage in per cent, for a stated {100 * self.level:g}%, if the detector differed in one "
                "way that this job did not allow for. To allow for it, state it under simulation, or make it "
                "a nuisance parameter under simulation.nuisance.",
                table,
                f"Each row has {self.events:,} new events from the fast simulator, over all energies. "
                f"Errors are about {100 * error:.1f} points, and coverage may be lower at some energies. The "
                "last column says whether the check of new data notices a sample of that size.",
            ],
        )
