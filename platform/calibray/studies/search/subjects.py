"""What a search needs of each kind of job: its training data, its model, and a way to hand it the winner."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

from calibray.cicy.hodge import HODGE_NAMES
from calibray.errors import InputError
from calibray.runs.stages import Run
from calibray.storage.locations import Location
from calibray.studies.hodge.settings import HodgeJob
from calibray.studies.inputs import Inputs
from calibray.studies.job_settings import CalibratingJob, MuonJob, OwnJob, SearchableJob
from calibray.studies.kinds import study_for
from calibray.studies.own_problem import Module, import_problem
from calibray.studies.predictors import TrainNetwork, train
from calibray.studies.search.settings import MeasureName, Search
from calibray.studies.sources import Sources
from calibray.studies.splits import Role
from calibray.training.problems import Problem
from calibray.training.settings import TrainingSettings

if TYPE_CHECKING:
    from calibray.studies.hodge.study import HodgeStudy
    from calibray.studies.muon_job import MuonStudy
    from calibray.studies.own_job import OwnStudy
    from calibray.studies.segmentation.study import SegmentationStudy


@dataclass(frozen=True)
class Subject:
    """Prepared data, and how the jobs that share it learn from it.

    Attributes:
        inputs: training and validation rows, and no others.
        problem: of each of those jobs.
        adopt: runs a job's training stage with this in place of the training, so that the job skips it.
    """

    inputs: Inputs
    seed: int
    problem: Callable[[Any], Problem]
    adopt: Callable[[Any, TrainNetwork], object]


def searched_model(job: SearchableJob, search: Search) -> str:
    """The model that trials train. This makes the job's own checks of its data too."""
    study = study_for(job)
    names: Sequence[str] = study.names if isinstance(job, OwnJob) else dict(job)["models"].names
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


def measure_name(job: SearchableJob, search: Search) -> MeasureName:
    """What ranks the trials. A job on whose validation rows nothing can be ranked fairly is refused."""
    if isinstance(job, HodgeJob):
        if len(job.points) * job.splits > 1:
            raise InputError(
                "search: takes one split of one share or bound, since one split's validation rows are "
                "another's test rows; run its best.yaml with more"
            )
        measures = ["accuracy", *HODGE_NAMES[job.dimension]]
    elif isinstance(job, CalibratingJob) and job.reuse:
        raise InputError("search: a job with `reuse` trains nothing, so there is nothing to search")
    else:
        # A user's prior may leave part of the bounds without validation rows to calibrate on.
        measures = ["rmse", "length"] if isinstance(job, OwnJob) else ["length", "rmse"]
    if search.measure not in (None, *measures):
        raise InputError(
            f"search.measure: this job can be ranked by {', '.join(measures)}, not {search.measure}"
        )
    return search.measure or cast(MeasureName, measures[0])


def training_of(job: SearchableJob, model: str) -> TrainingSettings | None:
    """How the job trains this model, if it is a network."""
    if isinstance(job, OwnJob):
        return job.training if isinstance(import_problem(job.problem).models[model], Module) else None
    return getattr(getattr(dict(job)["models"], model), "training", None)


def subject_of(run: Run, job: SearchableJob, model: str, scratch: Location) -> Subject:
    """Run the stages that prepare this job's data. What only the trials need goes in `scratch`."""
    study = study_for(job)
    if isinstance(job, HodgeJob):
        return _cicy(run, study, model, scratch)
    if isinstance(job, OwnJob):
        return _own(run, study, model)
    if isinstance(job, MuonJob):
        return _muons(run, study, model)
    return _segmentation(run, study)


def _cicy(run: Run, study: HodgeStudy, model: str, scratch: Location) -> Subject:
    catalogue = study.catalogue(run)
    [lesson] = study.lessons(catalogue, model)

    def problem(job: HodgeJob) -> Problem:
        return study.problem.model_copy(update={"models": job.models})

    def adopt(job: HodgeJob, train_network: TrainNetwork) -> None:
        winner: HodgeStudy = study_for(job)
        winner.train_alone(run, winner.lessons(catalogue, model)[0], train_network)

    return Subject(lesson.write_rows(scratch), lesson.seed, problem, adopt)


def _own(run: Run, study: OwnStudy, model: str) -> Subject:
    own = study.problem_in(run)

    def problem(job: OwnJob) -> Problem:
        return replace(own, settings=own.settings.model_copy(update={"training": job.training}))

    return _calibrating(run, study.sources, model, problem)


def _muons(run: Run, study: MuonStudy, model: str) -> Subject:
    def problem(job: MuonJob) -> Problem:
        return study.problem.model_copy(update={"models": job.models})

    return _calibrating(run, study.sources, model, problem)


def _calibrating(run: Run, sources: Sources, model: str, problem: Callable[[Any], Problem]) -> Subject:
    inputs = _only_t(sources.prepare(run, problem(sources.job)))

    def adopt(job: CalibratingJob, train_network: TrainNetwork) -> None:
        train(run, model, problem(job).model(model), inputs, job.seed, train_network)

    return Subject(inputs, sources.job.seed, problem, adopt)


def _segmentation(run: Run, study: SegmentationStudy) -> Subject:
    """Trials learn on the design with the most channels. Every design is then trained anew."""
    name = max(study.job.designs, key=lambda design: design.channels).name
    finest = study.problems[name]
    return Subject(
        _only_t(study.sources.prepare(run, finest, f"-{name}")),
        study.job.seed,
        lambda job: finest.design.model_copy(update={"models": job.models}),
        lambda job, train_network: None,
    )


def _only_t(inputs: Inputs) -> Inputs:
    return Inputs({role: inputs.datasets[role] for role in (Role.TRAIN, Role.VALIDATION)}, {})
