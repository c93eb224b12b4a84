"""The shards of a user's simulator: all from the same code, and each with noise of its own."""

import hashlib
import time
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from calibray.errors import InputError
from calibray.inference.diagnostics.binomial import tail
from calibray.inference.sharing import Mapper
from calibray.pipeline.own.jobs import OwnJob
from calibray.pipeline.own.simulator import Simulator
from calibray.pipeline.setups import CALIBRATION_STAGE, TRAINING_STAGE
from calibray.pipeline.sources import Source
from calibray.runs.replays import Replay, seeded, spread
from calibray.runs.stages import Run
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location
from calibray.storage.tables import write_table
from calibray.training.settings import Settings

# A replay has as many pairs of rows as fit in this time and size.
FEWEST_PAIRS, MOST_PAIRS, REPLAY_SECONDS, REPLAY_BYTES = 4, 2048, 0.25, 4 << 20
# Whole numbers can agree by chance, but not this many.
TELLING_COUNTS = 64
FALSE_ALARM = 1e-9

_REMEDY = "Draw all random numbers from the `rng` that `simulate` is given"


def simulated(job: OwnJob, simulator: Simulator, name: str, rows: int) -> Source:
    """The rows of T if `name` is "data", and else those of T′ and T″."""
    from_prior, size, stage = name == "data", job.simulation.shard_rows, f"simulate-{name}"
    # This also shows a fault in the user's functions before a cluster starts.
    probe = Probe(simulator, from_prior, FEWEST_PAIRS).filled()
    probe.check_noise_follows_rng()
    settings = simulator.simulate
    label = f"{job.problem} ({settings})" if isinstance(settings, Settings) else job.problem

    @cache
    def open_data(run: Run) -> Dataset:
        earlier = Replay.read(file).outcome if (file := run.replay_file(stage)).is_file() else None
        own = probe if earlier is None else replace(probe, pairs=len(earlier))
        inputs = TRAINING_STAGE if from_prior else CALIBRATION_STAGE
        results = [f"stages/{stage}", f"stages/{inputs}*", f"noise/*/{name}-*"]
        run.watch(
            stage,
            "the simulator or its prior" if from_prior else "the simulator",
            own.outcome,
            results,
            resolution=own.resolution,
        )

        def simulate(folder: Location, mapper: Mapper) -> None:
            noise = run.folder / "noise" if probe.has_stream_of_its_own() else None
            shards = Shards(probe, name, label, job.seed, folder, noise)
            mapper(shards.write, [range(rows)[start : start + size] for start in range(0, rows, size)])

        return Source.simulated("", rows, stage, f"stages/{stage}/rows", simulate).open(run)

    return Source("simulation.rows", rows, open_data)


@dataclass(frozen=True)
class Probe:
    """Pairs of rows at the same θ, whose difference is the simulator's noise alone."""

    simulator: Simulator
    from_prior: bool
    pairs: int

    def filled(self) -> "Probe":
        """With as many pairs as cost little."""
        start = time.perf_counter()
        self.simulator.table(2, self.from_prior, np.random.default_rng(0))
        if time.perf_counter() - start > REPLAY_SECONDS:
            return self
        start, size = time.perf_counter(), self.outcome().nbytes
        growth = min(4, REPLAY_SECONDS / (time.perf_counter() - start), REPLAY_BYTES / size)
        pairs = min(int(growth * self.pairs), MOST_PAIRS)
        return self if pairs < 2 * self.pairs else replace(self, pairs=pairs).filled()

    def outcome(self) -> NDArray[np.float64]:
        """For each pair: θ, the first observation, and the noise."""
        return np.column_stack(self._draw(1))

    def resolution(self, outcome: NDArray[np.float64]) -> NDArray[np.float64]:
        """An observation is judged against its noise, which may be far smaller than its spread over θ."""
        parameters = len(self.simulator.parameters)
        noise = np.median(np.abs(np.hsplit(outcome[:, parameters:], 2)[1]), axis=0)
        return np.concatenate([spread(outcome[:, :parameters]), noise, noise])

    def noise(self, seed: int) -> NDArray[np.float64]:
        """The `seed` leaves θ as it is."""
        return self._draw(seed)[2]

    def check_noise_follows_rng(self) -> None:
        """Refuse noise that two seeds share, wholly or in part: its signs then agree too often."""
        first, second = self.noise(1), self.noise(2)
        signs = np.sign(first) * np.sign(second)
        chance = tail((signs > 0).sum(0), (signs != 0).sum(0), 0.5)
        is_same = (first == second).all() and _is_continuous(first)
        if is_same or chance.min() * len(chance) < FALSE_ALARM:
            raise InputError(
                "simulate gives the same noise under different seeds, so its shards would not be "
                f"independent. {_REMEDY}"
            )

    def has_stream_of_its_own(self) -> bool:
        """Whether one seed gives different noise each time, in so many ways that none recurs by chance."""
        first, second = self.noise(1), self.noise(1)
        changes = (first - second)[~np.isclose(first, second, atol=0)]
        return _is_continuous(changes) or len(changes) >= TELLING_COUNTS

    def _draw(self, seed: int) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
        with seeded(0):
            theta = self.simulator.draw(self.pairs, self.from_prior, np.random.default_rng(0))
        with seeded(seed):
            x = self.simulator.observations(theta.repeat(2, axis=0), np.random.default_rng(seed))
        first, second = x.reshape(self.pairs, 2, -1).swapaxes(0, 1)
        return theta, first, first - second


@dataclass(frozen=True)
class Shards:
    """`noise` is where each shard leaves a digest of a stream that `rng` does not steer, if there is one."""

    probe: Probe
    name: str
    label: str
    seed: int
    folder: Location
    noise: Location | None

    def write(self, rows: range) -> None:
        file, from_prior = self.folder / f"part-{rows.start:010d}.parquet", self.probe.from_prior
        if file.is_file():
            return
        if self.noise is not None:
            digest = self.noise / hashlib.sha256(self.probe.noise(1).tobytes()).hexdigest()[:32]
            (digest / f"{self.name}-{rows.start}").write_bytes(b"")
            if len(digest.files()) > 1:
                raise InputError(
                    f"two shards got the same noise, as from a generator that is made at import. {_REMEDY}"
                )
        rng = np.random.default_rng([self.seed, from_prior, rows.start])
        with seeded(int(rng.integers(2**32))):
            table = self.probe.simulator.table(len(rows), from_prior, rng)
        write_table(table.replace_schema_metadata({"simulator": self.label}), file)


def _is_continuous(noise: NDArray[np.float64]) -> bool:
    """Whether it has so many fractional values that it cannot recur by chance."""
    return len(np.unique(np.abs(noise[noise % 1 != 0]))) >= FEWEST_PAIRS
