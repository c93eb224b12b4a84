"""Run a simulation campaign into a folder."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from calibray.inference.sharing import Mapper
from calibray.muon.simulation import Simulation
from calibray.runs.progress import progress_bars
from calibray.storage.commits import committing, is_committed, read_manifest
from calibray.storage.locations import Location, Place
from calibray.storage.locks import locked


def simulate(simulation: Simulation, out: Place, mapper: Mapper) -> Location:
    """Fill a folder with the shards that it lacks, through `mapper(function, shards)`, and commit it.

    The same call resumes an interrupted campaign. A folder that holds anything else is refused.
    """
    out = Location.of(out)
    recipe = simulation.model_dump(mode="json") | {"simulator": simulation.simulator}
    if is_committed(out, recipe):
        read_manifest(out, "data")
        return out
    simulation.check()
    with committing(out, "data", recipe), locked(out), out.witnessed() as folder:
        finished = set(folder.files())
        missing = [
            shard
            for shard in simulation.shards()
            if simulation.shard_file(shard, folder).name not in finished
        ]
        mapper(partial(simulation.write_shard, folder=folder), missing)
        _remove_leftovers(folder)
    return out


def simulate_on_ray(simulation: Simulation, out: Place, address: str | None = None) -> Location:
    """Run a campaign with one worker for each CPU. Ray starts only once there is sure to be work for it."""

    def mapper(write: Callable[[int], int], shards: Sequence[int]) -> Sequence[int]:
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


def _remove_leftovers(folder: Location) -> None:
    """A worker that is killed leaves the hidden folder that it was writing in."""
    if folder.is_local:
        for scratch in Path(folder.path).glob(".calibray-*"):
            Location.of(scratch).delete()
