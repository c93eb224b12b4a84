"""A simulation campaign: its settings, and its shards, which any worker can make in any order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from itertools import starmap
from typing import Annotated, Any, Literal, Protocol, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import Field, model_validator

from calibray.muon.beam import Beam, Muon, Spectrum
from calibray.muon.columns import DIRECTION
from calibray.muon.conditions import Conditions
from calibray.muon.detector import Detector
from calibray.muon.events import Deposits, Events
from calibray.muon.files import ROWS_PER_GROUP, rounded, write_tables
from calibray.muon.readout import recorded
from calibray.storage.locations import Location

ENERGIES_GEV = 10, 50_000
Energy = Annotated[float, Field(ge=ENERGIES_GEV[0], le=ENERGIES_GEV[1])]

# Long enough to repay a shard's start-up, and short enough to lose little to an interruption.
SHARD_EVENTS = {"fast": 1000, "geant4": 100}


class Engine(Protocol):
    """What the module `engine` of each simulator provides."""

    NAME: str

    def check(self, detector: Detector) -> None: ...

    def simulate(self, muons: Sequence[Muon], detector: Detector) -> Iterator[Deposits]: ...


class Simulation(Conditions):
    """Which muons to shoot into which detector, under which conditions and with which simulator.

    An event depends on the engine, the beam's settings, the conditions, the seed and its index: not
    on the number of events, shards or workers.

    Attributes:
        spectrum: uniform in energy, or in its logarithm.
        energy_gev: the lowest and the highest energy.
        beam_half_width_mm: muons enter within this distance of the axis, in x and in y.
        shard_events: events in a file; by default 1,000 for the fast simulator and 100 for Geant4.
        paired_spread_mrad: these are the muons of a beam with this spread of angles, turned to their own.
    """

    engine: Literal["fast", "geant4"] = "fast"
    events: int = Field(ge=1, le=100_000_000)
    seed: int = Field(default=0, ge=0)
    spectrum: Spectrum = "uniform"
    energy_gev: tuple[Energy, Energy] = (50.0, 8000.0)
    beam_half_width_mm: float = Field(default=20.0, ge=0)
    detector: Detector = Detector()
    shard_events: int | None = Field(default=None, ge=1, le=100_000)
    paired_spread_mrad: float | None = Field(default=None, ge=0, le=10, exclude_if=lambda it: it is None)

    @model_validator(mode="after")
    def _is_possible(self) -> Simulation:
        if self.energy_gev[0] > self.energy_gev[1]:
            raise ValueError("energy_gev: the lowest energy is above the highest")
        if 2 * self.beam_half_width_mm > min(self.detector.size_mm[1:]):
            raise ValueError("beam_half_width_mm: the beam is wider than the detector")
        if self.detector.sections:
            raise ValueError("detector.sections: are for the designs of a segmentation study")
        return self

    @property
    def simulator(self) -> str:
        """The simulator's name, as files and reports give it."""
        return self._engine.NAME

    @property
    def conditions(self) -> Conditions:
        return Conditions.model_validate(self.stated)

    @property
    def beam(self) -> Beam:
        source = self.engine, self.seed, self.spectrum, self.energy_gev, self.beam_half_width_mm
        return Beam(*source, self.conditions, self.paired_spread_mrad)

    @property
    def recipe(self) -> dict[str, Any]:
        """All that its data set depends on. Conditions that are ideal go without saying."""
        own = self.model_dump(mode="json", exclude=set(Conditions.model_fields))
        return own | self.stated | {"simulator": self.simulator}

    def check(self) -> None:
        """Refuse, before any work, an engine that is not installed or cannot simulate this detector."""
        self._engine.check(self.detector)

    def shards(self) -> range:
        return range(-(-self.events // self._shard_events))

    def shard_file(self, shard: int, folder: Location) -> Location:
        return folder / f"part-{shard:0{max(5, len(str(len(self.shards()))))}d}.parquet"

    def indices(self, shard: int) -> range:
        return range(self.events)[shard * self._shard_events :][: self._shard_events]

    def write_shard(self, shard: int, folder: Location, points: NDArray[np.float64] | None = None) -> int:
        """Write one shard, whole or not at all, unless it is there. Returns its number of events."""
        indices, file = self.indices(shard), self.shard_file(shard, folder)
        if not file.is_file():
            write_tables(self.tables(shard, points, ROWS_PER_GROUP), file)
        return len(indices)

    def tables(self, shard: int, points: NDArray[np.float64] | None, rows: int) -> Iterator[pa.Table]:
        """A shard as its file holds it, `rows` events at a time."""
        return starmap(self._table, self._batches(self.indices(shard), rows, points))

    def batches(self, indices: range | None = None, rows: int = ROWS_PER_GROUP) -> Iterator[Events]:
        """Simulate the events with these indices (by default all), in this process."""
        for events, _ in self._batches(range(self.events) if indices is None else indices, rows):
            yield events

    def _batches(
        self, indices: range, rows: int, points: NDArray[np.float64] | None = None
    ) -> Iterator[tuple[Events, list[Muon]]]:
        beam = self.beam
        muons = list(map(beam.muon, indices) if points is None else map(beam.muon, indices, points))
        deposits = self._engine.simulate(muons, self.detector)
        is_parallel = not {"angle_spread_mrad", "tilt_mrad"} & set(self.imperfections)
        names = ["energy", "x", "y", "charge", *([] if is_parallel else ["angle_x_mrad", "angle_y_mrad"])]
        for start in range(0, len(muons), rows):
            own = muons[start : start + rows]
            hits = [recorded(next(deposits), self.detector, m.conditions, m.stream) for m in own]
            columns: dict[str, Any] = {name: np.array([getattr(m, name) for m in own]) for name in names}
            columns["charge"] = columns["charge"].astype(np.int8)
            if self.tracker_mrad is not None:
                measured = [m.stream.normal(m.angle_x_mrad, self.tracker_mrad) for m in own]
                columns[DIRECTION] = np.array(measured, np.float32).astype(float)
            events = Events.from_deposits(hits, self.detector)
            yield replace(events, deposit=rounded(events.deposit), **columns), own

    def _table(self, events: Events, muons: Sequence[Muon]) -> pa.Table:
        table = events.to_table(self.simulator)
        for name in self.nuisance:
            table = table.append_column(name, pa.array([getattr(m.conditions, name) for m in muons]))
        return table.replace_schema_metadata(table.schema.metadata | self.metadata())

    @property
    def _shard_events(self) -> int:
        return self.shard_events or SHARD_EVENTS[self.engine]

    @property
    def _engine(self) -> Engine:
        return cast(Engine, import_module(f"calibray.muon.{self.engine}.engine"))
