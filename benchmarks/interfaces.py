"""What each command costs as a whole process: start-up, first use, and small, usual and tenfold inputs.

    python benchmarks/interfaces.py [--rounds N] [--first-use] [WORD]...

Only the cases that hold every WORD are run. The baseline is a Python process that reads the same input
with PyArrow and does nothing else. This process loads no library, since a child's peak memory starts at its
parent's; `interface_inputs.py` writes the inputs.
"""

import argparse
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

CALIBRAY = "-m calibray"
GEOMETRY = "--cells 50 32 32 --size-mm 2032 120 120 --unit GeV"
SETS = """
import calibray, numpy as np
theta = np.random.default_rng(0).uniform(1, 100, {rows})
mean = np.random.default_rng(1).gamma(25, theta / 25)
calibray.Waldo.calibrate(theta, mean, mean**2 / 25, (1, 100)).confidence_sets(mean, mean**2 / 25).length
"""
REGRESSOR = """
import calibray, numpy as np, sklearn.ensemble
theta = np.random.default_rng(0).uniform(1, 100, {rows})
x = np.random.default_rng(1).exponential(theta[:, None], ({rows}, 5))
trees = sklearn.ensemble.HistGradientBoostingRegressor()
"""


@dataclass(frozen=True)
class Case:
    """Arguments for Python, and those of the baseline. `compiles` says that Numba has work on first use."""

    label: str
    arguments: str
    baseline: str
    compiles: bool = False


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def script(text: str) -> str:
    return f"-c {shlex.quote(text)}"


def command(line: str, source: str, compiles: bool = False) -> Case:
    read = f"import pyarrow.csv as c; c.read_csv({source!r})"
    if not source.endswith(".csv"):
        files = f"glob.glob({source!r} + '/*.parquet') or [{source!r}]"
        read = f"import glob, pyarrow.parquet as p\nfor file in {files}: p.ParquetFile(file).read()"
    return Case(line.partition(" --")[0], f"{CALIBRAY} {line}", script(read), compiles)


def cases() -> list[Case]:
    found = [Case("--help", f"{CALIBRAY} --help", script("import typer.rich_utils"))]
    for table in ("rows-2000.csv", "rows-172417.csv", "rows-1724170.csv", "rows-1724170.parquet"):
        found += [
            command(f"calibrate {table} --out out --bounds 1 100", table),
            command(f"intervals model {table} --out out{Path(table).suffix}", table),
            command(f"diagnose model {table}", table),
        ]
    found.append(command("diagnose model rows-24631.csv --out out", "rows-24631.csv"))
    for rows in (2000, 172_417, 1_724_170):
        found.append(
            Case(f"Python: Waldo, {rows} rows", script(SETS.format(rows=rows)), script("import numpy"))
        )
    for rows in (20_000, 200_000):
        data = REGRESSOR.format(rows=rows)
        ours = data + "calibray.WaldoRegressor(trees, bounds=(1, 100)).fit(x, theta).confidence_sets(x)"
        alone = data + "trees.fit(x, theta).predict(x)"
        found.append(Case(f"Python: WaldoRegressor, {rows} rows", script(ours), script(alone)))
    for table in ("matrices-10.csv", "matrices-7890.csv", "matrices-78900.csv", "matrices-78900.parquet"):
        found += [
            command(f"hodge {table} --out out.csv", table, compiles=table == "matrices-10.csv"),
            command(f"data import {table} --out out", table),
        ]
    found.append(command("data info matrices-78900.parquet", "matrices-78900.parquet"))
    found.append(command("data enumerate cicy --dimension 3 --out out", "matrices-10.csv", compiles=True))
    for events in ("events-200", "events-2000", "events-20000"):
        found += [
            command(f"data info {events}", events),
            command(f"data import {events} --out out {GEOMETRY}", events),
        ]
    for events in ("events-200", "events-2000"):
        found.append(command(f"data compare {events} {events} --out out", events, events == "events-200"))
    return found


def cost(arguments: str, folder: Path, **environment: str) -> Cost:
    child = subprocess.Popen(
        [sys.executable, *shlex.split(arguments)],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        env=os.environ | {"OMP_NUM_THREADS": "1"} | environment,
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    # A diagnosis that says `fail` has done the same work.
    if child.returncode not in (0, 3):
        sys.exit(f"{arguments}: ended with status {child.returncode}")
    shutil.rmtree(folder / "out", ignore_errors=True)
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000)


def summary(costs: list[Cost]) -> str:
    seconds = [each.seconds for each in costs]
    error = f" ± {statistics.stdev(seconds) / len(seconds) ** 0.5:.2f}" if len(seconds) > 1 else ""
    return f"{statistics.fmean(seconds):.2f}{error} | {max(each.megabytes for each in costs):.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--first-use", action="store_true", help="also time with an empty Numba cache")
    parser.add_argument("--inputs", type=Path, help="a folder in which to keep the inputs between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.inputs or Path(scratch) / "inputs"
        if not folder.exists():
            subprocess.run(
                [sys.executable, Path(__file__).with_name("interface_inputs.py"), folder], check=True
            )
        print("| case | CPU seconds | MB | the baseline's seconds | its MB |\n|---|---|---|---|---|")
        for number, case in enumerate(cases()):
            if not all(word in case.label for word in options.words):
                continue
            if case.compiles:
                cost(case.arguments, folder)
            rounds = [
                (cost(case.arguments, folder), cost(case.baseline, folder)) for _ in range(options.rounds)
            ]
            ours, baseline = map(list, zip(*rounds, strict=True))
            print(f"| `{case.label}` | {summary(ours)} | {summary(baseline)} |", flush=True)
            if case.compiles and options.first_use:
                first = cost(case.arguments, folder, NUMBA_CACHE_DIR=f"{scratch}/numba-{number}")
                print(f"| the same, on first use | {summary([first])} | | |", flush=True)


if __name__ == "__main__":
    main()
