"""examples/bump.py beside its profile likelihood: both expected CLs limits, and the example's coverage.

python benchmarks/bump_likelihood.py [--out DIR]
"""

import argparse
import itertools
import sys
import tempfile
from pathlib import Path

import numba
import numpy as np
from scipy import optimize, stats

import calibray

sys.path.insert(0, str(Path(__file__).absolute().parents[1]))

from examples import bump

SHIFTS = np.linspace(-0.03, 0.03, 31)
NOMINAL = 1.0, 0.0
B_ERROR, S_ERROR = bump.problem.auxiliary.values()
NORM = bump.DECAY * -np.expm1((bump.LOW - bump.HIGH) / bump.DECAY)
BACKGROUND, SIGNAL, MASS, RESOLUTION = bump.BACKGROUND, bump.SIGNAL, bump.MASS, bump.RESOLUTION
LOW, DECAY = bump.LOW, bump.DECAY


def observe(points, rng):
    """Observations at rows of (μ, b, s), with their auxiliary measurements."""
    events = bump.simulate(points, rng)
    return calibray.EventLists(events.values, events.counts, rng.normal(points[:, 1:], (B_ERROR, S_ERROR)))


@numba.njit(fastmath=True)
def _fit(ratios, others, measured, mu, is_free):
    """The highest log likelihood over b, and over μ ≥ 0 if it is free, by Newton's method; and that μ.

    `ratios` are the signal's density over the background's, for all but the `others`, where it is 0.
    """
    b = 1.0
    for _ in range(12):
        by_mu, by_b = -SIGNAL, others / b - BACKGROUND - (b - measured) / B_ERROR**2
        mm, mb, bb = 1e-9, 0.0, others / b**2 + 1 / B_ERROR**2
        for ratio in ratios:
            inverse = 1 / (b + mu * ratio)
            by_mu, by_b = by_mu + ratio * inverse, by_b + inverse
            mm, mb, bb = mm + (ratio * inverse) ** 2, mb + ratio * inverse**2, bb + inverse**2
        step = max(-mu, (by_mu * bb - by_b * mb) / (mm * bb - mb**2)) if is_free else 0.0
        change = (by_b - mb * step) / bb
        mu, b = mu + step, b + change
        if abs(step) + abs(change) < 1e-4:
            break
    penalty = SIGNAL * mu + BACKGROUND * b + 0.5 * ((b - measured) / B_ERROR) ** 2
    return np.log(b + mu * ratios).sum() + others * np.log(b) - penalty, mu


@numba.njit(fastmath=True)
def _q_tilde(masses, starts, counts, context, mu):
    """Equation 16 of Cowan, Cranmer, Gross and Vitells (2011), for each observation."""
    found = np.zeros(len(counts))
    for row in range(len(counts)):
        own = masses[starts[row] : starts[row] + counts[row]]
        near = own[np.abs(own - MASS) < 13]
        scale = SIGNAL / BACKGROUND * NORM * np.exp((near - LOW) / DECAY) / (RESOLUTION * np.sqrt(2 * np.pi))
        fixed = free = estimate = -1e30
        for shift in SHIFTS:
            ratios = scale * np.exp(-0.5 * ((near - MASS * (1 + shift)) / RESOLUTION) ** 2)
            penalty, others = 0.5 * ((shift - context[row, 1]) / S_ERROR) ** 2, len(own) - len(near)
            fixed = max(fixed, _fit(ratios, others, context[row, 0], mu, False)[0] - penalty)
            highest, at = _fit(ratios, others, context[row, 0], 0.0, True)
            if highest - penalty > free:
                free, estimate = highest - penalty, at
        found[row] = 2 * (free - fixed) * (estimate < mu)
    return found


def expected_limit(toys, rng):
    """The median 95% CLs limit without a signal, at the nominal b and s, and its standard error."""

    def statistics(true, tested, rows):
        events = observe(np.tile([true, *NOMINAL], (rows, 1)), rng)
        return _q_tilde(events.values, events.starts, events.counts, events.context, tested)

    tested = np.array([0.82, 0.92, 1.02])
    # At the background's median, CLb is a half.
    cls = [2 * np.mean(statistics(mu, mu, toys) >= np.median(statistics(0, mu, toys // 4))) for mu in tested]
    slope, intercept = np.polyfit(tested, np.log(cls), 1)
    # The median's own noise is about as large as that of the count beyond it.
    return (np.log(0.05) - intercept) / slope, np.sqrt(2 / (0.025 * toys * len(tested))) / -slope


def asimov_limit():
    """The same by the asymptotic formula, from the data that the background alone leads one to expect."""
    masses, step = np.linspace(LOW, bump.HIGH, 1201, retstep=True)
    background = BACKGROUND * np.exp((LOW - masses) / DECAY) / NORM * step

    def deviance(nu, mu):
        signal = SIGNAL * stats.norm.pdf(masses, MASS * (1 + nu[1]), RESOLUTION) * step
        rate, pulls = nu[0] * background + mu * signal, (nu - NOMINAL) / (B_ERROR, S_ERROR)
        return 2 * np.sum(rate - background - background * np.log(rate / background)) + pulls @ pulls

    def excess(mu):
        return optimize.minimize(deviance, NOMINAL, (mu,), "Nelder-Mead").fun - stats.chi2.ppf(0.95, 1)

    return optimize.brentq(excess, 0.3, 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", help="a run folder to keep")
    out, rng = parser.parse_args().out, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        run = calibray.run(bump.problem, out=out or scratch, **bump.SETTINGS)
        model = run.models["net"]
    print(run.table)
    print("expected limit:", model.limits(observe(np.array([[0, *NOMINAL]]), rng)).expected.round(3))
    print("profile likelihood: {:.3f} ± {:.3f} by toys,".format(*expected_limit(40_000, rng)), end=" ")
    print(f"{asimov_limit():.3f} by the asymptotic formula")
    print("| μ | b | s | coverage of the CLs limit | of the plain limit (%, ± 0.3) |\n|---|---|---|---|---|")
    for point in itertools.product((0.9, 2.0), (0.7, 1.3), (-0.03, 0.0, 0.03)):
        toys = observe(np.tile(point, (4000, 1)), rng)
        covered = (np.mean(model.limits(toys, cls=cls).observed >= point[0]) for cls in (True, False))
        print("|", " | ".join([*map(str, point), *(f"{100 * each:.1f}" for each in covered)]), "|")


if __name__ == "__main__":
    main()
