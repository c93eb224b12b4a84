"""Coverage of a run's saved models on events that the run never saw, overall and by energy.

    python benchmarks/muon_coverage.py RUN EVENTS...

A pull is the distance from the level in standard errors of the calibration and the new events together.
"""

import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import calibray
from calibray.storage.columns import to_array

LEVEL = 0.683
EDGES = (50, 200, 1000, 3000, 5500, 8000)


def judged(model, source):
    with tempfile.TemporaryDirectory() as folder:
        calibray.predict(model, source, f"{folder}/sets.parquet", LEVEL)
        return pq.read_table(f"{folder}/sets.parquet", columns=["energy", "pieces"])


if __name__ == "__main__":
    run, *sources = map(Path, sys.argv[1:])
    [rows] = run.glob("stages/*inputs/calibration")
    calibration = to_array(pq.read_table(rows, columns=["theta"])["theta"])[:, 0]
    ranges = [(EDGES[0], EDGES[-1]), *pairwise(EDGES)]
    print("| model |", " | ".join(f"{low} to {high}" for low, high in ranges), "|")
    for model in sorted((run / "models").iterdir()):
        table = pa.concat_tables(judged(model, source) for source in sources)
        energy, cells = table["energy"].to_numpy(), []
        pairs = zip(energy, table["pieces"].to_pylist(), strict=True)
        covered = np.array([any(low <= value <= high for low, high in pieces) for value, pieces in pairs])
        for low, high in ranges:
            new, old = (energy >= low) & (energy <= high), (calibration >= low) & (calibration <= high)
            error = np.sqrt(LEVEL * (1 - LEVEL) * (1 / new.sum() + 1 / old.sum()))
            found = covered[new].mean()
            cells.append(f"{100 * found:.1f} ± {100 * error:.1f} (pull {(found - LEVEL) / error:+.1f})")
        print(f"| `{model.name}` |", " | ".join(cells), "|", flush=True)
    print(f"{len(energy):,} new events; {len(calibration):,} in the calibration")
