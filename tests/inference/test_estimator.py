import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

from calibray import InputError, Parameter, Waldo, WaldoRegressor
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


@pytest.mark.filterwarnings("ignore")
def test_the_checks_of_scikit_learn():
    """Their samples are too small to hold rows back from."""
    results = check_estimator(WaldoRegressor(Ridge(), DummyRegressor(), calibration_share=0), on_fail=None)
    assert {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"} == {}


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.table,
        sparse.coo_matrix,
        lambda frame: frame.to_numpy().tolist(),
        lambda frame: torch.tensor(frame.to_numpy(), requires_grad=True),
    ],
    ids=["polars", "arrow", "sparse", "lists", "tensor"],
)
def test_every_container_gives_the_same_sets(convert):
    X, theta = simulate(600, 9)
    model = WaldoRegressor(LinearRegression(tol=1e-12), bounds=(0, 10))
    expected = clone(model).fit(X.to_numpy(), theta).confidence_sets(X.to_numpy()).length
    model.fit(convert(X), torch.tensor(theta, requires_grad=True))
    assert model.confidence_sets(convert(X)).length == pytest.approx(expected, rel=1e-4)


def test_the_default_variance_learns_from_text_and_from_wide_sparse_matrices():
    rng = np.random.default_rng(10)
    theta, is_barrel = rng.uniform(0, 100, 3000), np.arange(3000) % 2 == 0
    X = pd.DataFrame(
        {"x": rng.normal(theta, 3 - 2 * is_barrel), "part": np.where(is_barrel, "barrel", "cap")}
    )
    X["tower"] = pd.Categorical(rng.integers(400, size=3000))
    encoder = make_column_transformer(("passthrough", ["x"]), (OneHotEncoder(), ["part", "tower"]))
    for regressor, inputs in (
        (make_pipeline(make_column_transformer(("passthrough", ["x"])), Ridge()), X),
        (Ridge(10), sparse.csr_array(encoder.fit_transform(X))),
    ):
        variance = (
            WaldoRegressor(regressor, calibration_share=0).fit(inputs, theta).predict_moments(inputs)[1]
        )
        assert [variance[is_barrel].mean(), variance[~is_barrel].mean()] == pytest.approx([1, 9], rel=0.4)


def test_what_lies_under_a_mask_is_missing():
    X, theta = simulate(600, 11)
    model = WaldoRegressor(DecisionTreeRegressor(max_depth=4), random_state=None).fit(X.to_numpy(), theta)
    for hidden in (-99, 99):
        row = np.ma.array([[hidden, 0]], mask=[[True, False]])
        assert model.predict(row) == model.predict(list(row)) == model.predict([[np.nan, 0]])
    with pytest.raises(InputError, match="row 1: mean is missing"):
        Waldo.calibrate(theta, list(np.ma.array(theta[:, None], mask=theta == theta[0])), np.ones(600))


class Spy(LinearRegression):
    def fit(self, X, y, sample_weight=None, truth=None, note=None):
        assert note == "kept"
        assert np.array_equal(truth, y)
        assert sample_weight == pytest.approx(sample_weight[0] * (1 + y) / (1 + y[0]))
        return super().fit(X, y)


@pytest.mark.parametrize(
    ("regressor", "prefix"),
    [
        (Spy(), ""),
        (make_pipeline(StandardScaler(), Spy()), "spy__"),
        (GridSearchCV(Spy(), {}, cv=2, error_score="raise"), ""),
    ],
    ids=["plain", "pipeline", "search"],
)
def test_fit_parameters_reach_the_regressor_with_their_rows(regressor, prefix):
    X, theta = simulate(500, 12)
    options = {f"{prefix}truth": theta, f"{prefix}note": "kept"}
    WaldoRegressor(regressor, DummyRegressor()).fit(X, theta, 1 + theta, **options)


@pytest.mark.parametrize("kind", ["copies", "near copies", "labelled near copies"])
def test_related_rows_stay_on_one_side_of_every_split(kind):
    """A nearest neighbour that has seen a row's copy has no residual, and its sets would be points."""
    rng, (X, theta) = np.random.default_rng(13), simulate(3000, 13)
    groups = rng.permutation(np.repeat(np.arange(3000), 3))
    X, theta = X.to_numpy()[groups] + (kind != "copies") * rng.normal(0, 1e-6, (9000, 2)), theta[groups]
    if kind == "labelled near copies":
        theta = theta + rng.normal(0, 1e-9, 9000)
    model = WaldoRegressor(KNeighborsRegressor(1), DummyRegressor(), bounds=(0, 10))
    model.fit(X, theta, groups=groups if kind == "labelled near copies" else None)
    X, theta = simulate(5000, 14)
    mean, variance = model.predict_moments(X.to_numpy())
    assert variance.mean() == pytest.approx(np.mean((mean - theta) ** 2), rel=0.15)
    # With 1,200 rows to calibrate on, sets err on the long side.
    assert 0.66 < model.confidence_sets(X.to_numpy()).contains(theta).mean() < 0.8
    assert model.waldo_.settings.effective_rows == pytest.approx(1200, rel=0.2)


def test_sets_cover_the_weighted_population():
    """Noise of deviation 1 or 3 that the inputs do not show. Rows of negative weight cancel the wide half."""
    rng = np.random.default_rng(15)
    theta = rng.uniform(0, 100, 60_000)
    deviation, weights = np.tile([[1, 1, 1, 1, 3, 3], [1, 1, 1, 1, 1, -1]], 10_000)
    model = WaldoRegressor(LinearRegression(), DummyRegressor(), bounds=(0, 100), calibration_share=0.8)
    model.fit(rng.normal(theta, deviation)[:, None], theta, 1e-9 * weights)
    assert model.confidence_sets([[30], [50], [70]]).length == pytest.approx(2, rel=0.08)


def test_a_fitted_model_is_left_as_it_is():
    X, theta = simulate(3000, 16)
    fitted = LinearRegression().fit(X, 1 + theta)
    X, theta = simulate(6000, 17)
    model = WaldoRegressor(FrozenEstimator(fitted), bounds=Parameter("mass", (1, 11), scale="log"))
    model.fit(X, 1 + theta)
    X, theta = simulate(5000, 18)
    assert np.array_equal(model.predict(X), fitted.predict(X))
    assert model.confidence_sets(X).contains(1 + theta).mean() == pytest.approx(0.69, abs=0.03)
