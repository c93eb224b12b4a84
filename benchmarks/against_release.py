"""Today's speed beside that of an earlier commit, whole processes taking turns in one environment.

    python benchmarks/against_release.py [--commit 6bbb0b6] [--rounds N] [--share S] [NAME]...

Each side runs its own built-in jobs. `paper` is `muon-best` with a share of its events: all take an hour.
"""

import argparse
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
PAPER_ROWS = {"split.train": 689_668, "split.calibration": 172_417, "split.test": 24_631}
PROBLEM = """
import calibray

def simulate(theta, rng):
    return rng.exponential(theta, (len(theta), 10))

def build():
    import torch

    return torch.nn.Sequential(torch.nn.Linear(10, 16), torch.nn.SiLU())

lifetime = [calibray.Parameter("lifetime", (1, 10))]
trees = calibray.Problem(lifetime, {"trees": calibray.BoostedTrees()}, simulate)
net = calibray.Problem(lifetime, {"net": calibray.Module(build, 16)}, simulate)
"""


@dataclass(frozen=True)
class Side:
    """A source tree, and a folder to work in, with the inputs that its own code wrote."""

    tree: Path
    folder: Path

    def seconds(self, *arguments, **environment):
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        environment = os.environ | {"PYTHONPATH": str(self.tree / "platform")} | environment
        start, quiet = time.perf_counter(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        done = subprocess.run([sys.executable, *arguments], cwd=self.folder, env=environment, **quiet)
        if done.returncode not in (0, 3):
            sys.exit(done.stderr.decode())
        return time.perf_counter() - start

    def calibray(self, line, **environment):
        return self.seconds("-m", "calibray", *shlex.split(line), **environment)

    def first_use(self, line):
        with tempfile.TemporaryDirectory() as cache:
            return self.calibray(line, NUMBA_CACHE_DIR=cache)

    def metrics(self):
        return json.loads((self.folder / "out/metrics.json").read_text())


def hodge(side, options):
    return {"the first `hodge`, 10 matrices (s)": side.first_use("hodge matrices-10.csv --out out.csv")}


def enumeration(side, options):
    return {"the first `data enumerate` (s)": side.first_use("data enumerate cicy --dimension 3 --out out")}


def intervals(side, options):
    line = "intervals model rows-1724170.csv --out out.csv"
    return {"`intervals`, 1.7 million CSV rows (s)": side.calibray(line)}


def small_job(side, options):
    return {"a user's job of 30,000 rows, with trees (s)": side.calibray("run trees.yaml --out out")}


def train_start(side, options):
    side.calibray("run net.yaml --out out")
    return {"a training of one epoch on Ray Train (s)": side.metrics()["stage_seconds"]["train-net"]}


def equivariant(side, options):
    side.calibray(
        "run cicy4-best --out out --set test_rows=1000 --set validation_rows=100 --set shares=0.05 "
        "--set 'models.equivariant.training={epochs: 3, epoch_rows: 40000}'"
    )
    [record] = side.folder.glob("out/stages/train-*/record.json")
    later = [epoch["seconds"] for epoch in json.loads(record.read_text())["epochs"][1:]]
    return {"`equivariant` on two workers (rows/s)": 40_000 / statistics.fmean(later)}


def paper(side, options):
    rows = {key: round(options.share * count) for key, count in PAPER_ROWS.items()}
    events = sum(rows.values())
    settings = " ".join(
        f"--set {key}={count}" for key, count in {**rows, "simulation.events": events}.items()
    )
    seconds = side.calibray(f"run muon-best --out out {settings}")
    files = (file for file in (side.folder / "out").rglob("*") if file.is_file())
    return {
        f"`muon-best`, {events:,} events (s)": seconds,
        "its disk (MB)": sum(file.stat().st_size for file in files) / 1e6,
    }


CASES = {
    each.__name__: each
    for each in (hodge, enumeration, intervals, small_job, train_start, equivariant, paper)
}


def prepared(tree, folder):
    folder.mkdir()
    side = Side(tree, folder)
    side.seconds(tree / "benchmarks/interface_inputs.py", folder)
    (folder / "decay.py").write_text(PROBLEM)
    (folder / "trees.yaml").write_text("{problem: 'decay:trees', simulation: {rows: 30000}}")
    one_epoch = "models: {net: {training: {epochs: 1}}}"
    (folder / "net.yaml").write_text(f"{{problem: 'decay:net', simulation: {{rows: 3000}}, {one_epoch}}}")
    return side


def summary(values):
    error = f" ± {statistics.stdev(values) / len(values) ** 0.5:,.1f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):,.1f}{error}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(CASES)}; by default all")
    parser.add_argument("--commit", default="6bbb0b6")
    parser.add_argument("--rounds", type=int, default=3, help="of each case that takes under a minute")
    parser.add_argument("--share", type=float, default=0.25)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        earlier, archive = Path(scratch) / "tree", Path(scratch) / "tree.tar"
        subprocess.run(["git", "-C", CHECKOUT, "archive", "-o", archive, options.commit], check=True)
        shutil.unpack_archive(archive, earlier)
        sides = prepared(earlier, Path(scratch) / "earlier"), prepared(CHECKOUT, Path(scratch) / "today")
        print(f"| | {options.commit} | today | ratio |\n|---|---|---|---|")
        for case in (CASES[name] for name in options.names or CASES):
            rounds = 1 if case in (equivariant, paper) else options.rounds
            found = [[case(side, options) for side in sides] for _ in range(rounds)]
            for label in found[0][0]:
                before, now = ([figures[label] for figures in side] for side in zip(*found, strict=True))
                print(
                    f"| {label} | {summary(before)} | {summary(now)} | {sum(now) / sum(before):.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
