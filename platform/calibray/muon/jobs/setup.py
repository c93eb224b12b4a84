"""The events of a job on muons: simulated for it, or given."""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from calibray.errors import InputError
from calibray.inference.nuisance.space import JointSpace
from calibray.muon.columns import DIRECTION
from calibray.muon.conditions import Conditions
from calibray.muon.events import Events
from calibray.muon.files import detector_of, rounded
from calibray.muon.jobs.campaign import simulate, transient
from calibray.muon.jobs.forward import MuonForwardModel
from calibray.muon.jobs.given import check_calibrates, conditions_of
from calibray.muon.jobs.settings import MuonJob
from calibray.muon.networks.direction import Direction
from calibray.muon.readout import recorded
from calibray.muon.simulation import ENERGIES_GEV, Simulation
from calibray.muon.task import MuonTask
from calibray.pipeline.rounds.design import Design
from calibray.pipeline.saved.folders import PredictorRecord
from calibray.pipeline.setups import CalibratingSetup, StoredTask
from calibray.pipeline.sources import Source, stream_seed
from calibray.pipeline.tasks import Task, Watch
from calibray.pipeline.transient import TransientRows
from calibray.storage.commits import is_committed
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location

# For a tracker's column about which nothing is stated: a good tracker, and a beam that says next to nothing.
TRACKER_MRAD, WIDE_BEAM_MRAD = 0.1, 10.0


class MuonSetup(CalibratingSetup[MuonJob]):
    """All of a job's sources are from one `detector`.

    Attributes:
        direction: what is known of the angles in T.
        conditions: those of T′.
    """

    def __init__(self, job: MuonJob, stored_task: StoredTask) -> None:
        given = job.data_paths
        self.detector = detector_of(Dataset.open(*given)) if given else job.simulation.detector
        self.job, design = job, None
        self.direction, self.conditions = Direction.under(job.simulation), job.simulation.conditions
        if given:
            held_out = Dataset.open(*(job.calibration.path or job.data.path))
            check_calibrates(held_out, job.simulation)
            self.conditions = conditions_of(held_out, self.conditions)
        if job.data.path:
            source = Source.at(job.data.path)
            self.direction = _direction_in(Dataset.open(*job.data.path), job.simulation)
        else:
            if self.detector != job.simulation.detector and not job.reuse:
                raise InputError(
                    f"{given[0]}: is from another detector ({self.detector}) than the job's "
                    f"simulation.detector ({job.simulation.detector})"
                )
            job.simulation.check()
            space, label = JointSpace.of([*self.task.parameters, *self.task.nuisance]), "simulation.events"
            seed = stream_seed(job.seed, f"job {job.simulation.seed}")
            simulation = job.simulation.model_copy(update={"seed": seed})
            forward = MuonForwardModel(job.simulation, job.keeps_events)
            design = Design.of(job, space, forward, simulation.events, label)
            if job.calibration.cheap_rows is None and not self._is_cheap:
                design = replace(design, budget=replace(design.budget, cheap=0))
            source = _simulated(label, simulation.model_copy(update={"events": design.budget.source}), job)
        if job.reused_run and is_committed(folder := Location.of(job.reused_run) / "models" / "track"):
            # A trained network keeps its prior, whatever the events on which it is calibrated now.
            stored = stored_task(PredictorRecord.read(folder), folder)
            self.direction = cast(MuonTask, stored).models.direction
        calibration = Source.at(job.calibration.path) if job.calibration.path else None
        super().__init__(job, source, calibration, stored_task, design)

    @property
    def _is_cheap(self) -> bool:
        """Whether the job's simulator is a quick likeness of its data."""
        own = self.job.simulation
        return (own.engine, own.detector, own.conditions) == ("fast", self.detector, self.conditions)

    @property
    def task(self) -> Task:
        job, track = self.job, self.job.models.track
        if track is not None and track.direction is None and self.direction != Direction():
            track = track.model_copy(update={"direction": self.direction})
        models, conditions = job.models.model_copy(update={"track": track}), job.simulation.conditions
        return MuonTask(detector=self.detector, bounds=job.bounds, models=models, conditions=conditions)

    def likeness(self, events: int) -> Simulation:
        """New events from the fast simulator, as like those of T′ as the job knows how to make them."""
        job, task = self.job, cast(MuonTask, cast(Watch, self.task.watch).reader)
        own = {
            "tracker_mrad": task.models.direction.tracker_mrad,
            "events": events,
            "seed": stream_seed(job.seed, "shifts"),
            "energy_gev": np.clip(job.bounds if job.data_paths else job.simulation.energy_gev, *ENERGIES_GEV),
            "beam_half_width_mm": min(job.simulation.beam_half_width_mm, min(task.detector.size_mm[1:]) / 2),
            "detector": self.detector,
        }
        return Simulation.model_validate(self.conditions.stated | own)

    def read_out(self, events: Events, conditions: Conditions, seed: int) -> Events:
        """Exact events of the `likeness` as the job's models would get them under these conditions."""
        rng = np.random.default_rng(seed)
        hits = [recorded(events[row], events.detector, conditions, rng) for row in range(len(events))]
        read = Events.from_deposits(hits, events.detector)
        return replace(read, deposit=rounded(read.deposit), **events.truth)


def _simulated(label: str, own: Simulation, job: MuonJob) -> Source:
    def unstored(folder: Location) -> TransientRows | None:
        return None if job.keeps_events else transient(own, folder)

    return Source.simulated(label, own.events, "simulate", "data", partial(simulate, own), transient=unstored)


def _direction_in(data: Dataset, stated: Conditions) -> Direction:
    direction = Direction.under(conditions_of(data, stated))
    if DIRECTION not in data.schema.names or direction.tracker_mrad is not None:
        return direction
    return direction.model_copy(
        update={"spread_mrad": direction.spread_mrad or WIDE_BEAM_MRAD, "tracker_mrad": TRACKER_MRAD}
    )
