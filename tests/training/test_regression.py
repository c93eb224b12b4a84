import json

import lightgbm
import numpy as np
import pytest
import safetensors.numpy
import xgboost
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

from calibray.storage.columns import to_column
from calibray.storage.locations import Location
from calibray.training.regressors.learners import BoostedTrees, Estimator
from calibray.training.regressors.trees import BOOSTERS, scikit_learn_file
from calibray.training.settings import BoostingSettings, TreeSettings


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e6])
@pytest.mark.parametrize("booster", BOOSTERS)
def test_each_booster_finds_a_known_mean_and_variance_in_any_units(tmp_path, booster, unit):
    rng = np.random.default_rng(0)
    x = rng.integers(1, 4, (9000, 1)).astype(float)
    learner = BoostedTrees(BoostingSettings(booster=booster, mean={"trees": 50}, variance={"trees": 50}))
    predictor = learner.fit(to_column(x), unit * rng.normal(10 * x, x), seed=0)
    probe = to_column(np.array([[1.0], [2.0], [3.0]]))
    found = predictor.predict(probe)
    np.testing.assert_allclose(found.mean.ravel() / unit, [10, 20, 30], atol=0.25)
    np.testing.assert_allclose(found.covariance.ravel() / unit**2, [1, 4, 9], rtol=0.1)
    predictor.write(Location.of(tmp_path))
    assert learner.read(Location.of(tmp_path)).predict(probe).to_table() == found.to_table()


@pytest.mark.parametrize("loss", ["squared_error", "gamma"])
def test_stored_trees_predict_what_scikit_learn_does(loss):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(600, 4))
    estimator = HistGradientBoostingRegressor(loss=loss, max_iter=20).fit(x, np.exp(x[:, 0] * x[:, 1]))
    forest = BOOSTERS["scikit-learn"].read(scikit_learn_file(estimator))
    np.testing.assert_allclose(forest.predict(x), estimator.predict(x), rtol=1e-12)


def test_scikit_learns_trees_are_read_in_the_layout_of_format_1():
    stump = {
        "feature": [0, 0, 0],
        "threshold": [0.5, 0, 0],
        "value": [0.0, 1, 2],
        "left": [1, 1, 2],
        "right": [2, 1, 2],
        "roots": [0],
        "baseline": [10.0],
        "logarithmic": [False],
    }
    file = safetensors.numpy.save({name: np.array(values) for name, values in stump.items()})
    assert BOOSTERS["scikit-learn"].read(file).predict(np.array([[0.5], [0.6]])).tolist() == [11, 12]


@pytest.mark.parametrize("leaf_rows", [5, 1000], ids=["deep", "no split"])
@pytest.mark.parametrize("loss", ["squared_error", "gamma"])
@pytest.mark.parametrize("booster", ["xgboost", "lightgbm"])
def test_stored_trees_predict_what_their_booster_does(booster, loss, leaf_rows):
    """XGBoost's thresholds are values of the data, so some rows lie exactly on them."""
    rng = np.random.default_rng(1)
    x = np.column_stack([rng.normal(size=(600, 3)), rng.integers(-1, 3, 600)])
    settings = TreeSettings(trees=20, depth=5, leaf_rows=leaf_rows)
    file = BOOSTERS[booster].fit(x, np.exp(x[:, 0] * x[:, 1] / 4 + x[:, 3]), settings, loss, None)
    if booster == "xgboost":
        expected = xgboost.Booster(model_file=bytearray(file)).inplace_predict(x)
    else:
        expected = lightgbm.Booster(model_str=file.decode()).predict(x)
    np.testing.assert_allclose(BOOSTERS[booster].read(file).predict(x), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "index"),
    [
        ("left_children", 10**8),
        ("left_children", 0),
        ("right_children", -5),
        ("split_indices", 10**8),
        ("split_indices", 2**63),
    ],
)
def test_a_tree_that_points_astray_is_refused(name, index):
    x = np.arange(200.0)[:, None]
    model = json.loads(BOOSTERS["xgboost"].fit(x, x[:, 0], TreeSettings(trees=2), "squared_error", None))
    model["learner"]["gradient_booster"]["model"]["trees"][0][name][0] = index
    with np.errstate(invalid="ignore"), pytest.raises(ValueError, match=r"do not form trees|more features"):
        BOOSTERS["xgboost"].read(json.dumps(model).encode()).predict(x)


def test_a_model_that_memorises_gets_its_out_of_sample_variance():
    """One nearest neighbour has no error in sample, and twice the noise's variance out of it."""
    rng = np.random.default_rng(2)
    x = rng.uniform(size=(6000, 1))
    learner = Estimator(KNeighborsRegressor(1), variance=LinearRegression())
    found = learner.fit(to_column(x), x + rng.normal(size=x.shape), seed=0).predict(to_column(x[:50]))
    np.testing.assert_allclose(found.covariance, 2, rtol=0.1)


def test_two_parameters_get_their_full_covariance():
    rng = np.random.default_rng(3)
    x, covariance = rng.normal(size=(8000, 2)), np.array([[1, -1.2], [-1.2, 4]])
    theta = x + rng.multivariate_normal([0, 0], covariance, len(x))
    found = (
        Estimator(LinearRegression()).fit(to_column(x), theta, seed=0).predict(to_column(np.zeros((1, 2))))
    )
    np.testing.assert_allclose(found.covariance[0], covariance, rtol=0.06)


def test_a_variance_is_never_negative():
    rng = np.random.default_rng(4)
    x = rng.uniform(size=(500, 1))
    predictor = Estimator(LinearRegression()).fit(to_column(x), rng.normal(0, x**3), seed=0)
    assert predictor.predict(to_column(np.array([[-5.0]]))).covariance > 0


@pytest.mark.parametrize("learner", [BoostedTrees(), Estimator(ExtraTreesRegressor(2, random_state=5))])
def test_a_repeat_has_random_choices_of_its_own(learner):
    x = np.random.default_rng(0).normal(size=(400, 2))
    first, again, other = (learner.reseeded(seed).fit_mean(x, x.sum(1)).predict(-x) for seed in (1, 1, 2))
    assert (np.array_equal(first, again), np.allclose(first, other)) == (True, False)
    assert np.corrcoef(first, -x.sum(1))[0, 1] > 0.95
