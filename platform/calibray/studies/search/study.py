"""A job with a `search` block: prepare its rows, run the trials, then run the winner's job."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from calibray.cluster.allocation import allocate, allocate_groups
from calibray.cluster.executor import Site, has_several_workers, one_process
from calibray.cluster.resources import is_private, provide
from calibray.cluster.tune import Room
from calibray.errors import CalibrayError, InputError, naming
from calibray.pipeline.experiment import Experiment
from calibray.pipeline.replays import watch_training
from calibray.pipeline.splits import Role
from calibray.runs.progress import Advance
from calibray.runs.stages import Run
from calibray.storage.commits import MANIFEST
from calibray.storage.locations import Location
from calibray.storage.tables import write_table
from calibray.studies.findings import Findings
from calibray.studies.jobs import ComparisonJob, StudyJob
from calibray.studies.search.campaign import Campaign, Schedule, run_campaign
from calibray.studies.search.report import search_report
from calibray.studies.search.results import SearchResults
from calibray.studies.search.settings import EarlyStopping, Search
from calibray.studies.search.trials import Trial
from calibray.studies.sharing import Prepared, SharedRows
from calibray.studies.single.fitted import after_training
from calibray.studies.variants import Variant, searched_variants
from calibray.training.learners import CHECKPOINT
from calibray.training.settings import TrainingSettings

STAGE, ROWS = "search", "search-rows"
REPLAYED_TRIALS = 12


class SearchStudy:
    def __init__(self, job: StudyJob) -> None:
        assert job.search is not None
        if job.reused_run:
            raise InputError("search: a job with `reuse` trains nothing, so there is nothing to search")
        self.job, self.search, self.variants = job, job.search, searched_variants(job)
        self.rows = SharedRows(job, self.variants)
        models = {
            _searched_model(self.search, self.rows.setup(each).task.model_names) for each in self.variants
        }
        [self.model, *others] = sorted(models)
        if others:
            raise InputError("search.space: trials must train the same model; `study: compare` ranks models")
        setup = self.rows.setup(self.variants[0])
        with naming("search.measure"):
            self.measure = setup.measure(self.search.measure or setup.search_measure, self.model)
        # The winner's study makes its own checks, which must not wait for the trials.
        self.variants[0].job.start()

    def run(self, run: Run) -> Findings:
        if not run.is_done(STAGE):
            # What the cluster can never provide is refused before any data is made.
            tasks = (self.rows.setup(each).task for each in self.variants)
            _schedule([task.model(self.model).learner.training_settings for task in tasks], self.search)
        prepared = self.rows.prepare(run, always_named=False)
        self._watch(run, prepared)
        # Trials get the training and validation rows, and no others.
        scratch = {id(each.split): each.home.stage_folder(ROWS + each.suffix) for each in prepared}
        splits = {id(each.split): each.split for each in prepared}
        inputs = {key: split.training_set(self.model, scratch[key]) for key, split in splits.items()}
        with naming("search.measure"):
            for each in inputs.values():
                self.measure.check(each.theta(Role.VALIDATION))
        experiments = [
            own.setup.experiment(run, self.model, inputs[id(own.split)], variant.name)
            for variant, own in zip(self.variants, prepared, strict=True)
        ]
        results = self._results(run.stage(STAGE, Campaign, partial(self._search, run, experiments)))
        for folder in scratch.values():
            folder.delete()
        write_table(results.table(), run.folder / "trials.csv")
        (run.folder / "best.yaml").write_text(results.winner.job.to_yaml())
        findings = self._test(run, results.winner, prepared[self.variants.index(results.winner)])
        metrics = findings.metrics | {"search": results.metrics()}
        return Findings(metrics, findings.table, search_report(results, findings.report))

    def _watch(self, run: Run, prepared: Sequence[Prepared]) -> None:
        """With changed code the trials run again. Another may then win, so the winner's job goes too."""
        chosen = prepared[:: -(-len(prepared) // REPLAYED_TRIALS)]
        winners = ["stages/train-*", "stages/trial-*", "variants.json", "tensorboard/*", *after_training("*")]
        watch_training(
            run,
            "search-trials",
            [each.setup.experiment(run, self.model, each.split) for each in chosen],
            [f"stages/{STAGE}*", *winners, *(f"variants/*/{each}" for each in winners)],
        )

    def _results(self, campaign: Campaign) -> SearchResults:
        return SearchResults(
            self.search, self.model, self.measure, self.variants, campaign, len(self.rows.sources)
        )

    def _search(
        self, run: Run, experiments: Sequence[Experiment], folder: Location, advance: Advance
    ) -> Campaign:
        stopping, needs = self.search.early_stopping, [each.needs for each in experiments]
        # Where trials differ in length, each is measured after the same shares of its own schedule.
        longest = max(each.epochs for each in needs)
        rungs = [epoch / longest for epoch in stopping.rungs(longest)] if stopping else []
        schedule, sites = _schedule(needs, self.search)
        trials = [
            Trial(experiment, variant.values, self.measure, [*rungs, 1.0], site, folder / variant.name)
            for variant, experiment, site in zip(self.variants, experiments, sites, strict=True)
        ]
        campaign = run_campaign(trials, schedule, self.job.seed, run.bars, advance)
        results = self._results(campaign)
        if not campaign.count("complete"):
            write_table(results.table(), run.folder / "trials.csv")
            # With the cause mended, the same command tries them again.
            for trial in trials:
                trial.folder.delete()
            first = trials[0].name
            raise CalibrayError(
                f"all {len(trials)} trials failed (see {run.folder / 'trials.csv'}); "
                f"{first}: {campaign.records[first].failure}"
            )
        for trial in trials:
            if trial.name != results.winner.name:
                (trial.folder / CHECKPOINT).delete()
        return campaign

    def _test(self, run: Run, winner: Variant, prepared: Prepared) -> Findings:
        """Run the winner's job, with the network that its trial trained. A comparison trains its own."""
        home, checkpoint = prepared.home, run.stage_folder(STAGE) / winner.name / CHECKPOINT
        if checkpoint.is_file() and not isinstance(winner.job, ComparisonJob):
            home.start_from(prepared.setup.training_stage(self.model), checkpoint)
        findings = winner.job.start().run(home)
        if home is not run:
            for name in sorted((home.folder / "models").files(), key=lambda name: name.endswith(MANIFEST)):
                (run.folder / "models" / name).write_bytes((home.folder / "models" / name).read_bytes())
        return findings


def _searched_model(search: Search, names: Sequence[str]) -> str:
    touched = {key.split(".")[1] for key in search.space if key.startswith("models.")}
    [model, *others] = [search.model] if search.model else sorted(touched or names)
    if others and not touched:
        raise InputError(f"search.model: say which of {', '.join(names)} to rank")
    if model not in names:
        raise InputError(f"search: the job has no model {model}; it has {', '.join(names)}")
    for other in sorted(touched - {model}):
        raise InputError(
            f"search.space: has settings of both {model} and {other}; search one model at a time"
        )
    return model


def _schedule(needs: Sequence[TrainingSettings], search: Search) -> tuple[Schedule, list[Site]]:
    """How many trials run at once and what each holds, fitted to the hungriest; and where each works."""
    hungriest = max(needs, key=lambda each: (each.workers or 1, ["cpu", "auto", "gpu"].index(each.device)))
    wanted = min(search.concurrency or len(needs), len(needs))
    reduction = (search.early_stopping or EarlyStopping()).reduction
    provide(hungriest.model_copy(update={"workers": hungriest.workers or 1}))
    if has_several_workers(hungriest):
        count, group = allocate_groups(hungriest, wanted)
        groups = [
            replace(group, workers=each.workers or 1, gpu=group.gpu and each.device != "cpu")
            for each in needs
        ]
        return Schedule(reduction, Room(count, cpus=0, gpus=0.0)), [
            one_process(workers=each) for each in groups
        ]
    found = allocate(hungriest, wanted)
    # Legs that find no CPU are what makes an autoscaler add nodes.
    room = Room(found.count if is_private() else wanted, cpus=1, gpus=found.gpu_share)
    sites = [one_process("cpu" if each.device == "cpu" else found.device) for each in needs]
    return Schedule(reduction, room), sites
