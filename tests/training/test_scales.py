"""Learning a parameter over four decades, and one with listed values, each measured in closed form."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor
from torch import nn

from calibray import BoostedTrees, Estimator, Module, Parameter
from calibray.storage.columns import to_column
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location
from calibray.storage.tables import write_table
from calibray.training.networks.heads import MixtureHead
from calibray.training.networks.learner import NetworkLearner
from calibray.training.scales import Scales
from calibray.training.settings import TrainingSettings

RESOLUTION = 0.2
DECADES = np.array([10.0, 100, 1000])


def simulate(rows, seed):
    """x measures log θ to ±0.2, and is centred."""
    rng = np.random.default_rng(seed)
    theta = 10 ** rng.uniform(0, 4, (rows, 1))
    return rng.normal(np.log(theta / 100), RESOLUTION), theta


def assert_resolves_every_decade(predictor, unit=1.0):
    found = predictor.predict(to_column(np.log(DECADES / 100)[:, None]))
    np.testing.assert_allclose(found.mean.ravel() / unit, DECADES, rtol=RESOLUTION)
    np.testing.assert_allclose(np.sqrt(found.covariance.ravel()) / unit, RESOLUTION * DECADES, rtol=0.25)
    return found.to_table()


@pytest.mark.parametrize("unit", [1.0, 1e-45])
def test_trees_resolve_every_decade_in_any_units(tmp_path, unit):
    x, theta = simulate(4000, 0)
    learner, scales = BoostedTrees(), Scales.of([Parameter("rate", (unit, 1e4 * unit), scale="log")])
    predictor = learner.fit(to_column(x), unit * theta, seed=0, scales=scales)
    predictor.write(Location.of(tmp_path))
    stored = learner.read(Location.of(tmp_path))
    assert assert_resolves_every_decade(predictor, unit) == assert_resolves_every_decade(stored, unit)


@pytest.mark.parametrize("components", [None, 1])
def test_a_network_resolves_every_decade(tmp_path, components):
    folder, module = Location.of(tmp_path), Module(nn.Identity, 1, components)
    for seed, name in enumerate(["train", "validation"]):
        columns = map(to_column, simulate(3000, seed))
        write_table(pa.table(list(columns), ["inputs", "theta"]), folder / f"{name}.parquet")
    settings = TrainingSettings(epochs=10, learning_rate=0.1, device="cpu")
    learner = NetworkLearner(lambda: module.network([Parameter("mass", (1, 1e4), scale="log")]), settings)
    data = (Dataset.open(folder / f"{name}.parquet") for name in ("train", "validation"))
    training = learner.training(*data, "inputs", 0, folder)
    training.run()
    predictor, _ = learner.finish(training)
    predictor.write(folder / "predictor")
    stored = learner.read(folder / "predictor")
    assert assert_resolves_every_decade(predictor) == assert_resolves_every_decade(stored)


def test_a_mixture_gives_a_density_of_theta_with_a_floor_for_listed_values():
    parameters = [Parameter("mass", (1, 1e4), scale="log"), Parameter("planets", values=[0, 2, 4])]
    head = MixtureHead([each.bounds for each in parameters], 1, Scales.of(parameters))
    # The means lie half way to the upper bounds, and the planets' deviation is as small as it gets.
    found = head.predict(torch.tensor([[0, 0.5, 0.5, -2, 0, 0, -100]]))
    deviations = [1000 * np.exp(-3) * np.log(100), 0.5]
    np.testing.assert_allclose(found.mean, [[1000, 3]])
    np.testing.assert_allclose(found.covariance[0], np.diag(deviations) ** 2, rtol=2e-3)
    expected = -stats.norm.logpdf([900, 2], [1000, 3], deviations).sum()
    assert head.posterior(found.posterior, np.array([[900.0, 2]])) == pytest.approx(expected, abs=0.01)


def test_listed_values_that_are_always_predicted_right_keep_a_variance():
    theta = np.random.default_rng(1).choice([0.0, 2, 6], (300, 2))
    scales = Scales.of([Parameter(name, values=[0, 2, 6]) for name in "ab"])
    predictor = Estimator(DecisionTreeRegressor()).fit(to_column(theta), theta, seed=0, scales=scales)
    np.testing.assert_allclose(predictor.predict(to_column(theta[:1])).covariance[0], 0.25 * np.eye(2))


def test_a_wild_observation_does_not_overflow():
    x, theta = simulate(500, 2)
    scales = Scales.of([Parameter("mass", (1, 1e4), scale="log")])
    predictor = Estimator(LinearRegression()).fit(to_column(x), theta, seed=0, scales=scales)
    found = predictor.predict(to_column(np.array([[-1e6], [1e6]])))
    np.testing.assert_allclose(found.mean.ravel(), [1e-4, 1e8])
    assert np.all((found.covariance > 0) & np.isfinite(found.covariance))
