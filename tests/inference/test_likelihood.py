"""Likelihood ratios undo the prior, give Feldman and Cousins's intervals, and lose no piece of a set."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import calibray
from calibray import InputError, LikelihoodRatio, LogProbRatio, MixtureDensity, Neyman, Parameter, Prior
from calibray.inference.critical_values.protocol import CriticalSurface
from calibray.inference.grids import grid_points
from calibray.inference.sets.construction import invert
from calibray.inference.statistics.protocol import evaluate


def gaussians(means, variance):
    return MixtureDensity.pack(
        np.ones((len(means), 1)), np.reshape(means, (-1, 1, 1)), np.full((len(means), 1, 1, 1), variance)
    )


def level_surface(space, height):
    return CriticalSurface(tuple(space.bounds), lambda theta: np.full(len(theta), height))


@pytest.mark.parametrize("kind", ["maximised", "averaged"])
def test_every_form_of_a_posterior_gives_the_closed_form(kind):
    """With the prior N(0, 2²) and x ~ N(θ, 1), the posterior is N(0.8 x, 0.8)."""
    x, theta, knots = np.array([-2.0, 1, 3, 9]), np.array([0.0, 2, 2.5, 6]), np.linspace(0, 6, 301)
    prior = Prior.of_log_prob(stats.norm(0, 2).logpdf, (0, 6))
    best = stats.norm.logpdf(x, x.clip(0, 6)) if kind == "maximised" else stats.norm.logpdf(x, 0, 5**0.5)

    def log_prob(x, theta):
        return stats.norm.logpdf(theta, 0.8 * x, 0.8**0.5)

    for ratio, data in (
        (LogProbRatio(log_prob, prior, kind), x),
        (LikelihoodRatio(posterior=MixtureDensity(), prior=prior, kind=kind), gaussians(0.8 * x, 0.8)),
        (
            LikelihoodRatio(posterior=calibray.TabulatedDensity(knots=knots), prior=prior, kind=kind),
            log_prob(x[:, None], knots),
        ),
    ):
        assert ratio(ratio.pack(data), theta) == pytest.approx(best - stats.norm.logpdf(x, theta), abs=1e-3)


def test_a_prior_from_draws_and_one_that_is_no_product():
    rng, theta = np.random.default_rng(0), np.array([[2.0, 0.1], [50, 0.9]])
    drawn = np.column_stack([100 ** rng.random(50_000), rng.power(1.5, 50_000)])
    prior = Prior.of_draws(drawn, [Parameter("mass", (1, 100), scale="log"), Parameter("share", (0, 1))])
    assert prior(theta) == pytest.approx(
        np.log(1.5 * theta[:, 1] ** 0.5 / theta[:, 0] / np.log(100)), abs=0.1
    )
    with pytest.raises(InputError, match="not a product"):
        Prior.of_log_prob(lambda theta: theta.prod(axis=1), [(0, 1), (0, 1)])


def test_feldman_and_cousins_from_a_stored_calibration(tmp_path):
    rng = np.random.default_rng(0)
    theta, ratio = (
        rng.uniform(0, 6, 50_000),
        LikelihoodRatio(posterior=MixtureDensity(), prior=Prior.even((0, 6))),
    )
    Neyman.calibrate(ratio, theta, ratio.pack(gaussians(rng.normal(theta), 1)), (0, 6)).save(
        tmp_path / "model"
    )
    neyman, data = calibray.load(tmp_path / "model"), ratio.pack(gaussians([-1, 0, 2], 1))
    sets = neyman.confidence_sets(data, 0.9)
    assert np.ravel(sets.pieces) == pytest.approx([0, 0.81, 0, 1.64, 0.58, 3.64], abs=0.05)
    assert neyman.limits(data).observed[1:] == pytest.approx([1.96, 3.66], rel=0.05)
    assert calibray.plot_belt(neyman, data[2:], ax=Figure().subplots()).get_xlabel() == "Test statistic"


@pytest.mark.parametrize("size", [1, 2])
def test_a_faint_narrow_mode_that_the_prior_lifts_is_found(size):
    prior = Prior.of_log_prob(lambda theta: -theta.sum(axis=1), [(0, 10)] * size)
    ratio, faint = LikelihoodRatio(posterior=MixtureDensity(), prior=prior), np.exp(-7.3 * size) * 1e-3**size
    means, variances = np.outer([1, 8.3], np.ones(size)), np.multiply.outer([0.1, 1e-7], np.eye(size))
    data = ratio.pack(MixtureDensity.pack([[1, faint]], [means], [variances]))
    sets = invert(ratio, level_surface(prior.space, 2.0), prior.space, data)
    grid = grid_points([np.linspace(0, 3, 201)] * size)
    accepted = grid[evaluate(ratio, data.repeat(len(grid), axis=0), grid) <= 2]
    assert np.ravel(sets.lower) == pytest.approx(accepted.min(axis=0), abs=0.02)
    assert np.ravel(sets.upper) == pytest.approx(8.305, abs=0.005)
