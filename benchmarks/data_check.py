"""The check of new data against T′: what it takes from the simulator's own rows, and what it refuses.

    python benchmarks/data_check.py arrays
    python benchmarks/data_check.py muons [GEANT4_EVENTS...]

Each cell gives the outlying rows and the withheld sets, in per cent, as the highest over several T′ for rows
that should pass, and as the lowest for those that should not. A sample is refused if significantly over 5% of
its rows are outlying.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
from outlier_problems import PROBLEMS, hard_places

from calibray.guards.envelope import Envelope
from calibray.guards.quantities import ArrayQuantities
from calibray.guards.screening import Tally, reasons
from calibray.guards.sets import has_reason
from calibray.inference.space import Space
from calibray.muon.events import Deposits, Events
from calibray.muon.files import read_events
from calibray.muon.guards.quantities import QUANTITIES, measure
from calibray.muon.readout import Readout
from calibray.muon.simulation import Simulation
from calibray.storage.datasets import Dataset

LEVEL = 0.683
ARRAY_ROWS, ARRAY_SEEDS, TOYS = (500, 2000, 15_000), 3, 4000
MUON_ROWS = (1000, 4000, 14_000, 56_000)
BEAMS = {
    "uniform": {"events": 8000},
    "falling as 1/E": {"events": 8000, "spectrum": "log"},
    "50 GeV": {"events": 20_000, "energy_gev": (50, 50)},
    "8 TeV": {"events": 4000, "energy_gev": (8000, 8000)},
}
ANGLED = {
    "a spread of 1 mrad": {"events": 50, "angle_spread_mrad": 1},
    "a tilt of 1 mrad": {"events": 50, "tilt_mrad": 1},
    "a tilt of 1 mrad, falling as 1/E": {"events": 500, "tilt_mrad": 1, "spectrum": "log"},
    "a tilt of 1 mrad, 500 GeV": {"events": 500, "tilt_mrad": 1, "energy_gev": (500, 500)},
    "a tilt of 0.5 mrad": {"events": 500, "tilt_mrad": 0.5},
}


def shares(envelope, values):
    outlying = Tally(envelope).add(values).outlying / len(values)
    return outlying, has_reason(reasons(envelope, values, LEVEL)).mean()


def cell(found, worst):
    return "{:.1f}, {:.2f}".format(*100 * worst(found, axis=0))


def arrays():
    print("| simulator |", " | ".join(f"{rows:,} rows" for rows in ARRAY_ROWS), "| × 1000 |")
    for name, (parameters, simulate) in PROBLEMS.items():
        cells = []
        for rows in ARRAY_ROWS:
            own, scaled = [], []
            for rng in map(np.random.default_rng, range(200, 200 + ARRAY_SEEDS)):
                x = simulate(theta := rng.random((rows, parameters)), rng).astype(float)
                kind, space = ArrayQuantities.of(["x"], x.shape[1:]), Space.between([(0, 1)] * parameters)
                envelope = Envelope.fit(kind.quantities, kind.measure(x), theta, space)
                for place in hard_places(parameters, rng):
                    toys = simulate(np.tile(place, (TOYS, 1)), rng).astype(float)
                    own.append(shares(envelope, kind.measure(toys)))
                scaled.append(shares(envelope, kind.measure(1000 * x[:500])))
            cells.append(cell(own, np.max))
        print(f"| {name} |", " | ".join(cells), f"| {cell(scaled, np.min)} |", flush=True)


def overlaid(events):
    pairs = []
    for one, other in ((events[row], events[row + 1]) for row in range(0, len(events) - 1, 2)):
        cell, hit = np.unique(np.append(one.cell, other.cell), return_inverse=True)
        pairs.append(Deposits(cell, np.bincount(hit, np.append(one.deposit, other.deposit))))
    return Events.from_deposits(pairs, events.detector)


def smeared(events):
    noise = np.random.default_rng(0).normal(0, 0.003, len(events.deposit))
    return replace(events, deposit=np.maximum(events.deposit + noise, 0).astype(np.float32))


CHANGES = {
    "in MeV": lambda events: replace(events, deposit=events.deposit * 1000),
    "in TeV": lambda events: replace(events, deposit=events.deposit / 1000),
    "3 MeV of noise in all cells, cut at 3σ": lambda events: Readout().read(events, 0),
    "3 MeV of noise in the cells that are hit": smeared,
    "two muons overlaid": overlaid,
    "empty": lambda events: replace(events, offsets=0 * events.offsets),
}


def muons(geant4):
    measured, theta, measuring, start = [], [], 0.0, time.process_time()
    for events in Simulation(events=max(MUON_ROWS), seed=101).batches():
        before = time.process_time()
        measured.append(measure(events))
        measuring += time.process_time() - before
        theta.append(events.energy[:, None])
    simulating, start = time.process_time() - start - measuring, time.process_time()
    values, theta, space = np.vstack(measured), np.vstack(theta), Space.between((50, 8000))
    envelopes = [
        [
            Envelope.fit(QUANTITIES, values[first : first + rows], theta[first : first + rows], space)
            for first in range(0, len(theta), rows)[:4]
        ]
        for rows in MUON_ROWS
    ]
    fitting = time.process_time() - start

    def show(name, batches, worst):
        sample = np.vstack([measure(events) for events in batches])
        cells = [cell([shares(each, sample) for each in group], worst) for group in envelopes]
        refused = sum(bool(Tally(each).add(sample).complaint()) for group in envelopes for each in group)
        print(f"| {name} | {len(sample):,} |", " | ".join(cells), f"| {refused} |", flush=True)

    header = " | ".join(f"{rows:,} in T′" for rows in MUON_ROWS)
    print(f"| sample | events | {header} | refusals of {sum(map(len, envelopes))} |")
    for name, settings in BEAMS.items():
        show(name, Simulation(seed=102, **settings).batches(), np.max)
    for path in geant4:
        show(path, read_events(Dataset.open(path)), np.max)
    plain = list(Simulation(events=500, seed=103).batches())
    for name, change in CHANGES.items():
        show(name, map(change, plain), np.min)
    for name, settings in ANGLED.items():
        show(name, Simulation(seed=104, **settings).batches(), np.min)
    print(f"CPU s for {len(theta):,} events: {simulating:.1f} to simulate, {measuring:.1f} to measure;")
    print(f"{fitting:.2f} to fit all the envelopes")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("kind", choices=["arrays", "muons"])
    parser.add_argument("geant4", nargs="*")
    given = parser.parse_args()
    arrays() if given.kind == "arrays" else muons(given.geant4)
