import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from calibray import InputError, WaldoRegressor


def simulate(rows, seed):
    rng = np.random.default_rng(seed)
    theta = rng.uniform(0, 10, rows)
    events = np.arange(rows) + 1e6 * seed
    return pd.DataFrame({"a": rng.normal(theta), "b": rng.normal(theta), "event": events}), theta


@pytest.fixture(scope="module")
def model():
    return WaldoRegressor(_two_columns(), LinearRegression(), bounds=(0, 10)).fit(*simulate(6000, 0))


def _two_columns():
    return make_pipeline(make_column_transformer((StandardScaler(), [0, 1])), LinearRegression())


def test_one_wild_row_loses_its_set_and_leaves_the_others_theirs(model):
    X, theta = simulate(100, 1)
    plain = model.confidence_sets(X)
    X.loc[7, "b"] = 1e4
    sets, others = model.confidence_sets(X), np.arange(100) != 7
    assert sets.reason.tolist() == [
        *7 * [None],
        "unlike the calibration's rows: column 'b' is too high",
        *92 * [None],
    ]
    assert (sets.pieces[7], sets.contains(theta)[7], sets.contains(5)[7]) == ([], False, False)
    for name in "lower", "upper", "length":
        np.testing.assert_array_equal(getattr(sets, name), np.where(others, getattr(plain, name), np.nan))
    assert np.array_equal(sets.contains(theta), plain.contains(theta) & others)
    assert sets.to_table()["length"].is_valid().to_pylist() == others.tolist()
    assert sets.to_table()["pieces"].to_pylist() == sets.pieces
    with pytest.warns(UserWarning, match="row 8 is unlike"):
        assert np.isfinite(model.p_values(0, X)).all()


def test_another_unit_is_refused_by_name_unless_the_user_insists(model):
    X = simulate(200, 2)[0].eval("a = 1000 * (a + 5)")
    with pytest.raises(InputError, match=r"200 of 200 rows .* column 'a' is too high.* insist=True"):
        model.confidence_sets(X)
    with pytest.warns(UserWarning, match="may not cover"):
        assert model.confidence_sets(X, insist=True).is_withheld.all()


def test_withheld_sets_are_misses_in_a_diagnosis(model):
    X, theta = simulate(5000, 3)
    covered = model.confidence_sets(X).contains(theta)
    # The mean stays about right, so these rows would mostly be covered.
    X.loc[:999, ["a", "b"]] += [40, -40]
    found = model.diagnose(X, theta)
    assert found.withheld_share == pytest.approx(0.2)
    assert found.coverage == pytest.approx(covered[1000:].sum() / 5000)
    assert (found.verdict, found.is_unsafe) == ("fail", True)


@pytest.mark.parametrize("container", [np.asarray, pl.from_pandas, pa.table])
def test_a_column_that_the_regressor_ignores_is_not_checked(container):
    X, theta = simulate(1000, 0)
    model = WaldoRegressor(_two_columns(), bounds=(0, 10)).fit(container(X), theta)
    assert not model.confidence_sets(container(simulate(100, 9)[0])).is_withheld.any()
    with pytest.raises(InputError, match="too high"):
        model.confidence_sets(container(X + 100))


def test_missing_entries_are_refused_if_the_calibration_had_none():
    X, theta = simulate(2000, 0)
    model = WaldoRegressor(HistGradientBoostingRegressor(max_iter=10), bounds=(0, 10)).fit(
        X[["a", "b"]], theta
    )
    with pytest.raises(InputError, match="the number of missing entries is too high"):
        model.confidence_sets(X[["a", "b"]][:50].assign(b=np.nan))


def test_a_lost_column_is_refused_though_another_is_often_missing():
    X, theta = simulate(3000, 0)
    X = X[["a", "b"]].assign(b=X.b.where(np.arange(3000) % 3 > 0))
    model = WaldoRegressor(HistGradientBoostingRegressor(max_iter=10), bounds=(0, 10)).fit(X, theta)
    new = simulate(200, 1)[0][["a", "b"]]
    assert not model.confidence_sets(new.assign(b=np.nan)).is_withheld.any()
    with pytest.raises(InputError, match="the absence of column 'a' is too high"):
        model.confidence_sets(new.assign(a=np.nan))


def test_a_regressor_that_reads_the_rest_of_its_batch_is_refused():
    centred = make_pipeline(FunctionTransformer(lambda X: X - X.mean(axis=0)), LinearRegression())
    with pytest.raises(InputError, match="gives a row another answer among other rows"):
        WaldoRegressor(centred, bounds=(0, 10)).fit(*simulate(1000, 0))
