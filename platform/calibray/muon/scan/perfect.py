"""What perfect cells would give: a small network on each muon's true losses, its true path, and both."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from calibray.muon.fast.truth import LOSSES, PATH, true_summaries
from calibray.muon.scan.learning import Judge, stored_rows, train
from calibray.muon.scan.shared import Scores
from calibray.muon.simulation import Simulation
from calibray.muon.task import density_knots
from calibray.runs.progress import Advance
from calibray.runs.stages import Run
from calibray.storage.columns import to_column
from calibray.storage.locations import Location
from calibray.training.networks.heads import DensityHead
from calibray.training.networks.learner import NetworkLearner
from calibray.training.networks.network import Network
from calibray.training.settings import TrainingSettings

VIEWS = {"losses": LOSSES, "path": PATH, "both": slice(None)}
WIDTH = 96
TRAINING = TrainingSettings(epochs=8, batch_size=256, learning_rate=0.005, weight_decay=0.1, device="cpu")


class TruthNetwork(Network):
    centre: Tensor
    scale: Tensor

    def __init__(self, view: slice, bounds: tuple[float, float]) -> None:
        super().__init__(head := DensityHead(density_knots(*bounds)))
        self.view, inputs = view, len(range(PATH.stop)[view])
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("scale", torch.ones(inputs))
        self.body = nn.Sequential(
            nn.Linear(inputs, WIDTH),
            nn.SiLU(),
            nn.Linear(WIDTH, WIDTH),
            nn.SiLU(),
            nn.Linear(WIDTH, head.width),
        )

    def adapt(self, batches: Iterator[pa.Table]) -> None:
        rows = self.collate(next(batches)["inputs"].combine_chunks())[0][:, self.view]
        self.centre.copy_(rows.mean(0))
        self.scale.copy_(rows.std(0) + 0.1)

    def outputs(self, *tensors: Tensor) -> Tensor:
        return self.body((tensors[0][:, self.view] - self.centre) / self.scale)


def learner_of(view: str, bounds: tuple[float, float]) -> NetworkLearner:
    return NetworkLearner(partial(TruthNetwork, VIEWS[view], bounds), TRAINING)


def true_rows(simulation: Simulation, indices: range) -> tuple[NDArray, NDArray]:
    muons = list(map(simulation.beam.muon, indices))
    return np.array([muon.energy for muon in muons]), true_summaries(muons, simulation.detector)


def perfect_cells(
    run: Run, simulation: Simulation, scored_events: int, judge: Judge
) -> dict[str, list[float]]:
    """By view, the job's measure in each range, on the muons that follow those that trained."""
    learners = {f"perfect-{view}": learner_of(view, judge.scoring.ranges[0]) for view in VIEWS}
    rows = stored_rows(run, "perfect-inputs", partial(true_rows, simulation), simulation.events)
    train(run, "perfect", learners, rows, judge.plan.seed)

    def score(_: Location, advance: Advance) -> Scores:
        energy, inputs = true_rows(simulation, range(simulation.events, simulation.events + scored_events))
        predictors = [learner.read(run.stage_folder(stage)) for stage, learner in learners.items()]
        return Scores(values=[judge(each, [each.predict(to_column(inputs))], energy) for each in predictors])

    return dict(zip(VIEWS, run.stage("perfect-scores", Scores, score).values, strict=True))
