"""Sets for whole numbers, against brute force and against laws whose coverage is known exactly."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from calibray.cicy.reading.validation import valid_batch
from calibray.cicy.sets.assessment import SetsAssessment
from calibray.cicy.sets.classes import Classes, NumberCalibration
from calibray.cicy.sets.extent import UNLISTED, Extent
from calibray.errors import InputError

VALUES = np.arange(20, 200)
# Large values are rare, and only they are often predicted wrongly.
PRIOR = 0.93**VALUES / np.sum(0.93**VALUES)
SPREAD = (VALUES / 75) ** 3


def drawn(rows, seed):
    rng = np.random.default_rng(seed)
    which = rng.choice(len(VALUES), rows, p=PRIOR)
    return VALUES[which], np.round(rng.normal(VALUES[which], SPREAD[which])), np.ones(rows)


@pytest.mark.parametrize(("level", "bound"), [(0.9, 0.85), (0.99, 0.98), (0.999, 0.998)])
def test_every_class_covers_the_rare_large_values_too(level, bound):
    """Exactly: θ is held when its rounded error is within its class's critical value."""
    coverages = []
    for seed in range(20):
        classes = NumberCalibration.of("h31", *drawn(30_000, seed)).classes(level)
        which = classes.index(VALUES)
        held = 2 * stats.norm.cdf((np.floor(classes.critical[which]) + 0.5) / SPREAD) - 1
        coverages.append(np.bincount(which, PRIOR * held) / np.bincount(which, PRIOR))
        assert classes.rows.min() >= max(500, 4.99 / (1 - level))
        assert (classes.rows.sum(), classes.critical[0]) == (30_000, 0)
    top = [each[-1] for each in coverages]
    assert np.sum(np.concatenate(coverages) < bound) <= 1
    assert level - 0.1 * (1 - level) < np.mean(top) < 1 - (1 - level) / 4


@given(st.integers(0, 2**32 - 1), st.integers(1, 2))
def test_a_set_is_the_prediction_and_every_value_whose_class_accepts_it(seed, step):
    rng = np.random.default_rng(seed)
    lows = np.unique(rng.integers(0, 30, 4))
    classes = Classes(lows, lows, rng.integers(0, 4, len(lows)) * 2.5, step)
    predicted, deviation = rng.integers(0, 40, 9).astype(float), rng.choice([0.2, 0.4, 1.1], 9)
    for found, value, scale in zip(
        classes.sets(predicted, deviation).to_pylist(), predicted, deviation, strict=True
    ):
        possible = np.arange(lows[0] + lows[0] % step, 60, step)
        accepted = possible[np.abs(possible - value) / scale <= classes.critical[classes.index(possible)]]
        assert found == sorted({*accepted, value})


def test_few_rows_make_one_class_and_serve_only_low_levels():
    calibration = NumberCalibration.of("h11", *drawn(999, 0))
    assert calibration.classes(0.99).lows.tolist() == [1]
    with pytest.raises(InputError, match="needs at least 5,000 calibration rows, and there are 999"):
        calibration.classes(0.999)


def test_the_diagnosis_passes_true_sets_and_finds_bare_predictions_wanting_at_the_top():
    classes = NumberCalibration.of("h31", *drawn(60_000, 0)).classes(0.99)
    true, predicted, deviation = drawn(60_000, 1)
    sound = SetsAssessment.of("h31", true, classes.sets(predicted, deviation), classes, 0.99)
    assert sound.diagnosis.verdict == "pass"
    assert (sound.top_hundredth.rows, sound.top_hundredth.high) == (600, true.max())
    # Only the top class is left bare, so that the coverage of all rows is still close to the level.
    top_is_bare = Classes(classes.lows, classes.rows, np.append(classes.critical[:-1], 0), 1)
    bare = SetsAssessment.of("h31", true, top_is_bare.sets(predicted, deviation), classes, 0.99)
    assert (bare.diagnosis.verdict, bare.diagnosis.coverage > 0.99) == ("fail", True)
    assert bare.diagnosis.worst.box[0][0] > 95
    single = SetsAssessment.of("h31", true, pa.array(predicted[:, None].tolist()), classes, 0.99)
    assert (single.single_share, single.diagnosis.coverage) == (1, pytest.approx(np.mean(true == predicted)))


def test_the_extent_of_the_list_is_that_of_its_members(threefolds, threefold_batch):
    connected = threefold_batch[threefolds["h11"].is_valid().to_numpy()]
    assert Extent.of([connected[:100], connected[100:]]) == Extent.of_list(3)


def test_a_matrix_gets_no_set_beyond_the_extent_or_outside_the_list():
    extent = Extent.of([valid_batch([[[5]], [[1, 1], [1, 4]], [[2, 2, 3]]])])
    reasons = extent.reasons(valid_batch([[[3, 3]], [[1, 5]], [[2], [2], [2], [2]]]))
    assert reasons[:2] == [None, UNLISTED]
    assert "number of rows is 4, and in the network's data it was from 1 to 2" in reasons[2]
    assert Extent.of([valid_batch([[[1, 5]], [[3, 3]]])]).reasons(valid_batch([[[1, 5]]])) == [None]
