"""Running a search's trials to the point where one has won."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np
from pydantic import BaseModel

from calibray.cluster.tune import Leg, Room, run_plan
from calibray.pipeline.measures import Measure
from calibray.runs.progress import Advance, Bars
from calibray.studies.search.halving import next_leg, places
from calibray.studies.search.trials import Trial, TrialRecord


class Campaign(BaseModel):
    """By a trial's name, its record; and for a finalist its value with each seed, or None if that failed."""

    records: dict[str, TrialRecord]
    finals: dict[str, list[float | None]] = {}

    def ranked(self, measure: Measure) -> list[str]:
        """Best first. Values at different rungs are not comparable, so how far a trial came counts first."""

        def standing(name: str) -> tuple[float, ...]:
            record, values = self.records[name], self.final_values(name)
            if values:
                return 2, len(values), measure.score(fmean(values))
            last = measure.score(record.evaluations[-1].value) if record.evaluations else 0.0
            return record.failure is None, len(record.evaluations), last

        return sorted(self.records, key=standing, reverse=True)

    def final_values(self, name: str) -> list[float]:
        return [value for value in self.finals.get(name, ()) if value is not None]

    def count(self, status: str) -> int:
        return sum(record.status == status for record in self.records.values())


@dataclass(frozen=True)
class Schedule:
    """The `reduction` of successive halving, the `room` for its legs, and the fewest that it completes."""

    reduction: int
    room: Room
    finalists: int = 1


def run_campaign(
    trials: Sequence[Trial], schedule: Schedule, seed: int, bars: Bars, advance: Advance
) -> Campaign:
    """Run the legs that are left. Unless all trials fail, the best is complete afterwards."""
    # A grid's own order would give ties to one of its corners.
    shuffled = [trials[index] for index in np.random.default_rng([seed, 2]).permutation(len(trials))]
    plan = _Halving(shuffled, schedule, bars, advance)
    if measured := sum(bool(record.evaluations or record.failure) for record in plan.records):
        bars.say(f"search: goes on, with {measured} of {len(trials)} trials already measured")
    if plan.next(()):
        run_plan(plan, partial(_run_leg, shuffled), schedule.room)
    return Campaign(records={trial.name: trial.record() for trial in trials})


def run_finals(
    campaign: Campaign, trials: Sequence[Trial], seeds: int, schedule: Schedule, bars: Bars, advance: Advance
) -> Campaign:
    """Train the best complete trials again with other seeds, if there is more than one."""
    by_name = {trial.name: trial for trial in trials}
    complete = [
        name for name in campaign.ranked(trials[0].measure) if campaign.records[name].status == "complete"
    ]
    if len(finalists := complete[: schedule.finalists]) < 2:
        return campaign
    repeats = {name: [by_name[name].repeat(number) for number in range(1, seeds)] for name in finalists}
    run_campaign([each for name in finalists for each in repeats[name]], schedule, 0, bars, advance)
    finals = {
        name: [each.record().final_value for each in (by_name[name], *repeats[name])] for name in finalists
    }
    return Campaign(records=campaign.records, finals=finals)


class _Halving:
    def __init__(self, trials: Sequence[Trial], schedule: Schedule, bars: Bars, advance: Advance) -> None:
        self.trials, self.measure, self.bars, self.advance = trials, trials[0].measure, bars, advance
        self.places = places(len(trials), len(trials[0].rungs), schedule.reduction, schedule.finalists)
        self.records = [trial.record() for trial in trials]
        self.scores = {
            index: self._scores(each) for index, each in enumerate(self.records) if not each.failure
        }

    def next(self, running: Collection[Leg]) -> Leg | None:
        return next_leg(self.scores, running, self.places)

    def ended(self, leg: Leg, failure: str | None) -> None:
        trial = self.trials[leg.trial]
        if failure:
            trial.fail(failure)
            # Its place at each rung goes to the next best.
            del self.scores[leg.trial]
            self.bars.say(f"{trial.name}: failed: {failure}")
        else:
            record = trial.record()
            self.scores[leg.trial], evaluation = self._scores(record), record.evaluations[-1]
            place = "complete" if record.status == "complete" else f"after epoch {evaluation.epoch}"
            self.bars.say(f"{trial.name}: {place}, {self.measure.label} {self.measure.text(evaluation)}")
        done = sum(map(len, self.scores.values()))
        due = sum(min(each, len(self.scores)) for each in self.places)
        self.advance(done, max(done, due))

    def _scores(self, record: TrialRecord) -> list[float]:
        return [self.measure.score(evaluation.value) for evaluation in record.evaluations]


def _run_leg(trials: Sequence[Trial], leg: Leg) -> None:
    trials[leg.trial].climb(leg.rung)
