"""Input that would give a wrong set is refused, with the row or range and the cause."""

import json

import numpy as np
import pytest
import safetensors.numpy

from calibray import InputError, Neyman, Waldo, diagnose_intervals
from calibray.inference.gaps import check_covered
from calibray.inference.space import Space
from calibray.inference.stored import ARRAYS
from calibray.storage.commits import committing


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        (0, np.nan, "theta is missing or NaN"),
        (0, 5.5, "theta is 5.5, outside the bounds, θ from -5 to 5"),
        (1, np.inf, "mean is inf, not a finite number"),
        (2, np.nan, "variance is missing or NaN"),
        (2, 0, "variance is 0.0, but must be positive"),
        (2, -1, "variance is -1.0, but must be positive"),
    ],
)
def test_a_bad_value_is_named_by_every_entry_point(toy, waldo, column, value, cause):
    rows = np.array(toy.simulate(500, 1))
    rows[column, 16] = value
    for call in (lambda *rows: Waldo.calibrate(*rows, toy.bounds), waldo.diagnose, waldo.p_values):
        with pytest.raises(InputError, match=f"^row 17: {cause}"):
            call(*rows)


@pytest.mark.parametrize(
    ("kept", "stretch"),
    [
        (lambda t: abs(t - 1.5) > 0.5, r"θ from (0\.99|1)\d* to 2"),
        (lambda t: t < 4, r"θ from (3\.99|4)\d* to 5"),
        (lambda t: t > -4.8, r"θ from -5 to -4\.(79|8)"),
    ],
)
def test_a_stretch_without_rows_is_named(toy, kept, stretch):
    rows = np.array(toy.simulate(20_000, 2))
    with pytest.raises(InputError, match=f"no row has {stretch}"):
        Waldo.calibrate(*rows[:, kept(rows[0])], toy.bounds)


def test_a_hole_among_two_parameters_is_named():
    theta = np.random.default_rng(3).random((10_000, 2))
    with pytest.raises(InputError, match=r"no row has θ1 from 0\.\d+ to 1 and θ2 from 0\.\d+ to 1"):
        check_covered(theta[theta.min(axis=1) < 0.7], Space.between([(0, 1), (0, 1)]))


def test_a_grid_with_points_missing_is_refused():
    theta = np.delete(np.linspace(0, 1, 21), [8, 9, 10, 11]).repeat(100)
    with pytest.raises(InputError, match=r"θ from 0\.35 to 0\.6"):
        check_covered(theta[:, None], Space.between((0, 1)))


def test_ordinary_spacings_are_no_gaps():
    rng = np.random.default_rng(4)
    designs = [rng.uniform(50, 8000, 200) for _ in range(200)] + [
        50 * 160 ** rng.random(300) for _ in range(200)
    ]
    designs += [np.linspace(55, 8000, 100_000), np.linspace(50, 8000, 6).repeat(50)]
    designs += [np.geomspace(50, 8000, 30).repeat(20), np.float32(np.linspace(50, 8000, 300))]
    for theta in designs:
        assert check_covered(theta[:, None], Space.between((50, 8000))) is None
    for _ in range(20):
        assert check_covered(rng.random((300, 2)), Space.between([(0, 1), (0, 1)])) is None


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"bounds": (5, -5)}, "low below high"),
        ({"bounds": (-5, np.inf)}, "must be finite"),
        ({"bounds": [(-5, 5)] * 2}, "bounds has shape"),
        (
            {"mean": np.zeros(499), "variance": np.ones(499)},
            "theta has 500 rows, but the predictions have 499",
        ),
        ({"variance": np.ones(3)}, r"variance has shape \(3,\)"),
        ({"mean": np.zeros((500, 2))}, r"mean has shape \(500, 2\)"),
        ({"mean": ["a"] * 500}, "mean must be an array of numbers"),
        ({"theta": np.ones(500)}, "the same value in every row"),
        ({"theta": np.eye(500, 11)}, "the limit is 10"),
        ({"theta": [], "mean": [], "variance": []}, "no rows"),
        ({"theta": [1, 2], "mean": [1, 2], "variance": [1, 1]}, "2 rows are too few"),
        ({"method": "splines"}, "one of adaptive, boosting, lightgbm"),
        ({"levels": [68.3]}, "between 0 and 1"),
    ],
)
def test_bad_arguments(toy, change, cause):
    with pytest.raises(InputError, match=cause):
        Waldo.calibrate(
            **dict(zip(("theta", "mean", "variance"), toy.simulate(500, 5), strict=True)) | change
        )


@pytest.mark.parametrize(
    ("matrix", "cause"), [([[1, 2], [2, 1]], "positive definite"), ([[1, 0], [0.5, 1]], "symmetric")]
)
def test_a_covariance_must_be_one(matrix, cause):
    theta, covariances = np.random.default_rng(6).random((300, 2)), np.tile(np.eye(2), (300, 1, 1))
    covariances[4] = matrix
    with pytest.raises(InputError, match=f"row 5: the covariance is not {cause}"):
        Waldo.calibrate(theta, theta, covariances)


def test_a_statistic_must_give_a_number_for_each_row():
    theta = np.linspace(0, 1, 200)
    with pytest.raises(InputError, match="one number for each of 200 rows"):
        Neyman.calibrate(lambda data, theta: data[:, None] - theta, theta, theta)
    with pytest.raises(InputError, match="the statistic is NaN at θ"):
        Neyman.calibrate(lambda data, theta: np.where(data > theta, np.nan, 0), theta, theta)


def test_intervals_must_have_their_ends_in_order():
    with pytest.raises(InputError, match=r"row 2: lower is 3\.0, above upper"):
        diagnose_intervals([0, 1], [0, 3], [1, 2])
    with pytest.raises(InputError, match="row 1: only one of lower and upper is missing"):
        diagnose_intervals([0, 1], [np.nan, 0], [1, 2])


def test_a_saved_model_gives_the_same_sets(toy, waldo, tmp_path):
    waldo.save(tmp_path / "model")
    names = {file.name for file in (tmp_path / "model").iterdir()}
    assert names == {"_manifest.json", "calibration.json", "calibration.safetensors"}
    _, mean, variance = toy.simulate(100, 7)
    loaded = Waldo.load(tmp_path / "model")
    assert (
        loaded.confidence_sets(mean, variance, 0.8).pieces
        == waldo.confidence_sets(mean, variance, 0.8).pieces
    )


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("calibration.json", lambda text: json.dumps({"format": 3}).encode(), "needs a newer calibray"),
        ("calibration.json", lambda text: text.replace(b"-5.0", b"-6.0"), "does not belong"),
        ("calibration.safetensors", lambda content: content[:-100], "is damaged"),
        ("calibration.safetensors", lambda content: content[:-9000] + bytes(9000), "is damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(waldo, tmp_path, name, spoil, cause):
    with committing(tmp_path / "model", "model") as folder:
        waldo.write(folder)
        (folder / name).write_bytes(spoil((folder / name).read_bytes()))
    with pytest.raises(InputError, match=cause):
        Waldo.load(tmp_path / "model")


@pytest.mark.parametrize("name", ["nodes_0", "levels", "critical_values", "row_hashes"])
@pytest.mark.parametrize(
    "spoil", [lambda array: array[None], lambda array: np.flip(array), lambda array: array.astype(np.int8)]
)
def test_a_calibration_with_arrays_of_another_form_is_refused(waldo, tmp_path, name, spoil):
    with committing(tmp_path / "model", "model") as folder:
        waldo.write(folder)
        arrays = safetensors.numpy.load((folder / ARRAYS).read_bytes())
        (folder / ARRAYS).write_bytes(safetensors.numpy.save(arrays | {name: spoil(arrays[name]).copy()}))
    with pytest.raises(InputError, match="is damaged"):
        Waldo.load(tmp_path / "model")


def test_a_masked_value_is_missing(waldo):
    with pytest.raises(InputError, match="row 2: mean is missing"):
        waldo.confidence_sets(np.ma.array([1.0, 2.0], mask=[False, True]), [1.0, 1.0])
