"""The muon simulators, for a job that chooses its events' energies."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from calibray.inference.sharing import Mapper
from calibray.muon.jobs.campaign import simulate, transient
from calibray.muon.simulation import ENERGIES_GEV, SHARD_EVENTS, Simulation
from calibray.pipeline.transient import TransientRows
from calibray.runs.stages import Run
from calibray.storage.locations import Location


@dataclass(frozen=True)
class MuonForwardModel:
    simulation: Simulation
    keeps_events: bool = True

    @property
    def settings(self) -> dict[str, Any]:
        return self.simulation.model_dump(mode="json")

    @property
    def shard_rows(self) -> int:
        return SHARD_EVENTS[self.simulation.engine]

    def draw(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        (low, high), own = self.simulation.energy_gev, self.simulation
        even = rng.random(rows)
        energy = low + (high - low) * even if own.spectrum == "uniform" else low * (high / low) ** even
        return np.column_stack([energy, *(rng.uniform(*bounds, rows) for bounds in own.nuisance.values())])

    def write(self, points: np.ndarray, seed: int, folder: Location, mapper: Mapper) -> None:
        simulation, points = self._at(points, seed)
        simulate(simulation, folder, mapper, points)

    def transient(self, points: np.ndarray, seed: int, folder: Location) -> TransientRows | None:
        simulation, points = self._at(points, seed)
        return None if self.keeps_events else transient(simulation, folder, points)

    def within(self, run: Run) -> Self:
        return self

    def _at(self, points: np.ndarray, seed: int) -> tuple[Simulation, np.ndarray]:
        """Bounds may reach a little further than the simulators do."""
        points = np.column_stack([points[:, 0].clip(*ENERGIES_GEV), points[:, 1:]]).astype(float)
        own = {"events": len(points), "seed": (seed << 32) + self.simulation.seed}
        return self.simulation.model_copy(update=own), points
