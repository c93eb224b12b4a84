"""The shards of a user's simulator: all from the same code, and each with noise of its own."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from calibray.errors import InputError
from calibray.inference.sharing import Mapper
from calibray.pipeline.own.jobs import OwnJob
from calibray.pipeline.own.probes import FEWEST_PAIRS, REMEDY, Probe
from calibray.pipeline.own.simulator import Simulator
from calibray.pipeline.sources import Rows, Source
from calibray.runs.replays import Replay, seeded
from calibray.runs.stages import Run
from calibray.storage.locations import Location
from calibray.storage.tables import write_table
from calibray.training.settings import Settings

# What rests on the simulator in a run, with the prior and without.
_OF_TRAINING = ["stages/simulate-data", "stages/inputs*", "noise/*/simulate-data-*"]
_OF_THE_REST = [
    pattern
    for name in ("calibration", "cheap", "round-*")
    for pattern in (f"stages/simulate-{name}", f"stages/{name}-inputs*", f"noise/*/simulate-{name}-*")
] + ["stages/plan-round-*"]


@dataclass(frozen=True)
class OwnForwardModel:
    """`noise` is where each shard leaves a digest of a stream that `rng` does not steer, if there is one."""

    probe: Probe
    label: str
    settings: dict[str, Any]
    noise: Location | None = None

    @staticmethod
    def of(job: OwnJob, simulator: Simulator, from_prior: bool = False) -> OwnForwardModel:
        """This also shows a fault in the user's functions before a cluster starts."""
        probe, own = Probe(simulator, from_prior, FEWEST_PAIRS).filled(), simulator.simulate
        probe.check_noise_follows_rng()
        label = f"{job.problem} ({own})" if isinstance(own, Settings) else job.problem
        return OwnForwardModel(probe, label, job.simulation.model_dump(mode="json"))

    @property
    def shard_rows(self) -> int:
        return self.settings["shard_rows"]

    def draw(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        return self.probe.simulator.space.draw(rows, rng)

    def write(self, points: np.ndarray, seed: int, folder: Location, mapper: Mapper) -> None:
        theta = self.probe.simulator.as_listed(points)
        shards = [(rows, theta[rows.start : rows.stop]) for rows in self._shards(len(points))]
        list(mapper(partial(self.write_shard, seed, folder), shards))

    def transient(self, points: np.ndarray, seed: int, folder: Location) -> None:
        """A user's simulator may be slow, or give other rows the next time."""

    def within(self, run: Run) -> OwnForwardModel:
        probe = self.probe
        name = "simulate-data" if probe.from_prior else "simulate-calibration"
        earlier = Replay.read(file).outcome if (file := run.replay_file(name)).is_file() else None
        own = probe if earlier is None else replace(probe, pairs=len(earlier))
        run.watch(
            name,
            "the simulator or its prior" if probe.from_prior else "the simulator",
            own.outcome,
            _OF_TRAINING if probe.from_prior else _OF_THE_REST,
            resolution=own.resolution,
        )
        return replace(self, noise=run.folder / "noise" if probe.has_stream_of_its_own() else None)

    def drawn(self, rows: int, seed: int) -> Source:
        """Rows whose θ each shard draws for itself: those of T, or else T′ and T″ of a job without rounds."""
        stage = "simulate-data" if self.probe.from_prior else "simulate-calibration"

        def open_data(run: Run) -> Rows:
            write_shard, shards = self.within(run).write_shard, [(each, None) for each in self._shards(rows)]

            def simulate(folder: Location, mapper: Mapper) -> None:
                mapper(partial(write_shard, seed, folder), shards)

            return Source.simulated("", rows, stage, f"stages/{stage}/rows", simulate).open(run)

        return Source("simulation.rows", rows, cache(open_data))

    def write_shard(self, seed: int, folder: Location, shard: tuple[range, np.ndarray | None]) -> None:
        (rows, theta), probe = shard, self.probe
        if (file := folder / f"part-{rows.start:010d}.parquet").is_file():
            return
        if self.noise is not None:
            digest = self.noise / hashlib.sha256(probe.noise(1).tobytes()).hexdigest()[:32]
            (digest / f"{folder.parent.name}-{rows.start}").write_bytes(b"")
            if len(digest.files()) > 1:
                raise InputError(
                    f"two shards got the same noise, as from a generator that is made at import. {REMEDY}"
                )
        rng = np.random.default_rng([seed, probe.from_prior, rows.start])
        with seeded(int(rng.integers(2**32))):
            theta = probe.simulator.draw(len(rows), probe.from_prior, rng) if theta is None else theta
            table = probe.simulator.table(theta, rng)
        write_table(table.replace_schema_metadata({"simulator": self.label}), file)

    def _shards(self, rows: int) -> list[range]:
        size = self.shard_rows
        return [range(rows)[start : start + size] for start in range(0, rows, size)]
