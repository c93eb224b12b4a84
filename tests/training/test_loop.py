from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from calibray.storage.columns import to_column
from calibray.storage.locations import Location
from calibray.training.networks.checkpoints import read_outcome
from calibray.training.networks.heads import DensityHead, MeanHead, MixtureHead
from calibray.training.networks.learner import NetworkLearner
from calibray.training.networks.loop import DivergenceError
from calibray.training.networks.network import ModuleNetwork
from calibray.training.settings import TrainingSettings

# θ ~ N(500, 100²) and x = (θ − 500) / 100 + N(0, 1), so the posterior is N(500 + 50 x, 100² / 2).
BOUNDS = (0.0, 1000.0)
HEADS = {
    "mean": lambda: MeanHead([BOUNDS]),
    "mixture": lambda: MixtureHead([BOUNDS], 2),
    "density": lambda: DensityHead(np.linspace(*BOUNDS, 41)),
}


@pytest.fixture(scope="module")
def data(stored):
    rng = np.random.default_rng(0)
    theta = rng.normal(500, 100, (14_000, 1))
    x = (theta - 500) / 100 + rng.normal(size=theta.shape)
    return stored(x[:10_000], theta[:10_000]), stored(x[10_000:], theta[10_000:])


def learner(head="mean", dropout=0.0, **settings):
    def build():
        return ModuleNetwork(
            nn.Sequential(nn.Linear(1, 16), nn.SiLU(), nn.Dropout(dropout)), 16, HEADS[head]()
        )

    return NetworkLearner(
        build, TrainingSettings(**{"epochs": 6, "batch_size": 200, "learning_rate": 0.03} | settings)
    )


@pytest.mark.parametrize("head", HEADS)
def test_each_head_learns_the_closed_form_and_survives_storage(data, tmp_path, head):
    folder, subject = Location.of(tmp_path), learner(head)
    training = subject.training(*data, "x", 0, folder)
    training.run()
    predictor, _ = subject.finish(training)
    x = np.array([[-1.0], [0.0], [1.0]])
    found = predictor.predict(to_column(x))
    np.testing.assert_allclose(found.mean, 500 + 50 * x, atol=8)
    np.testing.assert_allclose(np.sqrt(found.covariance.ravel()), 100 / np.sqrt(2), rtol=0.1)
    if head != "mean":
        exact = -stats.norm.logpdf(560, 500 + 50 * x[:, 0], 100 / np.sqrt(2))
        np.testing.assert_allclose(predictor.posterior(found.posterior, np.full(3, 560.0)), exact, atol=0.2)
    predictor.write(folder / "saved")
    assert subject.read(folder / "saved").predict(to_column(x)).to_table() == found.to_table()


@pytest.mark.parametrize(
    ("has_it", "settings", "is_mixed"),
    [
        (True, {"epochs": 20}, True),
        (True, {"epochs": 19}, False),
        (True, {"epochs": 20, "precision": "float32"}, False),
        (False, {"epochs": 20}, False),
    ],
)
def test_only_a_long_training_on_a_processor_with_bfloat16_uses_it(
    data, tmp_path, monkeypatch, has_it, settings, is_mixed
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_it})
    training = learner(**settings).training(*data, "x", 0, Location.of(tmp_path))
    assert training.is_mixed(torch.device("cpu")) == is_mixed


def test_the_mixture_loss_is_the_density_that_the_statistic_reads():
    head, torch_rng = MixtureHead([(0, 10), (-300, 100)], 3), torch.Generator().manual_seed(0)
    output = torch.randn(5, head.width, generator=torch_rng)
    theta = np.array([[1.0, -200], [2, 0], [5, -100], [7, 50], [9, -250]])
    expected = head.loss(output, torch.tensor(theta)).numpy() + np.log(5 * 200)
    np.testing.assert_allclose(head.posterior(head.predict(output).posterior, theta), expected, rtol=1e-4)


def test_a_killed_training_ends_where_an_unbroken_one_does(data, tmp_path, monkeypatch):
    subject = learner(dropout=0.2, epochs=2, batch_size=500)
    whole, broken = (subject.training(*data, "x", 3, Location.of(tmp_path / name)) for name in "ab")
    whole.run()
    monkeypatch.setattr("calibray.training.networks.loop.CHECKPOINT_SECONDS", -1)

    def kill(step, steps):
        if step == 27:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        broken.run(progress=kill)
    steps = []
    broken.run(progress=lambda step, _: steps.append(step))
    assert steps == list(range(28, 41))
    (expected, unbroken), (found, resumed) = read_outcome(whole.checkpoint), read_outcome(broken.checkpoint)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    assert [each.training_loss for each in resumed.epochs] == [each.training_loss for each in unbroken.epochs]


def test_divergence_is_an_error(data, tmp_path):
    with pytest.raises(DivergenceError, match="learning_rate"):
        learner(learning_rate=1e30).training(*data, "x", 0, Location.of(tmp_path)).run()


def test_a_paused_training_ends_where_an_unbroken_one_does(data, tmp_path):
    # Epochs of 7,000 rows end in the middle of a sweep of the 10,000.
    subject = learner(epochs=3, epoch_rows=7000, batch_size=500)
    whole, paused = (subject.training(*data, "x", 3, Location.of(tmp_path / name)) for name in "ab")
    assert replace(paused, last_epoch=2).run().step == 28
    steps = []
    paused.run(progress=lambda step, _: steps.append(step))
    seen = [step // paused.steps_per_epoch for step in steps if step % paused.steps_per_epoch == 0]
    whole.run()
    assert seen == [3]
    torch.testing.assert_close(
        *(read_outcome(each.checkpoint)[0] for each in (whole, paused)), rtol=0, atol=0
    )


def test_a_variance_from_residuals_is_right_where_the_networks_own_is_not(data, tmp_path):
    folder, subject = Location.of(tmp_path), learner("density", epochs=1, learning_rate=1e-9)
    subject = replace(subject, fits_variance=True)
    training = subject.training(*data, "x", 0, folder)
    training.run()
    subject.finish(training)[0].write(folder / "saved")
    predictor, x = subject.read(folder / "saved"), to_column(np.zeros((1, 1)))
    # An untrained density is nearly flat, and its mean misses θ by the prior's width.
    assert np.sqrt(predictor.network.predict(x).covariance.item()) == pytest.approx(
        1000 / np.sqrt(12), rel=0.1
    )
    assert np.sqrt(predictor.predict(x).covariance.item()) < 110
    assert predictor.posterior is not None
