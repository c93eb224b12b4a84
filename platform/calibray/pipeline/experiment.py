"""One experiment: a model of a task, fitted to one split with one seed. Every study is made of these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, groupby
from typing import Any

import numpy as np
import pyarrow as pa

from calibray.cluster.executor import Site, for_prediction, one_process
from calibray.errors import naming
from calibray.guards.verdicts import KeptVerdict
from calibray.inference.neyman import Neyman
from calibray.inference.parameters import Parameter
from calibray.inference.sharing import Mapper
from calibray.inference.statistics.likelihood import LikelihoodRatio
from calibray.inference.statistics.prior import Prior
from calibray.inference.statistics.protocol import Statistic
from calibray.inference.statistics.waldo import WaldoRoot
from calibray.pipeline.assessment import Assessment, CalibrationPlan, Predicted, model_folder
from calibray.pipeline.inputs import ChosenRows, Inputs, input_column, simulators_of
from calibray.pipeline.safeguards.measured import fitted_envelope, withheld_rows
from calibray.pipeline.safeguards.stored import Safeguards
from calibray.pipeline.saved.folders import (
    PredictorRecord,
    Storable,
    read_neyman,
    read_predictor,
    write_model,
)
from calibray.pipeline.selections import Split
from calibray.pipeline.splits import Role
from calibray.pipeline.statistics import RATIOS, kinds_of
from calibray.pipeline.tasks import Task
from calibray.runs.progress import Advance
from calibray.storage.columns import to_array
from calibray.storage.locations import Location
from calibray.training.history import Epoch
from calibray.training.learners import Fit, Learner
from calibray.training.predictions import Predictor
from calibray.training.settings import TrainingSettings
from calibray.training.weighting import training_weights, weighting_columns

BATCH_ROWS = 1024
# These are predicted sooner than a worker could start.
FEW_ROWS = 1000


@dataclass(frozen=True)
class Experiment:
    """All that a worker needs.

    Attributes:
        problem: as the job names it.
        name: of its folders under `models` and `tensorboard` in the `run_folder`.
        plan: None for a problem that gives no sets.
        simulation: the settings of the problem's simulator, for the model to keep.
        reused: a stored model whose predictor takes the place of a new one.
        is_repeat: as for a `Fit`.
    """

    problem: str
    task: Task
    model: str
    split: Split
    seed: int
    name: str
    run_folder: Location
    plan: CalibrationPlan | None = None
    reused: Location | None = None
    is_repeat: bool = False
    simulation: dict[str, Any] | None = None

    @property
    def learner(self) -> Learner:
        return self.task.model(self.model).learner

    @property
    def needs(self) -> TrainingSettings:
        """The device and the workers that the executor is to find for it."""
        settings = self.learner.training_settings
        return for_prediction(settings) if self.reused else settings

    @property
    def curves(self) -> Location:
        return self.run_folder / "tensorboard" / self.name

    def fit(
        self, site: Site, folder: Location, spares_validation: bool = False
    ) -> tuple[Predictor, list[Epoch]]:
        """Fit to T, going on from any checkpoint in the folder."""
        if self.reused:
            return read_predictor(self.task, self.model, self.reused), []
        rows, model = (
            self.split.training_set(self.model, folder / "rows").datasets,
            self.task.model(self.model),
        )
        fit = Fit(
            train=rows[Role.TRAIN],
            validation=rows[Role.VALIDATION],
            column=input_column(self.model),
            scales=model.scales,
            seed=self.seed,
            spares_validation=spares_validation,
            folder=folder,
            curves=self.curves,
            is_repeat=self.is_repeat,
        )
        with naming(f"model {self.model}"):
            found = model.learner.learn(fit, site.map, site.train)
        (folder / "rows").delete()
        return found

    def predict(
        self, predictor: Predictor, site: Site, *roles: Role, advance: Advance = lambda done, total: None
    ) -> dict[Role, pa.Table]:
        """For each role, a table of the `Predictions` and of the columns that the split carries."""
        chunks = {role: self.split.chunks(role) for role in roles}
        rows = {role: sum(int(mask.sum()) for _, mask in chunks[role]) for role in roles}
        total, done, found = sum(rows.values()), 0, dict[Role, pa.Table]()
        site = one_process() if total <= FEW_ROWS else site
        for carried, group in groupby(roles, self.split.carried):
            work, alike, tables = (
                partial(_predict, predictor, input_column(self.model), carried),
                [*group],
                [],
            )
            for table in site.predict(work, [each for role in alike for each in chunks[role]]):
                tables.append(table)
                advance(done := done + len(table), total)
            whole, ends = pa.concat_tables(tables), accumulate(rows[role] for role in alike)
            found |= {role: whole[end - rows[role] : end] for role, end in zip(alike, ends, strict=True)}
        return found

    def predicted(self, predictor: Predictor | None, tables: Mapping[Role, pa.Table]) -> Predicted:
        parameters = (self.plan and self.plan.parameters) or self.task.parameters
        posterior = predictor.posterior if predictor else None
        kinds = kinds_of(self.plan.statistics, posterior is not None) if self.plan else []
        statistics = {kind: self._statistic(kind, posterior, parameters) for kind in kinds}
        return Predicted(tables, parameters, statistics, self.plan, self.task.nuisance)

    def _statistic(self, kind: str, posterior: Any, parameters: Sequence[Parameter]) -> Statistic:
        if kind in RATIOS:
            assert isinstance(self.split, Inputs)
            data = self.split.datasets[Role.TRAIN]
            rows = data.read(["theta", *weighting_columns(data.schema)])
            prior = Prior.of_draws(to_array(rows["theta"]), parameters, training_weights(rows))
            return LikelihoodRatio(posterior=posterior, prior=prior, kind=RATIOS[kind])
        assert self.task.watch is not None
        return {"waldo": WaldoRoot(), "posterior": posterior, **self.task.watch.statistics}[kind]

    def calibration(self, kind: str) -> Neyman:
        """As it is stored."""
        return read_neyman(self.task, self.folder(kind))

    def folder(self, kind: str = "waldo") -> Location:
        return self.run_folder / "models" / model_folder(self.name, kind)

    def save(
        self, predictor: Predictor | None, kind: str = "waldo", calibration: Storable | None = None
    ) -> None:
        """Store the model, with its calibration under one statistic if it gives sets."""
        record = PredictorRecord(
            problem=self.problem,
            model=self.model,
            description=self.task.description(self.model),
            calibrated_on=simulators_of(self.split.origins, Role.CALIBRATION),
            simulation=self.simulation,
        )
        safeguards = None
        if isinstance(calibration, Neyman):
            envelope = fitted_envelope(self.task, self.split, calibration.space)
            safeguards = Safeguards.of(self.task, self.model, predictor, envelope, calibration)
        write_model(self.folder(kind), calibration, record, predictor, safeguards)

    def assess(self, predicted: Predicted, kind: str, mapper: Mapper) -> Assessment:
        """The stored model is read back, so the sets that are judged are those that users will get.

        It keeps its verdict.
        """
        folder = self.folder(kind)
        envelope = Safeguards.read(folder, self.task).envelope
        withheld = withheld_rows(envelope, self.split, predicted.level) if envelope else None
        assessment = predicted.assess(self.calibration(kind), mapper, withheld)
        KeptVerdict.keep(assessment.diagnosis, folder)
        return assessment


def _predict(
    predictor: Predictor, column: str, carried: list[str], device: str, rows: ChosenRows
) -> pa.Table:
    (chunk, mask), predictor, tables = rows, predictor.on(device), []
    for batch in chunk.batches(BATCH_ROWS, [column, *carried]):
        own, mask = np.split(mask, [len(batch.table)])
        if len(part := batch.table.filter(own)):
            table = predictor.predict(part[column].combine_chunks()).to_table()
            for name in carried:
                table = table.append_column(name, part[name])
            tables.append(table)
    return pa.concat_tables(tables)
