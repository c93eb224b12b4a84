"""CPU time an event of Geant4 and of the fast simulator, files written, and of the 28 features.

    python benchmarks/muon_simulators.py [ROUNDS]

The simulators take turns on one core, a shard of 50 and of 2,000 events in each round, so that they share
whatever else the machine is doing. Geant4's start-up is measured apart and left out of its time.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial

import numpy as np

from calibray.muon.features import features
from calibray.muon.files import read_events
from calibray.muon.simulation import Simulation
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location

SHARD_EVENTS = {"geant4": 50, "fast": 2000}


def cpu_seconds(work: Callable[[], object]) -> float:
    """Of this process and its children."""
    before = sum(os.times()[:4])
    work()
    return sum(os.times()[:4]) - before


def report(name: str, seconds: list[float]) -> tuple[float, float]:
    mean, error = np.mean(seconds), np.std(seconds, ddof=1) / np.sqrt(len(seconds))
    print(f"{name:<12}{1000 * mean:10.3f} ± {1000 * error:.3f} ms an event")
    return mean, error / mean


def main(rounds: int) -> None:
    one_slow_muon = partial(Simulation, events=1, energy_gev=(10, 10))
    features(next(one_slow_muon(engine="fast").batches()))
    start_up = cpu_seconds(lambda: list(one_slow_muon(engine="geant4").batches()))
    seconds: dict[str, list[float]] = {"geant4": [], "fast": [], "features": []}
    with tempfile.TemporaryDirectory() as scratch:
        for shard in range(rounds):
            for engine, count in SHARD_EVENTS.items():
                simulation = Simulation(engine=engine, events=rounds * count, shard_events=count, seed=77)
                spent = cpu_seconds(partial(simulation.write_shard, shard, Location.of(scratch) / engine))
                seconds[engine].append((spent - start_up * (engine == "geant4")) / count)
        for events in read_events(Dataset.open(f"{scratch}/fast"), rows=2000):
            seconds["features"].append(cpu_seconds(partial(features, events)) / len(events))
    (slow, slow_error), (fast, fast_error), _ = (report(name, values) for name, values in seconds.items())
    print(f"ratio       {slow / fast:10.0f} ± {slow / fast * np.hypot(slow_error, fast_error):.0f}")
    print(f"Geant4 takes {start_up:.1f} s more to start, once a shard.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 6)
