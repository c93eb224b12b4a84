"""A run's models at the corners of its nuisance parameters: coverage by range of energy, on new events.

    python benchmarks/muon_corners.py RUN [--events N] [--geant4 FOLDER...]

Each range at each corner gets N events from the fast simulator, uniform in the logarithm of the energy. A
range is significantly low if an exact binomial test puts it over 3 points under the level, at a risk of 5%
for all the tests together (Bonferroni). A withheld set counts as a miss. `--geant4` adds one corner's.
"""

import argparse
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.stats import binom

import calibray
from calibray.guards.screening import Tally
from calibray.muon.files import read_events
from calibray.runs.jobs import JobFile
from calibray.storage.datasets import Dataset
from calibray.studies.loading import job_of

RANGES = list(pairwise((50, 200, 1000, 3000, 5500, 8000)))
ALLOWED, RISK, SEED = 0.03, 0.05, 1701


def judged(models, batches, level):
    """For each model, the events' energy and their sets' coverage and length; and any complaint."""
    tables, first = {name: [] for name in models}, next(iter(models.values()))
    tally, predictors = (
        Tally(first.safeguards.envelope),
        {each.record.model: each for each in models.values()},
    )
    for events in batches:
        tally.add(measured := first.measure(events))
        found = {name: each.predict(events, "cpu") for name, each in predictors.items()}
        for name, model in models.items():
            sets = model.sets(found[model.record.model], measured, level)
            columns = {
                "energy": events.energy,
                "covered": sets.contains(events.energy),
                "length": sets.length,
            }
            tables[name].append(pa.table(columns))
    return {name: pa.concat_tables(parts).to_pandas() for name, parts in tables.items()}, tally.complaint()


def in_ranges(table):
    """Those that hold events."""
    parts = {f"{low} to {high}": table[table.energy.between(low, high)] for low, high in RANGES}
    return {label: part for label, part in parts.items() if len(part)}


def show(samples, level):
    """`samples` has what `judged` gives, by a label."""
    first, tests = next(iter(samples.values()))[0], []
    print("| model | sample |", " | ".join(in_ranges(next(iter(first.values())))), "| all |")
    for name in first:
        for label, (tables, _) in samples.items():
            parts = in_ranges(tables[name]).values()
            cells = [
                f"{100 * each.covered.mean():.1f} ± {100 * each.covered.sem():.1f}"
                for each in [*parts, tables[name]]
            ]
            print(f"| `{name}` | {label} |", " | ".join(cells), "|")
            tests += [
                (binom.cdf(each.covered.sum(), len(each), level - ALLOWED), name, label) for each in parts
            ]
        whole = [in_ranges(tables[name]).values() for tables, _ in samples.values()]
        lengths = [
            np.nanmean(np.concatenate([each.length for each in parts])) for parts in zip(*whole, strict=True)
        ]
        print(f"| `{name}` | mean length |", " | ".join(f"{each:.0f}" for each in lengths), "| |")
    p, name, label = min(tests)
    low = sum(each[0] < RISK / len(tests) for each in tests)
    print(
        f"{low} of {len(tests)} ranges are significantly low. The least p-value is {p:.2g}: {name}, {label}."
    )
    refusals = [f"{label}: {complaint}" for label, (_, complaint) in samples.items() if complaint]
    print(*refusals or ["The check of new data takes every sample."], sep="\n", flush=True)


def at_corner(simulation, values, events):
    for energies in RANGES:
        changes = {
            "engine": "fast",
            "events": events,
            "seed": SEED,
            "spectrum": "log",
            "energy_gev": energies,
        }
        yield from simulation.at(values).model_copy(update=changes).batches(rows=1000)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("run", type=Path)
    parser.add_argument("--events", type=int, default=2000)
    parser.add_argument("--geant4", nargs="*", default=[])
    given = parser.parse_args()
    job = job_of(JobFile.read(str(given.run / "job.yaml")))
    models = {
        each.name: calibray.load_model(each, insist=True).stored
        for each in sorted(given.run.glob("models/*"))
    }
    if given.geant4:
        show({"Geant4": judged(models, read_events(Dataset.open(*given.geant4)), job.level)}, job.level)
    if not given.events:
        raise SystemExit
    nuisance, samples = job.simulation.nuisance, {}
    print("Corners are", ", ".join(nuisance))
    for corner in product(*nuisance.values()):
        events = at_corner(job.simulation, dict(zip(nuisance, corner, strict=True)), given.events)
        samples[", ".join(f"{value:g}" for value in corner)] = judged(models, events, job.level)
    show(samples, job.level)
