"""A run's saved models on events that the run never saw: coverage by energy, and the lengths of the sets.

    python benchmarks/muon_coverage.py RUN UNIFORM_EVENTS... [--extra OTHER_EVENTS...]

A coverage's error is the sampling error of the calibration events and the new ones together. Events under
`--extra`, such as a sample of low energies, count only towards the coverage within each range.
"""

import argparse
import json
import tempfile
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import calibray
from calibray.pipeline.lengths import binned_lengths
from calibray.storage.columns import to_array

LEVEL = 0.683
BOUNDS = (50, 8000)
RANGES = list(pairwise((50, 200, 1000, 3000, 5500, 8000)))


def judged(model, source):
    with tempfile.TemporaryDirectory() as folder:
        calibray.predict(model, source, f"{folder}/sets.parquet", LEVEL)
        sets = pq.read_table(f"{folder}/sets.parquet")
    pairs = zip(sets["energy"].to_pylist(), sets["pieces"].to_pylist(), strict=True)
    covered = [any(low <= energy <= high for low, high in pieces) for energy, pieces in pairs]
    return sets.select(["energy", "length"]).append_column("covered", pa.array(covered))


def coverage(table, calibration, low, high):
    energy = table["energy"].to_numpy()
    new, old = (energy >= low) & (energy <= high), (calibration >= low) & (calibration <= high)
    error = np.sqrt(LEVEL * (1 - LEVEL) * (1 / new.sum() + 1 / old.sum()))
    return f"{100 * table['covered'].to_numpy()[new].mean():.1f} ± {100 * error:.1f}"


def bootstrap_errors(run, name):
    """The root mean square over each range of the error at one energy, margin included."""
    found = json.loads((run / f"stages/calibrate-{name}/record.json").read_text())
    squares = partial(np.interp, xp=np.ravel(found["theta"]), fp=np.square(found["standard_error"]))
    return [f"{100 * np.sqrt(squares(np.linspace(*each)).mean()):.1f}" for each in RANGES]


def lengths(table):
    length = table["length"].to_numpy()
    binned = binned_lengths(table["energy"].to_numpy(), length, BOUNDS)
    mean = f"{length.mean():.0f} ± {length.std() / np.sqrt(len(length)):.0f}"
    return [mean, f"{binned.mean:.0f} ± {binned.mean_error:.0f}", f"{np.mean(length == 0):.1%}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("run", type=Path)
    parser.add_argument("uniform", nargs="+")
    parser.add_argument("--extra", nargs="*", default=[])
    given = parser.parse_args()
    rounds = [pq.read_table(each, columns=["theta"]) for each in given.run.glob("stages/*inputs/calibration")]
    calibration = to_array(pa.concat_tables(rounds)["theta"])[:, 0]
    header = ["all", *(f"{low} to {high}" for low, high in RANGES), "mean length", "binned medians", "empty"]
    print("| model |", " | ".join(header), "|")
    for model in sorted((given.run / "models").iterdir()):
        uniform = pa.concat_tables(judged(model, source) for source in given.uniform)
        table = pa.concat_tables([uniform, *(judged(model, source) for source in given.extra)])
        cells = [
            coverage(uniform, calibration, *BOUNDS),
            *(coverage(table, calibration, *each) for each in RANGES),
        ]
        print(f"| `{model.name}` |", " | ".join(cells + lengths(uniform)), "|", flush=True)
        print("| its error from T′ | |", " | ".join(bootstrap_errors(given.run, model.name)), "| | | |")
    print(f"{len(uniform):,} uniform events of {len(table):,}; {len(calibration):,} in the calibration")
