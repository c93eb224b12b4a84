import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from calibray import InputError, Parameter, WaldoRegressor
from calibray.inference.space import Space


def simulate(rows, seed):
    rng = np.random.default_rng(seed)
    theta = rng.uniform(0, 10, rows)
    return pd.DataFrame({"x": rng.normal(theta), "noise": rng.random(rows)}), theta


def test_a_pipeline_on_a_data_frame_gets_valid_sets():
    model = clone(WaldoRegressor(make_pipeline(StandardScaler(), LinearRegression()), bounds=(0, 10)))
    model.fit(*simulate(40_000, 0))
    X, theta = simulate(20_000, 1)
    assert model.diagnose(X, theta).verdict == "pass"
    assert model.score(X, theta) > 0.85
    assert np.array_equal(model.p_values(theta, X) >= 0.1, model.confidence_sets(X, 0.9).contains(theta))


def test_the_variance_comes_from_residuals_out_of_sample():
    """One nearest neighbour has no residual at all on its own rows."""
    model = WaldoRegressor(KNeighborsRegressor(1)).fit(*simulate(5000, 2))
    X, theta = simulate(3000, 3)
    mean, variance = model.predict_moments(X)
    assert variance.mean() == pytest.approx(np.mean((mean - theta) ** 2), rel=0.2)


def test_training_rows_can_neither_calibrate_nor_diagnose():
    rows = simulate(2000, 4)
    model = WaldoRegressor(LinearRegression(), calibration_share=0).fit(*rows)
    with pytest.raises(InputError, match=r"call calibrate\(X, theta\) first"):
        model.confidence_sets(rows[0])
    with pytest.raises(InputError, match="already used to train"):
        model.calibrate(*rows)
    with pytest.raises(InputError, match="already used to train"):
        model.calibrate(*simulate(2000, 5)).diagnose(*rows)


def test_two_parameters():
    rng = np.random.default_rng(6)
    theta = rng.uniform(0, 10, (33_000, 2))
    X = rng.normal(theta @ [[1, 1], [0, 1]])
    model = WaldoRegressor(LinearRegression(), bounds=[(0, 10)] * 2).fit(X[:30_000], theta[:30_000])
    assert model.confidence_sets(X[30_000:]).contains(theta[30_000:]).mean() == pytest.approx(0.69, abs=0.04)


def test_a_logarithmic_parameter_is_resolved_in_every_decade():
    rng = np.random.default_rng(7)
    theta = 10 ** rng.uniform(0, 4, 12_000)
    model = clone(WaldoRegressor(LinearRegression(), bounds=[Parameter("mass", (1, 1e4), scale="log")]))
    model.fit(rng.normal(np.log(theta), 0.1)[:, None], theta)
    masses = np.array([3, 100, 3000])
    sets = model.confidence_sets(np.log(masses)[:, None])
    assert sets.length == pytest.approx(0.2 * masses, rel=0.15)
    assert model.waldo_.space.names == ["mass"]


@pytest.mark.parametrize(
    ("bounds", "theta", "cause"),
    [
        (None, np.arange(99.0).reshape(9, 11), "the limit is 10"),
        (Parameter("mass", (1, 9), scale="log"), np.arange(9.0), "row 1: theta is 0.0, but must be positive"),
    ],
)
def test_parameters_are_checked_before_training(bounds, theta, cause):
    with pytest.raises(InputError, match=cause):
        WaldoRegressor("no estimator", bounds=bounds).fit(np.ones((9, 1)), theta)


def test_ten_parameters_on_their_own_scales():
    bounds = [Parameter("mass", (1, 1e4), scale="log"), Parameter("planets", values=range(4))]
    bounds += [Parameter(name, (0, 10)) for name in "abcdefgh"]
    rng = np.random.default_rng(8)
    theta = Space(tuple(bounds)).draw(10_000, rng)
    X = rng.normal(np.column_stack([np.log(theta[:, 0]), theta[:, 1:]]), 0.1)
    model = clone(WaldoRegressor(LinearRegression(), DummyRegressor(), bounds=bounds, calibration_share=0.8))
    sets = model.fit(X[:8000], theta[:8000]).confidence_sets(X[8000:])
    assert model.predict(X) == pytest.approx(theta, rel=0.6, abs=0.6)
    # So few rows for ten parameters may err on the long side.
    assert 0.66 < sets.contains(theta[8000:]).mean() < 0.9
