"""Several parameters, and statistics from a posterior."""

import numpy as np
import pytest
from scipy import stats

import calibray
from calibray import InputError, MixtureDensity, Neyman, TabulatedDensity, Waldo
from calibray.inference.grids import grid_points

NOISE = np.array([[1.0, 0.5], [0.5, 1.0]])
BOUNDS = [(-2, 2), (-2, 2)]


def posterior(theta, rng):
    """The exact posterior, as a mixture of one Gaussian, under the narrow prior N((1, 1), I / 2)."""
    x = theta + rng.multivariate_normal([0, 0], NOISE, len(theta))
    covariance = np.linalg.inv(np.linalg.inv(NOISE) + 2 * np.eye(2))
    means = (x @ np.linalg.inv(NOISE) + 2) @ covariance
    return np.ones((len(x), 1)), means[:, None], np.broadcast_to(covariance, (len(x), 1, 2, 2))


@pytest.mark.parametrize("statistic", ["waldo", "density"])
def test_both_statistics_cover_where_credible_regions_do_not(statistic, tmp_path):
    rng = np.random.default_rng(0)
    theta = rng.uniform(-2, 2, (60_000, 2))

    def data(theta):
        mixture = posterior(theta, rng)
        return (
            calibray.moments_of_mixture(*mixture) if statistic == "waldo" else [MixtureDensity.pack(*mixture)]
        )

    if statistic == "waldo":
        Waldo.calibrate(theta, *data(theta), BOUNDS).save(tmp_path / "model")
    else:
        Neyman.calibrate(MixtureDensity(), theta, *data(theta), BOUNDS).save(tmp_path / "model")
    model = calibray.load(tmp_path / "model")
    grid = grid_points([np.linspace(-1.5, 1.5, 5)] * 2)
    coverage = [
        model.confidence_sets(*data(np.tile(truth, (10_000, 1)))).contains(truth).mean() for truth in grid
    ]
    assert np.abs(np.array(coverage) - 0.683).mean() < 0.02
    assert 0.653 < min(coverage) < max(coverage) < 0.75
    far = np.full((1000, 2), -1.5)
    distances = MixtureDensity()(MixtureDensity.pack(*posterior(far, rng)), far)
    peak = -stats.multivariate_normal(cov=posterior(far, rng)[2][0, 0]).logpdf([0, 0])
    assert np.mean(2 * (distances - peak) <= stats.chi2(2).ppf(0.683)) < 0.05

    theta = rng.uniform(-2, 2, (600, 2))
    rows = data(theta)
    sets, diagnosis = model.confidence_sets(*rows), model.diagnose(theta, *rows)
    inside = sets.contains(theta)
    assert (diagnosis.verdict, diagnosis.coverage) == ("inconclusive", inside.mean())
    assert np.array_equal(model.p_values(theta, *rows) >= 0.317, inside)
    assert np.all(((sets.lower <= theta) & (theta <= sets.upper))[inside])
    assert sets.to_table()["lower"][0].as_py() == sets.lower[0].tolist()


def test_three_parameters_recover_the_chi_squared_law():
    rng = np.random.default_rng(1)
    theta = rng.uniform(0, 20, (20_000, 3))
    waldo = Waldo.calibrate(theta, rng.normal(theta), np.tile(np.eye(3), (20_000, 1, 1)), [(0, 20)] * 3)
    critical = stats.chi2(3).ppf(0.683)
    assert waldo.critical_values([10, 10, 10]) == pytest.approx(critical, rel=0.1)
    assert waldo.confidence_sets([10, 10, 10], np.eye(3)).length == pytest.approx(
        4.19 * critical**1.5, rel=0.2
    )


def test_a_mixture_density_matches_scipy():
    means, covariances = [[0, 1], [2, -1]], [NOISE, [[2, -0.3], [-0.3, 0.1]]]
    parts = [
        stats.multivariate_normal(*each).pdf([1.5, -0.5]) for each in zip(means, covariances, strict=True)
    ]
    value = MixtureDensity()(
        MixtureDensity.pack([[0.3, 0.7]], [means], [covariances]), np.array([[1.5, -0.5]])
    )
    assert value == pytest.approx(-np.log(np.dot([0.3, 0.7], parts)))


def test_moments_of_draws_approach_those_of_their_mixture():
    rng = np.random.default_rng(2)
    means = np.array([[0.0, 1], [2, -1]])
    draws = means[(rng.random(100_000) < 0.7).astype(int)] + rng.multivariate_normal([0, 0], NOISE, 100_000)
    exact = calibray.moments_of_mixture(np.array([[0.3, 0.7]]), means[None], np.array([[NOISE, NOISE]]))
    for drawn, expected in zip(calibray.moments_of_draws(draws[None]), exact, strict=True):
        assert drawn == pytest.approx(expected, abs=0.03)
    with pytest.raises(InputError, match="more draws than p"):
        calibray.moments_of_draws(draws[None, :2])


def test_a_tabulated_density_gives_the_normal_interval(tmp_path):
    rng = np.random.default_rng(3)
    knots, theta = np.linspace(0, 1, 65) ** 1.3 * 10, rng.uniform(0, 10, 10_000)
    data = stats.norm.logpdf(knots, rng.normal(theta)[:, None])
    Neyman.calibrate(TabulatedDensity(knots=knots), theta, data, (0, 10)).save(tmp_path / "model")
    sets = calibray.load(tmp_path / "model").confidence_sets([stats.norm.logpdf(knots, 4)], level=0.9)
    assert sets.ends.ravel() == pytest.approx([4 - 1.645, 4 + 1.645], abs=0.06)
    with pytest.raises(InputError, match="not for a mean and a variance"):
        Waldo.load(tmp_path / "model")


def test_a_statistic_of_ones_own_must_be_named_again(tmp_path):
    def distance(sample, theta):
        return np.abs(np.median(sample, axis=1) - theta)

    rng = np.random.default_rng(4)
    theta = rng.uniform(0, 10, 2000)
    samples = theta[:, None] + rng.standard_cauchy((2000, 5))
    neyman = Neyman.calibrate(distance, theta, samples)
    neyman.save(tmp_path / "model")
    with pytest.raises(InputError, match=r"calibrated for .*distance: use Neyman.load"):
        calibray.load(tmp_path / "model")
    again = calibray.load(tmp_path / "model", distance)
    assert again.confidence_sets(samples[:9]).pieces == neyman.confidence_sets(samples[:9]).pieces
    with pytest.raises(InputError, match=r"rows of shape \(5,\)"):
        again.confidence_sets(samples[:, :3])
