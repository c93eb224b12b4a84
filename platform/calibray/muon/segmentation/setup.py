"""A design's view of the events: merged into its cells, and read out with noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from calibray.errors import InputError
from calibray.inference.parameters import Parameter
from calibray.muon.conditions import Conditions
from calibray.muon.events import Events
from calibray.muon.jobs.given import check_unread
from calibray.muon.jobs.setup import MuonSetup
from calibray.muon.merging import coarser, merged
from calibray.muon.readout import Readout, stream_of
from calibray.muon.segmentation.designs import Design, fine_enough
from calibray.muon.segmentation.settings import SegmentationJob
from calibray.muon.simulation import Simulation
from calibray.muon.task import MuonTask
from calibray.pipeline.experiment import Experiment
from calibray.pipeline.selections import Split
from calibray.pipeline.setups import StoredTask
from calibray.pipeline.tasks import Model, Watch
from calibray.runs.stages import Run
from calibray.storage.datasets import Batch, Dataset
from calibray.storage.tables import numeric_column

ANGLE = "angle_x_mrad"


@dataclass(frozen=True)
class Recording:
    """Events as they were simulated, and as the design records them."""

    simulated: Events
    recorded: Events


@dataclass(frozen=True)
class DesignTask:
    """The task of the `design`, fed with the events of the `data`, merged and read out.

    Attributes:
        tracker_mrad: that of the design's own tracker, which measures the events' true angles.
    """

    data: MuonTask
    design: MuonTask
    readout: Readout
    seed: int
    tracker_mrad: float | None = None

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
        recorded = self.readout.read(events, self.seed, self.design.detector)
        if self.tracker_mrad is not None:
            if ANGLE not in batch.table.column_names:
                raise InputError(f"{batch.file}: has no {ANGLE}, the true angle, for a design's tracker")
            angle = numeric_column(batch.table, ANGLE)
            measured = stream_of(events, self.seed, 1).normal(angle, self.tracker_mrad)
            recorded = replace(recorded, direction_mrad=measured)
        return Recording(events, recorded)

    def identify(self, observations: Recording) -> NDArray[np.uint64]:
        return self.data.identify(observations.simulated)

    def model(self, name: str) -> Model:
        model = self.design.model(name)
        encoding = model.encoding, self.design.detector, self.readout, self.tracker_mrad
        return Model(partial(_as_recorded, model.encode), model.learner, encoding)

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
        """In the data's cells, with the noise that the design's readout would give them."""
        exact, readout = super().likeness(events), self.task.readout
        noise = readout.noise(self.detector)
        noisy = {"noise_gev": noise, "threshold_gev": readout.threshold_sigmas * noise}
        return exact if readout.ideal else exact.model_copy(update=noisy)

    def read_out(self, events: Events, conditions: Conditions, seed: int) -> Events:
        """The design's own noise grows as that of the conditions does."""
        task = self.task
        if task.readout.ideal:
            return merged(super().read_out(events, conditions, seed), task.design.detector)
        growth = conditions.noise_gev / task.readout.noise(self.detector)
        sigmas = conditions.nominal("threshold_gev") / conditions.noise_gev
        readout = task.readout.model_copy(
            update={"noise_gev": growth * task.readout.noise_gev, "threshold_sigmas": sigmas}
        )
        rest = conditions.model_copy(update={"noise_gev": 0, "threshold_gev": 0})
        return super().read_out(readout.read(events, seed, task.design.detector), rest, seed)

    @property
    def task(self) -> DesignTask:
        data = cast(MuonTask, super().task)
        design = max(self.job.designs or [Design(cells=(1, 1, 1))], key=lambda design: design.channels)
        readout, models = design.readout(self.job.readout), data.models
        if fine_enough(self.detector.cells, self.detector.size_mm[1], readout) != self.detector.cells:
            raise InputError(
                f"a misalignment of {readout.misalignment_mm:g} mm needs events whose cells are at most half "
                f"as wide in x, and these have {self.detector.cell_size_mm[1]:g} mm"
            )
        # In a parallel beam a tracker has nothing to tell.
        tracker = design.tracker_mrad if models.direction.spread_mrad else None
        if models.track is not None and tracker is not None:
            direction = models.direction.model_copy(update={"tracker_mrad": tracker})
            models = models.model_copy(
                update={"track": models.track.model_copy(update={"direction": direction})}
            )
        own = data.model_copy(update={"detector": coarser(self.detector, design.parts), "models": models})
        return DesignTask(data, own, readout, self.job.seed, tracker)
