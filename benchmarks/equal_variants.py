"""How often a comparison of equal variants reports a difference, or a failure of coverage.

    python benchmarks/equal_variants.py [--studies N]

The variants share a Gaussian measurement, and each adds noise of its own, as a design's readout does. Each
training has a small bias of its own. From the predictions on, a study is scored as a job scores it.
"""

import argparse

import numpy as np

from calibray.inference.parameters import Parameter
from calibray.inference.statistics.waldo import WaldoRoot
from calibray.inference.stored import FORMAT
from calibray.pipeline.assessment import CalibrationPlan, Predicted
from calibray.pipeline.measures import Length
from calibray.pipeline.splits import Role
from calibray.storage.columns import to_column
from calibray.studies.compare.repeats import Repeat, Scoring
from calibray.studies.compare.results import CompareResults
from calibray.training.predictions import Predictions

PARAMETERS, LEVEL = [Parameter("theta", (0, 10))], 0.683
VARIANTS, SEEDS, RESAMPLES, CALIBRATION_ROWS, TEST_ROWS = 5, 2, 10, 5000, 4000
RANGES = [(0, 10), (0, 3), (3, 10)]


def repeat(theta, measured, scoring, rng):
    mean = rng.normal(0.8, 0.02) * (measured - 5) + rng.normal(5, 0.05)
    table = Predictions(mean, np.ones((len(mean), 1, 1))).to_table().append_column("theta", to_column(theta))
    tables = {Role.CALIBRATION: table[:CALIBRATION_ROWS], Role.TEST: table[CALIBRATION_ROWS:]}
    predicted = Predicted(tables, PARAMETERS, {"waldo": WaldoRoot()}, CalibrationPlan(LEVEL, "adaptive", 0))
    return Repeat(
        assessment=predicted.assess(predicted.calibrate("waldo"), map),
        rmse=predicted.rmse()[0],
        values=scoring.values(predicted),
        resampled=[scoring.resampled(predicted, index) for index in range(RESAMPLES)],
        calibration_format=FORMAT,
    )


def study(seed):
    rng = np.random.default_rng(seed)
    scoring = Scoring(Length.of(PARAMETERS, LEVEL, "waldo"), RANGES, RESAMPLES, seed)
    theta = rng.uniform(0, 10, (CALIBRATION_ROWS + TEST_ROWS, 1))
    shared, repeats = rng.normal(theta), {}
    for name in map(str, range(VARIANTS)):
        measured = rng.normal(shared, 0.3)
        repeats[name] = [repeat(theta, measured, scoring, rng) for _ in range(SEEDS)]
    found = CompareResults(scoring.measure, repeats, {}, {})
    return (
        any(each.is_significant.any() for each in found.differences),
        any(each.fails for each in found.results.values()),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--studies", type=int, default=60)
    studies = parser.parse_args().studies
    differences, failures = np.sum([study(seed) for seed in range(studies)], axis=0)
    print(f"Of {studies} studies, {differences} report a difference and {failures} a failure.")


if __name__ == "__main__":
    main()
