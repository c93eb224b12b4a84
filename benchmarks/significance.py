"""A true 5σ from a hundred million toys of a Gaussian measurement: what it reads, how soon, in what memory.

python benchmarks/significance.py [--toys 1e8] [--model net|deep|trees|line]
"""

import argparse
import tempfile
import threading
import time

import psutil
from peak_memory import memory
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from torch import nn

import calibray

SIGMAS = [3.0, 4.0, 5.0, 8.0]
MODELS = {
    "net": calibray.Module(lambda: nn.Sequential(nn.Linear(1, 16), nn.SiLU()), 16, components=1),
    "deep": calibray.Module(
        lambda: nn.Sequential(nn.Linear(1, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU()), 64
    ),
    "trees": calibray.BoostedTrees(),
    "line": calibray.Estimator(LinearRegression(), DummyRegressor()),
}


def watch_memory(readings):
    while True:
        readings.append((time.perf_counter(), memory(psutil.Process())))
        time.sleep(2)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--toys", type=float, default=1e8)
    parser.add_argument("--model", choices=MODELS, default="deep")
    options, readings = parser.parse_args(), []
    name = options.model
    problem = calibray.Problem(
        [calibray.Parameter("mu", (0, 10))], {name: MODELS[name]}, lambda theta, rng: rng.normal(theta)
    )
    threading.Thread(target=watch_memory, args=[readings], daemon=True).start()
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        run = calibray.run(problem, 60_000, out, toys={"count": options.toys, "models": name})
        end, found = time.perf_counter(), run.models[name].significance(SIGMAS)
    for true, sigma, is_floor in zip(SIGMAS, found.sigma, found.is_floor, strict=True):
        print(f"a true {true:g}σ reads {'at least ' * bool(is_floor)}{sigma:.2f}")
    seconds = run.metrics["stage_seconds"][f"toys-{name}"]
    print(f"{end - start:.0f} s for the whole job, of which {seconds:.0f} s for {options.toys:,.0f} toys")
    for label, until in ("first", end - 2 * seconds / 3), ("last", end):
        peak = max((each for when, each in readings if until - seconds / 3 < when <= until), default=0)
        print(f"peak memory in the {label} third of that time: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
