"""The models that `cnn_curve.py` trained on the fast simulator, calibrated and judged on Geant4 events.

    python benchmarks/cnn_geant4.py FOLDER UNIFORM_EVENTS [--extra OTHER_EVENTS...]

T″ is the second half of the uniform events. T′ is the first half, and those under `--extra`, such as a sample
of low energies. Errors are the spread over random halves of both, the same for every model, each calibrated
anew. A bootstrap would draw copies, which a calibration merges.
"""

import argparse
from pathlib import Path

import numpy as np
from cnn_curve import JOBS, judged, model_of
from joblib import Parallel, delayed

from calibray.muon.files import read_events
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location

RESAMPLES = 30


def predicted(name, folder, data):
    """The true energy, the mean and the variance of each event."""
    model, parts = model_of(name), []
    predictor = model.learner.read(Location.of(folder / name)).on(None)
    for events in read_events(data):
        found = predictor.predict(model.encode(events))
        parts.append([events.energy, found.mean[:, 0], found.covariance[:, 0, 0]])
    return np.hstack(parts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("uniform")
    parser.add_argument("--extra", nargs="*", default=[])
    given = parser.parse_args()
    uniform, rng = Dataset.open(given.uniform), np.random.default_rng(0)
    sources = [uniform, *map(Dataset.open, given.extra)]
    test = np.arange(uniform.rows // 2, uniform.rows)
    calibration = np.delete(np.arange(sum(each.rows for each in sources)), test)
    draws = [[rng.permutation(rows)[::2] for rows in (calibration, test)] for _ in range(RESAMPLES)]
    print(f"{len(calibration):,} events in T′ and {len(test):,} in T″")
    print("| model | RMSE | coverage (%) | binned length | less that of `features` |")
    found = {}
    for name in JOBS:
        rows = np.hstack([predicted(name, given.folder, each) for each in sources])
        samples = [(rows[:, first], rows[:, second]) for first, second in [(calibration, test), *draws]]
        results = Parallel(-1)(delayed(judged)(*each) for each in samples)
        found[name] = np.array([[each["rmse"], 100 * each["coverage"], each["mean"]] for each in results])
        columns = *found[name].T, (found[name] - found["features"])[:, 2]
        cells = (
            f"{each[0]:.{digits}f} ± {each[1:].std(ddof=1):.{digits}f}"
            for each, digits in zip(columns, (0, 1, 0, 0), strict=True)
        )
        print(f"| `{name}` |", " | ".join(cells), "|", flush=True)
