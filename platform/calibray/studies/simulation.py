"""Run a simulation campaign into a folder."""

from collections.abc import Callable, Sequence
from functools import partial

from calibray.muon.simulation import Simulation
from calibray.storage.commits import committing, is_committed, read_manifest
from calibray.storage.locations import Location, Place

Mapper = Callable[[Callable[[int], int], Sequence[int]], Sequence[int]]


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
    with committing(out, "data", recipe) as folder:
        finished = set(folder.files())
        missing = [
            shard
            for shard in simulation.shards()
            if simulation.shard_file(shard, folder).name not in finished
        ]
        mapper(partial(simulation.write_shard, folder=folder), missing)
    return out
