"""examples/workspace.py on an ATLAS sbottom search: its time beside pyhf's toys, its limit, and its coverage.

    python benchmarks/workspace_limit.py [FILE] [--out DIR]

FILE is region A of HEPData record 89408, with the signal model 1400, 950, 60.
"""

import argparse
import itertools
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyhf

import calibray

ROOT = Path(__file__).absolute().parents[1]
sys.path.insert(0, str(ROOT))

from examples import workspace  # noqa: E402

RANGES = {"mu_SIG": (0, 4), "mu_ttbar": (0.5, 1.5)}
# pyhf's default is 2,000 toys under each of two hypotheses, at every value of a scan.
SCANNED, PYHF_TOYS, TIMED_TOYS = 13, 4000, 40
COVERAGE_TOYS = 4000


def beside_pyhf(file, seconds):
    spec = pyhf.Workspace(json.loads(file.read_text()))
    model = spec.model()
    calculator = pyhf.infer.calculators.ToyCalculator(
        spec.data(model), model, ntoys=TIMED_TOYS // 2, track_progress=False
    )
    start = time.process_time()
    calculator.distributions(1.0)
    each = (time.process_time() - start) / TIMED_TOYS
    whole = each * PYHF_TOYS * SCANNED
    print(
        f"pyhf: {each:.2f} s a toy, {whole / 3600:.1f} hours on a core: {whole / seconds:.0f} times as long"
    )
    scan = np.geomspace(0.45, 2.8, 20)
    observed, expected = pyhf.infer.intervals.upper_limits.upper_limit(spec.data(model), model, scan)
    print(f"pyhf's asymptotic limit: {observed:.2f}; expected {np.round(expected, 2)}")


def coverage(problem, model):
    """Of new toys, whose constrained parameters are drawn from their constraints."""
    rng = np.random.default_rng(1)
    error = 100 * np.sqrt(0.05 * 0.95 / COVERAGE_TOYS)
    print(f"| mu_SIG | mu_ttbar | CLs limit | plain limit | set (%, ± {error:.1f}) |\n|---|---|---|---|---|")
    for point in itertools.product((0.4, 0.8, 1.5, 3.0), (0.5, 1.0, 1.5)):
        counts = problem.simulate(np.tile(point, (COVERAGE_TOYS, 1)), rng)
        covers = [model.limits(counts, cls=cls).observed >= point[0] for cls in (True, False)]
        covers.append(model.confidence_sets(counts, 0.95).contains(np.full(COVERAGE_TOYS, point[0])))
        print("|", " | ".join([*map(str, point), *(f"{100 * each.mean():.1f}" for each in covers)]), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    default = ROOT.parent / "shared/data/atlas-sbottom-A-1400-950-60.json"
    parser.add_argument("file", nargs="?", type=Path, default=default)
    parser.add_argument("--out", help="a run folder to keep")
    options = parser.parse_args()
    if not options.file.is_file():
        return print(f"skipped, since there is no {options.file}")
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        problem, observed = workspace.read(options.file, RANGES)
        run = calibray.run(problem, out=options.out or scratch, **workspace.SETTINGS)
        limits, seconds = run.models["net"].limits(observed), time.perf_counter() - start
        print(run.table)
        print(f"calibray: {seconds:.0f} s for {limits.observed[0]:.2f}; expected {limits.expected.round(2)}")
        beside_pyhf(options.file, seconds)
        return coverage(problem, run.models["net"])


if __name__ == "__main__":
    main()
