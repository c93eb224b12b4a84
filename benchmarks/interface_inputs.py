"""Write the inputs of `interfaces.py` into a folder. Each is named after its number of rows."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa

from calibray import Waldo
from calibray.cicy.lists import cached_list
from calibray.muon.simulation import Simulation
from calibray.storage.locations import Location
from calibray.storage.tables import read_table, write_table


def predictions(rows: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Two decades of θ, measured to 20% with skewed noise."""
    theta = rng.uniform(1, 100, rows)
    mean = rng.gamma(25, theta / 25)
    return {"theta": theta, "mean": mean, "variance": mean**2 / 25}


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    Waldo.calibrate(**predictions(172_417, rng), bounds=(1, 100)).save(folder / "model")
    for rows in (2000, 24_631, 172_417, 1_724_170):
        table = pa.table({"id": np.arange(rows)} | predictions(rows, rng))
        write_table(table, folder / f"rows-{rows}.csv")
    write_table(table, folder / f"rows-{rows}.parquet")

    threefolds = read_table(cached_list(3)).select(["matrix"])
    for rows in (10, 7890, 78_900):
        table = threefolds.take(rng.permutation(max(rows, len(threefolds)))[:rows] % len(threefolds))
        write_table(table, folder / f"matrices-{rows}.csv")
    write_table(table, folder / f"matrices-{rows}.parquet")

    for events in (200, 2000):
        Simulation(events=events, shard_events=events).write_shard(
            0, Location.of(folder / f"events-{events}")
        )
    (folder / "events-20000").mkdir()
    for copy in range(10):
        shutil.copy(folder / "events-2000/part-00000.parquet", folder / f"events-20000/{copy}.parquet")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
