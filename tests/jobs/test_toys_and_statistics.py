"""What a job adds to a trained model: background-only toys, likelihood ratios, and a user's own statistic."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from torch import nn

import calibray
from calibray.pipeline.own.toys import ToyStream

MU = [calibray.Parameter("mu", (0, 8))]


def one_sided(found, theta):
    """Large only where θ is above the prediction, so its sets are upper limits."""
    return theta[:, 0] - found.mean[:, 0]


LINE = calibray.Problem(
    MU,
    {"line": calibray.Estimator(LinearRegression(), DummyRegressor())},
    lambda theta, rng: rng.normal(theta),
    statistics={"upper": one_sided},
)
NET = replace(
    LINE, models={"net": calibray.Module(lambda: nn.Sequential(nn.Linear(1, 16), nn.SiLU()), 16, 3)}
)
SIZES = {"calibration": {"rounds": 1}, "split": {"train": 4, "calibration": 15, "test": 1}, "level": 0.9}


def test_toys_reach_past_the_calibration_however_they_were_streamed(no_actors, tmp_path, monkeypatch):
    def run(folder, count, problem=LINE, **more):
        return calibray.run(problem, 16_000, tmp_path / folder, toys={"count": count} | more, **SIZES)

    def significance(finished):
        return finished.models["line"].significance(x)

    def stored(folder):
        return (tmp_path / folder / "models/line/calibration.safetensors").read_bytes()

    x, shards, simulate = [2.0, 4.0, 6.0], [], ToyStream._data
    assert significance(run("a", 0)).is_floor.tolist() == [False, True, True]

    def counted(most, stream, point, shard):
        if len(shards) == most:
            raise KeyboardInterrupt
        shards.append(shard)
        return simulate(stream, point, shard)

    monkeypatch.setattr("calibray.studies.single.toys.cpus", lambda: 1)
    monkeypatch.setattr(ToyStream, "_data", lambda *arguments: counted(4, *arguments))
    with pytest.raises(KeyboardInterrupt):
        run("a", 500_000)
    monkeypatch.setattr(ToyStream, "_data", lambda *arguments: counted(None, *arguments))
    run("a", 500_000)
    finished = run("a", 1_500_000)
    assert sorted(shards) == list(range(150))
    found = significance(finished)
    assert (found.is_floor.tolist(), found.scope) == ([False, False, True], "local")
    assert found.sigma == pytest.approx([2, 4, finished.metrics["toys"]["line"]["most_sigma"]], abs=0.1)
    assert finished.models["line"].verdict is not None
    monkeypatch.setattr("calibray.studies.single.toys.cpus", lambda: 7)
    run("b", 1_500_000)
    assert stored("a") == stored("b")
    assert significance(run("b", 1_500_000, searched="mass")).scope == "global"
    assert len(shards) == 300


def test_likelihood_ratios_and_a_users_statistic(no_actors, tmp_path):
    training = {"epochs": 12, "batch_size": 256, "learning_rate": 0.02}
    run = partial(calibray.run, rows=20_000, out=tmp_path, training=training, **SIZES)
    models = run(NET, statistics=["likelihood_ratio", "upper"]).models
    assert list(models) == ["net", "net-posterior", "net-likelihood_ratio", "net-upper"]
    # Table X of Feldman and Cousins (1998).
    sets = models["net-likelihood_ratio"].confidence_sets([0.0, 2.0], 0.9)
    assert np.ravel([sets.lower, sets.upper]) == pytest.approx([0, 0.58, 1.64, 3.64], abs=0.2)
    sets = calibray.load_model(tmp_path / "models/net-upper", NET).confidence_sets([3.0], 0.9)
    assert (sets.lower[0], sets.upper[0]) == pytest.approx((0, 3 + 1.282), abs=0.12)
    changed = replace(NET, statistics={"upper": lambda found, theta: 2 * one_sided(found, theta)})
    with pytest.raises(calibray.InputError, match="the statistic upper has changed since"):
        calibray.load_model(tmp_path / "models/net-upper", changed)
    with pytest.raises(calibray.InputError, match="no statistic named upper"):
        calibray.load_model(tmp_path / "models/net-upper", replace(NET, statistics={}))
    with pytest.raises(calibray.InputError, match="the statistic upper has changed, so"):
        run(changed, statistics="upper")
    sets = run(changed, statistics="upper", redo=True).models["net-upper"].confidence_sets([3.0], 0.9)
    assert sets.upper[0] == pytest.approx(3 + 1.282, abs=0.12)


@pytest.mark.parametrize(
    ("problem", "settings", "cause"),
    [
        (LINE, {"statistics": ["bayes_factor"]}, "needs a model that learns a posterior"),
        (LINE, {"statistics": ["lower"]}, "not one of likelihood_ratio, bayes_factor, upper"),
        (LINE, {"toys": {"count": 9, "models": "net"}}, "net is not one of line"),
        (LINE, {"toys": -1}, "toys.count"),
        (LINE, {"toys": 1e6, "study": "compare"}, "toys: is not for a search or a comparison"),
        (replace(LINE, parameters=[*MU, calibray.Parameter("m", (0, 1))]), {"toys": 9}, "one parameter of"),
    ],
)
def test_what_cannot_be_done_is_refused_at_once(problem, settings, cause, tmp_path):
    with pytest.raises(calibray.InputError, match=cause):
        calibray.run(problem, out=tmp_path / "run", **settings)
    assert not list(tmp_path.iterdir())
