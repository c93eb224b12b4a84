import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from torch import nn

from calibray.storage.columns import to_column
from calibray.storage.locations import Location
from calibray.training.learners import Fit
from calibray.training.networks.heads import MeanHead, MixtureHead
from calibray.training.networks.learner import NetworkLearner
from calibray.training.networks.network import ModuleNetwork
from calibray.training.regressors.learners import BoostedTrees, Estimator
from calibray.training.regressors.trees import BOOSTERS
from calibray.training.scales import LINEAR
from calibray.training.settings import BoostingSettings, TrainingSettings

BRIEF = TrainingSettings(epochs=4, batch_size=200, learning_rate=0.05)
LEARNERS = {
    **{
        name: BoostedTrees(BoostingSettings(booster=name, mean={"trees": 30}, variance={"trees": 30}))
        for name in BOOSTERS
    },
    "estimator": Estimator(LinearRegression()),
    "mean": NetworkLearner(lambda: ModuleNetwork(nn.Identity(), 1, MeanHead([(-5, 9)])), BRIEF),
    "mixture": NetworkLearner(lambda: ModuleNetwork(nn.Identity(), 1, MixtureHead([(-5, 9)], 1)), BRIEF),
}


def learnt(learner, train, validation, folder):
    fit = Fit(train, validation, "x", LINEAR, 0, False, Location.of(folder), Location.of(folder) / "curves")
    return learner.learn(fit, map, lambda training: training.run())


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_finds_the_moments_of_the_weighted_rows(stored, tmp_path, name):
    """θ is near 0 with weight 9, near 4 with weight 1, and near 8 with a weight that is negative."""
    rng = np.random.default_rng(0)

    def rows(count):
        centre, weight = np.tile([[0, 4, 8], [1.8, 0.2, -0.1]], count // 3)
        return stored(np.zeros((count, 1)), rng.normal(centre)[:, None], weight=weight)

    predictor, epochs = learnt(LEARNERS[name], rows(6000), rows(3000), tmp_path)
    found = predictor.predict(to_column(np.zeros((1, 1))))
    assert found.mean.item() == pytest.approx(0.4, abs=0.2)
    assert found.covariance.item() == pytest.approx(1 + 0.09 * 16, rel=0.15)
    if name == "mean":
        assert epochs[-1].validation_loss == pytest.approx(2.44 / 7**2, rel=0.1)


def test_related_rows_share_their_fold(stored, tmp_path):
    """A nearest neighbour in pure noise errs by twice the variance of θ, unless it has seen the row."""
    rng, family = np.random.default_rng(1), np.repeat(np.arange(1000), 3)
    x, theta = rng.normal(size=(2, 1000, 1))[:, family]
    rows = [stored(x[part], theta[part], family=family[part]) for part in (slice(2700), slice(2700, None))]
    predictor, _ = learnt(Estimator(KNeighborsRegressor(1), DummyRegressor()), *rows, tmp_path)
    assert predictor.predict(to_column(x[:1])).covariance.item() == pytest.approx(2, rel=0.15)
