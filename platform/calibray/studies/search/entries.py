"""A search's variants as trials: their model, their measure, their rows, and where they train."""

from collections.abc import Sequence
from dataclasses import replace

from calibray.cluster.allocation import allocate, allocate_groups
from calibray.cluster.executor import Site, has_several_workers, one_process
from calibray.cluster.resources import is_private, provide
from calibray.cluster.tune import Room
from calibray.errors import InputError, naming
from calibray.pipeline.selections import Split
from calibray.pipeline.splits import Role
from calibray.runs.stages import Run
from calibray.storage.locations import Location
from calibray.studies.jobs import StudyJob
from calibray.studies.search.campaign import Schedule
from calibray.studies.search.settings import EarlyStopping, Range, Search
from calibray.studies.search.trials import Trial
from calibray.studies.sharing import Prepared, SharedRows
from calibray.studies.variants import Variant
from calibray.training.settings import TrainingSettings

ROWS = "search-rows"


class Entries:
    """Making this checks the `planned` variants. `prepared` has the rows of those that have been entered."""

    def __init__(self, job: StudyJob, search: Search, planned: Sequence[Variant]) -> None:
        self.job, self.search, self.rows = job, search, SharedRows(job, planned)
        models = {_searched_model(search, self.rows.setup(each).task.model_names) for each in planned}
        [self.model, *others] = sorted(models)
        if others:
            raise InputError("search.space: trials must train the same model; `study: compare` ranks models")
        setup = self.rows.setup(planned[0])
        with naming("search.measure"):
            self.measure = setup.measure(search.measure or setup.search_measure, self.model)
        self.prepared: dict[str, Prepared] = {}
        self.training_sets: dict[str, tuple[Location, Split]] = {}

    @property
    def sources(self) -> int:
        return len(self.rows.sources)

    def prepare(self, run: Run, variants: Sequence[Variant]) -> None:
        if {each.name: each.job for each in variants} != self._prepared_jobs():
            self.rows = SharedRows(self.job, variants)
            found = self.rows.prepare(run, always_named=False)
            self.prepared = {each.name: own for each, own in zip(variants, found, strict=True)}

    def schedule(self, variants: Sequence[Variant]) -> tuple[Schedule, list[Site]]:
        schedule, sites = _schedule(self._needs(variants), self.search)
        return replace(schedule, finalists=self.search.finalists_of(len(variants))), sites

    def trials(self, run: Run, variants: Sequence[Variant], folder: Location) -> tuple[list[Trial], Schedule]:
        self.prepare(run, variants)
        (schedule, sites), stopping = self.schedule(variants), self.search.early_stopping
        # Where trials differ in length, each is measured after the same shares of its own schedule.
        longest = self._most_epochs(variants)
        rungs = [*(epoch / longest for epoch in (stopping.rungs(longest) if stopping else ())), 1.0]
        trials = []
        for variant, site in zip(variants, sites, strict=True):
            own = self.prepared[variant.name]
            experiment = own.setup.experiment(run, self.model, self._training_set(own), variant.name)
            trials.append(Trial(experiment, variant.values, self.measure, rungs, site, folder / variant.name))
        return trials, schedule

    def release(self) -> None:
        for folder, _ in self.training_sets.values():
            folder.delete()

    def _prepared_jobs(self) -> dict[str, StudyJob]:
        return {each.name: each.job for each in self.rows.variants if each.name in self.prepared}

    def _needs(self, variants: Sequence[Variant]) -> list[TrainingSettings]:
        return [self.rows.setup(each).task.model(self.model).learner.training_settings for each in variants]

    def _most_epochs(self, variants: Sequence[Variant]) -> int:
        """That the space allows, so that later trials have the rungs of earlier ones."""
        epochs = [each.epochs for each in self._needs(variants)]
        for key, axis in self.search.space.items():
            if [each.values[key] for each in variants] == epochs and key.endswith("epochs"):
                return (
                    int(axis.high)
                    if isinstance(axis, Range)
                    else max(round(float(str(each))) for each in axis)
                )
        return max(epochs)

    def _training_set(self, own: Prepared) -> Split:
        """Trials get the training and validation rows, and no others."""
        folder = own.home.stage_folder(ROWS + own.suffix)
        if str(folder) not in self.training_sets:
            self.training_sets[str(folder)] = folder, (rows := own.split.training_set(self.model, folder))
            with naming("search.measure"):
                self.measure.check(rows.theta(Role.VALIDATION))
        return self.training_sets[str(folder)][1]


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
