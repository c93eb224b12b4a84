"""Running a search's trials to the point where one has won."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from calibray.cluster.tune import Halving, Room, climb_all
from calibray.runs.progress import Advance, Bars
from calibray.studies.search.measures import Measure
from calibray.studies.search.trials import Record, Trial


class Campaign(BaseModel):
    """Every trial's record, by its name."""

    records: dict[str, Record]

    def ranked(self, measure: Measure) -> list[str]:
        """Best first. Values at different rungs are not comparable, so how far a trial came counts first."""

        def standing(name: str) -> tuple[bool, int, float]:
            record = self.records[name]
            last = measure.score(record.marks[-1].value) if record.marks else 0.0
            return record.status != "failed", len(record.marks), last

        return sorted(self.records, key=standing, reverse=True)

    def count(self, status: str) -> int:
        return sum(record.status == status for record in self.records.values())


def run_campaign(
    trials: Sequence[Trial], reduction: int, room: Room, seed: int, bars: Bars, advance: Advance
) -> Campaign:
    """Run the trials that have not ended. If any has not failed, the best of them is complete afterwards."""
    campaign = Campaign(records={trial.name: trial.record() for trial in trials})
    measure, rungs = trials[0].measure, len(trials[0].rungs)

    def ended(trial: Trial, failure: str | None) -> None:
        record = campaign.records[trial.name] = trial.end(failure)
        bars.say(f"{trial.name}: {_in_words(record, measure)}")
        advance(len(trials) - campaign.count("running"), len(trials))

    # In a grid's own order, each trial may beat the last, and then early stopping stops none.
    shuffled = [trials[index] for index in np.random.default_rng([seed, 2]).permutation(len(trials))]
    waiting = [trial for trial in shuffled if campaign.records[trial.name].status == "running"]
    earlier = [trial.scores() for trial in shuffled if campaign.records[trial.name].status != "running"]
    if earlier:
        bars.say(f"search: {len(earlier)} of {len(trials)} trials already done")
    if waiting:
        climb_all(waiting, Halving(rungs, reduction, earlier), room, ended)
    # Trials that led early may have stopped all the others, and then failed.
    while campaign.count("stopped") and not campaign.count("complete"):
        [best] = (trial for trial in trials if trial.name == campaign.ranked(measure)[0])
        climb_all([best], Halving(rungs, reduction), room, ended)
    return campaign


def _in_words(record: Record, measure: Measure) -> str:
    if record.failure:
        return f"failed: {record.failure}"
    mark = record.marks[-1]
    ending = f"stopped after epoch {mark.epoch}" if record.status == "stopped" else "complete"
    return f"{ending}; {measure.label} {measure.text(mark)}"
