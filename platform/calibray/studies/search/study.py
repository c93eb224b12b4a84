"""A job with a `search` block: prepare its data, run the trials, then run the winner's job."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from calibray.cluster.resources import Placement, is_private, provide
from calibray.cluster.tune import Room
from calibray.errors import CalibrayError
from calibray.runs.progress import Advance
from calibray.runs.stages import Run
from calibray.storage.commits import MANIFEST
from calibray.storage.locations import Location
from calibray.storage.tables import write_table
from calibray.studies.job_settings import SearchableJob
from calibray.studies.kinds import study_for
from calibray.studies.search.campaign import Campaign, Schedule, run_campaign
from calibray.studies.search.candidates import Candidate, candidates_of
from calibray.studies.search.measures import Measure
from calibray.studies.search.report import search_report
from calibray.studies.search.settings import EarlyStopping, Search
from calibray.studies.search.standings import Standings
from calibray.studies.search.subjects import Subject, measure_name, searched_model, subject_of, training_of
from calibray.studies.search.trials import CHECKPOINT, Trial
from calibray.studies.seats import crews, seats
from calibray.studies.splits import Role
from calibray.studies.study import Findings
from calibray.training.settings import TrainingSettings

STAGE, ROWS = "search", "search-rows"
IN_ONE_GO = TrainingSettings(epochs=1, device="cpu")


class SearchStudy:
    def __init__(self, job: SearchableJob) -> None:
        assert job.search is not None
        self.job, self.search, self.candidates = job, job.search, candidates_of(job)
        # The first candidate of each kind of data prepares it for the rest.
        self.preparers: dict[str, Candidate] = {}
        for candidate in self.candidates:
            self.preparers.setdefault(candidate.data_key, candidate)
        self.measure_name = measure_name(job, self.search)
        [self.model, *_] = [searched_model(each.job, self.search) for each in self.preparers.values()]

    def run(self, run: Run) -> Findings:
        if not run.is_done(STAGE):
            # What the cluster can never provide is refused before any data is made.
            _schedule(self._trainings(), self.search)
        runs = self._runs(run)
        subjects = {
            key: subject_of(runs[key], each.job, self.model, runs[key].stage_folder(ROWS))
            for key, each in self.preparers.items()
        }
        first = self.candidates[0]
        measure = Measure(self.measure_name, list(subjects[first.data_key].problem(first.job).parameters))
        for key, each in self.preparers.items():
            measure.check(each.job, subjects[key].inputs.theta(Role.VALIDATION))
        campaign = run.stage(STAGE, Campaign, partial(self._search, run, subjects, measure))
        for own in runs.values():
            own.stage_folder(ROWS).delete()
        standings = self._standings(campaign, measure)
        write_table(standings.table(), run.folder / "trials.csv")
        (run.folder / "best.yaml").write_text(standings.winner.job.to_yaml())
        findings = self._test(run, runs, subjects, standings.winner)
        metrics = findings.metrics | {"search": standings.metrics()}
        return Findings(metrics, findings.table, search_report(standings, findings.report))

    def _runs(self, run: Run) -> dict[str, Run]:
        """Where each kind of data is prepared."""
        if len(self.preparers) == 1:
            return dict.fromkeys(self.preparers, run)
        run.is_disposable = False
        folders = {key: run.folder / "variants" / each.name for key, each in self.preparers.items()}
        return {key: replace(run, folder=folder) for key, folder in folders.items()}

    def _trainings(self) -> list[TrainingSettings]:
        """Each trial's. A model that is fitted in one go counts as one epoch on one CPU."""
        return [training_of(each.job, self.model) or IN_ONE_GO for each in self.candidates]

    def _standings(self, campaign: Campaign, measure: Measure) -> Standings:
        return Standings(self.search, self.model, measure, self.candidates, campaign, len(self.preparers))

    def _search(
        self, run: Run, subjects: Mapping[str, Subject], measure: Measure, folder: Location, advance: Advance
    ) -> Campaign:
        stopping, candidates = self.search.early_stopping, self.candidates
        models = [subjects[each.data_key].problem(each.job).model(self.model) for each in candidates]
        trainings = self._trainings()
        # Where trials differ in length, each is measured after the same shares of its own schedule.
        longest = max(each.epochs for each in trainings)
        rungs = [epoch / longest for epoch in stopping.rungs(longest)] if stopping else []
        schedule, places = _schedule(trainings, self.search)
        trials = [
            Trial(
                name=each.name,
                job=each.job,
                model_name=self.model,
                model=model,
                inputs=subjects[each.data_key].inputs,
                seed=subjects[each.data_key].seed,
                measure=measure,
                rungs=[*rungs, 1.0],
                seat=seat,
                folder=folder / each.name,
            )
            for each, model, seat in zip(candidates, models, places, strict=True)
        ]
        campaign = run_campaign(trials, schedule, self.job.seed, run.bars, advance)
        standings = self._standings(campaign, measure)
        if not campaign.count("complete"):
            write_table(standings.table(), run.folder / "trials.csv")
            # With the cause mended, the same command tries them again.
            for trial in trials:
                trial.folder.delete()
            first = candidates[0].name
            raise CalibrayError(
                f"all {len(trials)} trials failed (see {run.folder / 'trials.csv'}); "
                f"{first}: {campaign.records[first].failure}"
            )
        for trial in trials:
            if trial.name != standings.winner.name:
                (trial.folder / CHECKPOINT).delete()
        return campaign

    def _test(
        self, run: Run, runs: Mapping[str, Run], subjects: Mapping[str, Subject], winner: Candidate
    ) -> Findings:
        """Run the winner's job, with the network that its trial trained."""
        own, checkpoint = runs[winner.data_key], run.stage_folder(STAGE) / winner.name / CHECKPOINT
        if checkpoint.is_file():
            subjects[winner.data_key].adopt(
                winner.job, lambda training: training.checkpoint.write_bytes(checkpoint.read_bytes())
            )
        findings = study_for(winner.job).run(own)
        if own is not run:
            for name in sorted((own.folder / "models").files(), key=lambda name: name.endswith(MANIFEST)):
                (run.folder / "models" / name).write_bytes((own.folder / "models" / name).read_bytes())
        return findings


def _schedule(
    trainings: Sequence[TrainingSettings], search: Search
) -> tuple[Schedule, list[str | Placement]]:
    """How many trials run at once and what each holds, fitted to the hungriest; and where each trains."""
    hungriest = max(
        trainings, key=lambda each: (each.workers or 1, ["cpu", "auto", "gpu"].index(each.device))
    )
    wanted = min(search.concurrency or len(trainings), len(trainings))
    reduction = (search.early_stopping or EarlyStopping()).reduction
    if provide(hungriest.model_copy(update={"workers": hungriest.workers or 1})).workers > 1:
        count, placement = crews(hungriest, wanted)
        schedule = Schedule(reduction, count, Room(count, cpus=0, gpus=0.0))
        return schedule, [replace(placement, workers=each.workers or 1) for each in trainings]
    found = seats(hungriest, wanted)
    # Legs that find no CPU are what makes an autoscaler add nodes.
    room = Room(found.count if is_private() else wanted, cpus=1, gpus=found.gpu_share)
    devices: list[str | Placement] = ["cpu" if each.device == "cpu" else found.device for each in trainings]
    return Schedule(reduction, found.count, room), devices
