"""Run a simulation campaign into a folder."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from calibray.inference.sharing import Mapper
from calibray.muon.simulation import Simulation
from calibray.runs.progress import progress_bars
from calibray.storage.commits import committing, is_committed, read_manifest
from calibray.storage.locations import Location, Place
from calibray.storage.locks import locked

Shard = tuple[int, NDArray[np.float64] | None]
"""A shard's number, and any points at which its events are simulated."""


def simulate(
    simulation: Simulation, out: Place, mapper: Mapper, points: NDArray[np.float64] | None = None
) -> Location:
    """Fill a folder with the shards that it lacks, through `mapper(function, shards)`, and commit it.

    The same call resumes an interrupted campaign. A folder that holds anything else is refused.
    """
    out = Location.of(out)
    recipe = simulation.recipe
    if points is not None:
        recipe["points"] = hashlib.sha256(points.tobytes()).hexdigest()
    if is_committed(out, recipe):
        read_manifest(out, "data")
        return out
    simulation.check()
    with committing(out, "data", recipe), locked(out), out.witnessed() as folder:
        finished = set(folder.files())
        missing = [
            (shard, None if points is None else points[simulation.indices(shard)])
            for shard in simulation.shards()
            if simulation.shard_file(shard, folder).name not in finished
        ]
        mapper(partial(_write, simulation, folder), missing)
        _remove_leftovers(folder)
    return out


def simulate_at(
    simulation: Simulation, points: NDArray[np.float64], out: Place, seed: int, mapper: Mapper
) -> Location:
    """A campaign with one event for each row of `points`: its energy, then `simulation.nuisance` in order."""
    points = np.asarray(points, float).reshape(len(points), 1 + len(simulation.nuisance))
    return simulate(simulation.model_copy(update={"events": len(points), "seed": seed}), out, mapper, points)


def simulate_on_ray(simulation: Simulation, out: Place, address: str | None = None) -> Location:
    """Run a campaign with one worker for each CPU. Ray starts only once there is sure to be work for it."""

    def mapper(write: Callable[[Shard], int], shards: Sequence[Shard]) -> Sequence[int]:
        from calibray.cluster.pool import ActorPool
        from calibray.cluster.session import connect

        with (
            progress_bars() as bars,
            bars.step("simulate") as advance,
            connect(address=address),
            ActorPool() as pool,
        ):
            return pool.map(write, shards, advance)

    return simulate(simulation, out, mapper)


def _write(simulation: Simulation, folder: Location, shard: Shard) -> int:
    return simulation.write_shard(shard[0], folder, shard[1])


def _remove_leftovers(folder: Location) -> None:
    """A worker that is killed leaves the hidden folder that it was writing in."""
    if folder.is_local:
        for scratch in Path(folder.path).glob(".calibray-*"):
            Location.of(scratch).delete()
