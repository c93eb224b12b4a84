"""One track network for every design. It reads each layer's geometry, and trains on a mixture of designs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from calibray.cluster.executor import Site
from calibray.muon.detector import Detector
from calibray.muon.events import Events
from calibray.muon.files import read_events
from calibray.muon.networks.frame import track_frame
from calibray.muon.readout import Readout
from calibray.muon.scan.learning import Judge
from calibray.muon.segmentation.designs import Design
from calibray.muon.simulation import Simulation
from calibray.muon.task import MuonTask
from calibray.storage.columns import to_column
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location
from calibray.training.learners import Learner
from calibray.training.predictions import Predictions

# Each training event is read by this many designs, in groups of this many events.
READINGS, GROUP_EVENTS = 2, 50
SCORED_AT_ONCE = 500


class Scores(BaseModel):
    """By design, the job's measure in each range."""

    values: list[list[float]]


@dataclass(frozen=True)
class SharedNetwork:
    """The designs are whole numbers of the cells of the `task`'s detector."""

    task: MuonTask
    readout: Readout
    seed: int

    @property
    def learner(self) -> Learner:
        finest = self._detector(Design(cells=self.task.detector.cells))
        return self.task.model_copy(update={"detector": finest}).model("track").learner

    def rows(
        self, simulation: Simulation, designs: Sequence[Design], indices: range
    ) -> tuple[NDArray, NDArray]:
        """Every frame is filled up to the most layers."""
        rng, energies, frames = np.random.default_rng([self.seed, indices.start]), [], []
        assert self.task.models.track is not None
        for events in simulation.batches(indices, GROUP_EVENTS):
            taught = events if self.task.models.track.learn_from_truth else replace(events, x=None)
            for index in rng.integers(len(designs), size=READINGS):
                frame = self._frame(taught, self._detector(designs[index]))
                frames.append(
                    np.pad(frame, [(0, 0), (0, self.task.detector.cells[0] - frame.shape[1]), (0, 0)])
                )
                energies.append(np.asarray(events.energy))
        order = rng.permutation(READINGS * len(indices))
        return np.concatenate(energies)[order], np.concatenate(frames)[order]

    def scores(
        self,
        weights: Location,
        data: Dataset,
        judge: Judge,
        designs: Sequence[Design],
        site: Site,
        _: Location,
    ) -> Scores:
        """The events are read once for all these designs."""
        predictor, energies = self.learner.read(weights).on(site.device), []
        predictions = {self._detector(design): list[Predictions]() for design in designs}
        for events in read_events(data, SCORED_AT_ONCE):
            energies.append(np.asarray(events.energy))
            for detector, own in predictions.items():
                own.append(predictor.predict(to_column(self._frame(events, detector))))
        energy = np.concatenate(energies)
        return Scores(values=[judge(predictor, predictions[self._detector(it)], energy) for it in designs])

    def _frame(self, events: Events, detector: Detector) -> NDArray[np.float16]:
        assert self.task.models.track is not None
        return track_frame(self.readout.read(events, self.seed, detector), self.task.models.track.direction)

    def _detector(self, design: Design) -> Detector:
        """All designs measure their cells on one grid, the equal ones too."""
        block = self.task.detector
        return block.model_copy(update={"cells": (design.layers, *block.cells[1:]), "sections": design.parts})
