"""Algorithm 1 of Masserano et al. (2022), as stages: train on T, calibrate on T′, diagnose on T″."""

from typing import cast

from calibray.cluster.pool import ActorPool
from calibray.errors import InputError
from calibray.pipeline.jobs import CalibratingJob
from calibray.pipeline.own.jobs import OwnJob
from calibray.pipeline.own.setup import OwnSetup
from calibray.pipeline.problems import find_problem
from calibray.pipeline.setups import CalibratingSetup
from calibray.reports.page import Report
from calibray.runs.stages import Run
from calibray.studies.findings import Findings
from calibray.studies.single.fitted import Fitted
from calibray.studies.single.outcomes import Outcome, ToyRecord
from calibray.studies.single.report import job_report
from calibray.studies.single.rounds import Rounds
from calibray.studies.single.sets_report import sets_section
from calibray.studies.single.toys import add_toys, toys_sections


class SingleStudy:
    def __init__(self, job: CalibratingJob) -> None:
        self.job, self.setup = job, cast(CalibratingSetup, find_problem(job.problem).setup(job))
        self.toys = job.toys if isinstance(job, OwnJob) and job.toys.count else None
        folders = self.setup.folders() if self.toys or job.statistics else []
        for name in (name for name in (self.toys.models if self.toys else ()) if name not in folders):
            raise InputError(f"toys.models: {name} is not one of {', '.join(folders)}")

    def run(self, run: Run) -> Findings:
        setup, names = self.setup, self.setup.task.model_names
        for name in names:
            if not run.is_done(setup.training_stage(name)):
                setup.provide(name)
        inputs, rounds = setup.prepare(run), Rounds(setup, run)
        experiments = [setup.experiment(run, name, inputs) for name in names]
        fitted = [Fitted.of(run, each, rounds.awaits(each.name)) for each in experiments]
        with ActorPool() as pool:
            fitted, planned = rounds.add(fitted, pool)
            models = {name: each.judge(run, pool) for name, each in zip(names, fitted, strict=True)}
            toys: dict[str, ToyRecord] = {}
            for name, each in zip(names, fitted, strict=True) if self.toys else ():
                toys |= add_toys(run, cast(OwnSetup, setup), each, models[name], pool)
        origins = fitted[0].experiment.split.origins
        outcome = Outcome(self.job, setup.task.parameters, origins, models, planned, run.folder, toys)
        saved = {name: read for each in fitted for name, read in each.readers().items()}
        return Findings(
            outcome.metrics(), outcome.table(), self.report(run, outcome), outcome.figures(), saved
        )

    def report(self, run: Run, outcome: Outcome) -> Report:
        return job_report(
            f"Confidence sets for {self.job.problem}",
            outcome,
            [sets_section(outcome), *toys_sections(outcome.toys)],
        )
