"""Every tuned constant of the estimator for several parameters. They are the same for every problem.

`benchmarks/several_constants.py` fits them, and shows what is lost without each rule.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Constants:
    # The stabilised statistic's spread is within this factor of one.
    slack: float = 3.0
    # A resolution is the step in one of p parameters that changes the statistic by this many of its standard
    # deviations, over √p. Each bound has splines that end these numbers of resolutions from it.
    resolution: float = 0.55
    boundary_knots: tuple[float, ...] = (2.5, 5.0, 10.0)
    # Another spline joins when its score statistic, a χ² with one degree of freedom, is above this + 2 ln p.
    significance: float = 9.0

    members: int = 12
    width: int = 24
    # The precision of the Gaussian prior on every weight, for each parameter. That on a hidden unit's inputs
    # is `gain` times as wide, so that it can bend, and that on the law's shape `shape_share` times as wide.
    penalty: float = 1.5
    gain: float = 5.5
    shape_share: float = 0.42
    # The prior is Student's, and lets go of weights larger than this, which sharp features need.
    heavy_from: float = 1.2
    # For 100,000 rows and two parameters. Steps grow as the root of both.
    steps: int = 1200
    learning_rate: float = 0.042
    # Networks that leave structure in their residuals are trained again, for this many times the steps.
    persistence: float = 4.0

    # A pocket's misses are this many standard errors too many.
    pocket_significance: float = 4.5
    # A band is this many spreads of the fit wide, and has at least this many rows.
    band_width: float = 0.15
    band_rows: int = 30
    # A layer, which is made of half bands, has this many standard errors more misses than the level less
    # this share of what the safety bound allows. Its two contours rise by these multiples of its bias.
    layer_significance: float = 3.0
    layer_allowance: float = 0.3
    layer_multiples: tuple[float, float] = (2.7, 1.6)
    # On a jump, the upper half of the networks' ramp misses this many standard errors more than the lower.
    # With this many rows half as much will do. With under twice as many, a share of the rise needs none.
    jump_significance: float = 4.2
    jump_rows: float = 10_000.0
    # Quantiles then rise by this multiple of how much higher the fit is nearby.
    jump_multiple: float = 1.15
    # A node is unseen if testing its nearest rows there moves their mean by this many spreads, over √p.
    unseen_shift: float = 0.3
    # A tolerance limit is the order statistic that is this many standard errors and this many ranks above
    # the level, less this share of what the safety bound allows.
    floor_multiple: float = 3.3
    floor_ranks: float = 4.0
    floor_allowance: float = 0.8

    # A margin is this many standard errors, less this share of what the safety bound allows.
    multiple: float = 2.5
    allowance: float = 0.55
    # The weights of the errors that all members share: see `Margin`.
    sparsity: float = 1.0
    prior_rows: float = 35.0
    widening: float = 7.0
    widening_rows: float = 1000.0
    tail_share: float = 0.4
    ties: float = 0.2
    misfit: float = 2.0
    # Those errors grow towards the tails as a sample quantile's variance does, to this power.
    growth: float = 0.7
    # A row is as near to a bound as θ if it is within one resolution plus this many times θ's distance.
    reach: float = 4.0


CONSTANTS = Constants()
