"""What a search needs of each kind of job: its training data, its model, and a way to hand it the winner."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from calibray.errors import InputError
from calibray.runs.stages import Run
from calibray.storage.locations import Location
from calibray.studies.inputs import Inputs
from calibray.studies.job_settings import MuonJob, OwnJob, SearchableJob
from calibray.studies.kinds import study_for
from calibray.studies.predictors import TrainNetwork, train
from calibray.studies.search.settings import MeasureName, Search
from calibray.studies.splits import Role
from calibray.training.problems import Problem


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


def model_and_measure(job: Any, search: Search) -> tuple[str, MeasureName]:
    """Which model is searched, and what ranks it. This makes the job's own checks too."""
    study, is_own = study_for(job), isinstance(job, OwnJob)
    if job.problem == "cicy":
        if len(job.points) * job.splits > 1:
            raise InputError(
                "search: takes one split of one share or bound, since one split's validation rows are "
                "another's test rows; run its best.yaml with more"
            )
        measures = ["accuracy", *(parameter.name for parameter in study.problem.parameters)]
    elif job.reuse:
        raise InputError("search: a job with `reuse` trains nothing, so there is nothing to search")
    else:
        # A user's prior may leave part of the bounds without validation rows to calibrate on.
        measures = ["rmse", "length"] if is_own else ["length", "rmse"]
    if search.measure not in (None, *measures):
        raise InputError(
            f"search.measure: this job can be ranked by {', '.join(measures)}, not {search.measure}"
        )
    return _model(study.names if is_own else job.models.names, search), search.measure or measures[0]  # type: ignore[return-value]


def subject_of(run: Run, job: SearchableJob, model: str, scratch: Location) -> Subject:
    """Run the stages that prepare this job's data. What only the trials need goes in `scratch`."""
    study = study_for(job)
    if job.problem == "cicy":
        return _cicy(run, study, model, scratch)
    if isinstance(job, OwnJob):
        own = study.problem_in(run)
        return _calibrating(
            run,
            study,
            model,
            lambda job: replace(own, settings=own.settings.model_copy(update={"training": job.training})),
        )
    if isinstance(job, MuonJob):
        muons = study.problem
        return _calibrating(run, study, model, lambda job: muons.model_copy(update={"models": job.models}))
    return _segmentation(run, study)


def _model(names: Sequence[str], search: Search) -> str:
    touched = {key.split(".")[1] for key in search.space if key.startswith("models.")}
    if search.model is None and len(only := touched or set(names)) == 1:
        [model] = only
    elif (model := search.model or "") == "":
        raise InputError(f"search.model: say which of {', '.join(names)} to rank")
    if model not in names:
        raise InputError(f"search: the job has no model {model}; it has {', '.join(names)}")
    for other in sorted(touched - {model}):
        raise InputError(
            f"search.space: trials train only {model}, so settings of {other} would change nothing"
        )
    return model


def _cicy(run: Run, study: Any, model: str, scratch: Location) -> Subject:
    catalogue = study.catalogue(run)
    [lesson] = study.lessons(catalogue, model)

    def adopt(job: Any, train_network: TrainNetwork) -> None:
        winner = study_for(job)
        winner.train_alone(run, winner.lessons(catalogue, model)[0], train_network)

    return Subject(
        lesson.write_rows(scratch),
        lesson.seed,
        lambda job: study.problem.model_copy(update={"models": job.models}),
        adopt,
    )


def _calibrating(run: Run, study: Any, model: str, problem: Callable[[Any], Problem]) -> Subject:
    seed = study.sources.job.seed
    inputs = _only_t(study.sources.prepare(run, problem(study.sources.job)))

    def adopt(job: Any, train_network: TrainNetwork) -> None:
        train(run, model, problem(job).model(model), inputs, seed, train_network)

    return Subject(inputs, seed, problem, adopt)


def _segmentation(run: Run, study: Any) -> Subject:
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
