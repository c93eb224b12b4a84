"""A design's view of the events: merged into its cells, and read out with noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from calibray.inference.parameters import Parameter
from calibray.muon.events import Events
from calibray.muon.jobs.given import check_unread
from calibray.muon.jobs.setup import MuonSetup
from calibray.muon.readout import Readout, coarser, merged
from calibray.muon.segmentation.settings import SegmentationJob
from calibray.muon.simulation import Simulation
from calibray.muon.task import MuonTask
from calibray.pipeline.experiment import Experiment
from calibray.pipeline.selections import Split
from calibray.pipeline.setups import StoredTask
from calibray.pipeline.tasks import Model, Watch
from calibray.runs.stages import Run
from calibray.storage.datasets import Batch, Dataset


@dataclass(frozen=True)
class Recording:
    """Events as they were simulated, and as the design records them."""

    simulated: Events
    recorded: Events


@dataclass(frozen=True)
class DesignTask:
    """The task of the `design`, fed with the events of the `data`, merged and read out."""

    data: MuonTask
    design: MuonTask
    readout: Readout
    seed: int

    @property
    def parameters(self) -> Sequence[Parameter]:
        return self.design.parameters

    @property
    def nuisance(self) -> Sequence[Parameter]:
        return self.design.nuisance

    @property
    def model_names(self) -> Sequence[str]:
        return self.design.model_names

    @property
    def watch(self) -> Watch:
        watch = self.design.watch
        return replace(watch, measure=partial(_as_recorded, watch.measure))

    def observe(self, batch: Batch) -> Recording:
        events = self.data.observe(batch)
        return Recording(events, self.readout.read(merged(events, self.design.detector.cells), self.seed))

    def identify(self, observations: Recording) -> NDArray[np.uint64]:
        return self.data.identify(observations.simulated)

    def model(self, name: str) -> Model:
        model = self.design.model(name)
        return Model(
            partial(_as_recorded, model.encode), model.learner, (model.encoding, self.design.detector.cells)
        )

    def description(self, name: str) -> dict[str, Any]:
        """That of the design alone: its saved model reads events that such a detector has recorded."""
        return self.design.description(name)


def _as_recorded(function: Callable[[Events], Any], observations: Recording) -> Any:
    return function(observations.recorded)


class SegmentationSetup(MuonSetup):
    """Each variant of the study has one design. A search has them all, and ranks on the finest."""

    job: SegmentationJob

    def __init__(self, job: SegmentationJob, stored_task: StoredTask) -> None:
        super().__init__(job, stored_task)
        for path in [] if job.readout.ideal else job.data_paths:
            check_unread(Dataset.open(path), job.readout)

    def experiment(self, run: Run, model: str, split: Split, name: str | None = None) -> Experiment:
        """The job's simulator does not give events as a design records them, so no model keeps it."""
        return replace(super().experiment(run, model, split, name), simulation=None)

    def likeness(self, events: int) -> Simulation:
        exact, readout = super().likeness(events), self.job.readout
        noise = readout.noise(exact.detector)
        noisy = {"noise_gev": noise, "threshold_gev": readout.threshold_sigmas * noise}
        return exact if readout.ideal else exact.model_copy(update=noisy)

    @property
    def task(self) -> DesignTask:
        job, cells = self.job, max(self.job.designs, key=lambda design: design.channels).cells
        data = cast(MuonTask, super().task)
        return DesignTask(
            data, data.model_copy(update={"detector": coarser(self.detector, cells)}), job.readout, job.seed
        )
