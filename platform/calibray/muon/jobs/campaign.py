"""Run a simulation campaign into a folder."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calibray.inference.sharing import Mapper
from calibray.muon.simulation import Simulation
from calibray.pipeline.transient import TransientChunk, TransientRows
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
    `points` have a row for each event: its energy, then `simulation.nuisance` in order.
    """
    out, recipe = Location.of(out), _recipe(simulation, points)
    if is_committed(out, recipe):
        read_manifest(out, "data")
        return out
    simulation.check()
    with committing(out, "data", recipe), locked(out), out.witnessed() as folder:
        finished = set(folder.files())
        missing = [
            (shard, own)
            for shard, own in _shards(simulation, points)
            if simulation.shard_file(shard, folder).name not in finished
        ]
        mapper(partial(_write, simulation, folder), missing)
        _remove_leftovers(folder)
    return out


def transient(
    simulation: Simulation, out: Location, points: NDArray[np.float64] | None = None
) -> TransientRows:
    """The events that `simulate` would store there."""
    chunks = [
        TransientChunk(
            simulation.shard_file(shard, out),
            len(simulation.indices(shard)),
            partial(simulation.tables, shard, own),
        )
        for shard, own in _shards(simulation, points)
    ]
    return TransientRows(_recipe(simulation, points), [simulation.simulator], chunks)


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


def _recipe(simulation: Simulation, points: NDArray[np.float64] | None) -> dict[str, Any]:
    at = {} if points is None else {"points": hashlib.sha256(points.tobytes()).hexdigest()}
    return simulation.recipe | at


def _shards(simulation: Simulation, points: NDArray[np.float64] | None) -> list[Shard]:
    return [(it, None if points is None else points[simulation.indices(it)]) for it in simulation.shards()]


def _write(simulation: Simulation, folder: Location, shard: Shard) -> int:
    return simulation.write_shard(shard[0], folder, shard[1])


def _remove_leftovers(folder: Location) -> None:
    """A worker that is killed leaves the hidden folder that it was writing in."""
    if folder.is_local:
        for scratch in Path(folder.path).glob(".calibray-*"):
            Location.of(scratch).delete()
