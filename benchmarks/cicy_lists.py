"""Time the four-fold list from a cold start, and check it against the published figures.

    python benchmarks/cicy_lists.py [--round-trip]

`--round-trip` also shuffles the rows and columns of every matrix, writes the list in the Oxford
format, zipped, and times `data import` and `hodge` on it. The exit status is 1 if a check fails.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from calibray.cicy.canonical import canonical_forms
from calibray.cicy.geometry.graph import are_direct_products
from calibray.cicy.kernels import Batch, chunks, distinct
from calibray.cicy.padding import matrix_column, tidied
from calibray.cicy.reading.validation import valid_batch

HODGE = ["h11", "h21", "h31", "h22"]
BY_ROWS = [
    7,
    117,
    932,
    4925,
    18316,
    50765,
    105951,
    168024,
    200399,
    177374,
    112788,
    49509,
    13988,
    2367,
    211,
    11,
]

# A child's peak memory includes its parent's, so a small process stands between us and the command.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss, sep="\\n")
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    gigabytes: float


def run(*arguments: str | Path) -> Cost:
    """Run a calibray command in a process of its own, and print what it took."""
    command = [sys.executable, "-c", "from calibray.cli.main import main; main()", *map(str, arguments)]
    start = time.perf_counter()
    meter = subprocess.run(
        [sys.executable, "-c", METER, *command], check=True, stdout=subprocess.PIPE, text=True
    )
    *output, cpu_seconds, kilobytes = meter.stdout.splitlines()
    cost = Cost(time.perf_counter() - start, float(cpu_seconds), int(kilobytes) / 1e6)
    print(*output, sep="\n")
    print(f"     {cost.seconds:.1f} s, {cost.cpu_seconds:.1f} s of CPU, {cost.gigabytes:.2f} GB", flush=True)
    return cost


def check(name: str, found: object, expected: object) -> bool:
    agrees = found == expected
    print(f"ok   {name}: {found}" if agrees else f"FAIL {name}: {found}, expected {expected}", flush=True)
    return agrees


def check_figures(table: pa.Table, batch: Batch) -> list[bool]:
    labelled = table["h11"].is_valid().to_numpy()
    connected = table.drop(["matrix"]).filter(labelled)
    h11, h21, h31, h22 = numbers = [connected[name].to_numpy() for name in HODGE]
    euler, rows = connected["euler"].to_numpy(), batch.any(axis=2).sum(axis=1)
    return [
        check("configurations", len(table), 921_497),
        check("distinct", len(distinct(chunks(batch))), 921_497),
        check("labelled", len(connected), 905_684),
        check(
            "only direct products lack labels", np.array_equal(are_direct_products(batch), ~labelled), True
        ),
        check("largest matrix", batch.shape[1:], (16, 20)),
        check("by number of rows", np.bincount(rows[labelled])[1:].tolist(), BY_ROWS),
        check("sums", [int(h.sum()) for h in numbers], [9_115_822, 739_702, 35_820_359, 218_115_416]),
        check("distinct values", [len(np.unique(h)) for h in numbers], [23, 31, 235, 304]),
        check("distinct Hodge sets", len(connected.group_by(HODGE).aggregate([])), 4_417),
        check("favourable", int(connected["favourable"].to_numpy().sum()), 493_542),
        check("Euler identity", np.array_equal(euler, 6 * (8 + h11 + h31 - h21)), True),
        check("alternating sum", np.array_equal(euler, 4 + 2 * h11 - 4 * h21 + 2 * h31 + h22), True),
    ]


def shuffled(batch: Batch, rng: np.random.Generator) -> Batch:
    for axis, shape in ((1, (len(batch), -1, 1)), (2, (len(batch), 1, -1))):
        order = rng.random((len(batch), batch.shape[axis])).argsort(axis=1)
        batch = np.take_along_axis(batch, order.reshape(shape), axis)
    return batch


def write_oxford(table: pa.Table, batch: Batch, file: Path) -> None:
    braces = str.maketrans("[]", "{}")
    with (
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        io.TextIOWrapper(archive.open("cicy4list.txt", "w")) as text,
    ):
        number = 0
        for chunk in chunks(batch):
            fields = table.select(["euler", *HODGE]).slice(number, len(chunk)).to_pylist()
            for matrix, row in zip(matrix_column(chunk).to_pylist(), fields, strict=True):
                number += 1
                euler, *hodge = row.values()
                record = [number, len(matrix), len(matrix[0]), matrix, euler, hodge[0] is None, *hodge, True]
                text.write("{" if number == 1 else ",\n")
                text.write(str(record).translate(braces).replace("None", "Null"))
        text.write("}\n")


def check_round_trip(table: pa.Table, batch: Batch, folder: Path) -> list[bool]:
    rng = np.random.default_rng(0)
    mixed = np.concatenate([shuffled(chunk, rng) for chunk in chunks(batch)])
    start = time.perf_counter()
    restored = np.array_equal(canonical_forms(mixed), batch)
    print(f"     canonical forms: {time.perf_counter() - start:.1f} s")
    write_oxford(table, tidied(mixed), folder / "cicy4list.zip")
    run("data", "import", folder / "cicy4list.zip", "--out", folder / "imported")
    run("hodge", folder / "imported", "--out", folder / "hodge.parquet")
    imported, computed = (
        pq.read_table(folder / name, columns=HODGE) for name in ("imported", "hodge.parquet")
    )
    return [
        check("shuffled matrices return to their canonical forms", restored, True),
        check("imported labels", imported.equals(table.select(HODGE)), True),
        check("Hodge numbers of the shuffled matrices", computed.equals(table.select(HODGE)), True),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--round-trip", action="store_true")
    round_trip = parser.parse_args().round_trip
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # An empty cache makes the first command pay for its compilation, as a new user's does.
        os.environ["NUMBA_CACHE_DIR"] = str(folder / "numba")
        cost = run("data", "enumerate", "cicy", "--dimension", "4", "--out", folder / "list")
        table = pq.read_table(folder / "list")
        batch = valid_batch(table["matrix"])
        results = [check("within 2 minutes and 4 GB", cost.seconds < 120 and cost.gigabytes < 4, True)]
        results += check_figures(table, batch)
        if round_trip:
            results += check_round_trip(table, batch, folder)
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
