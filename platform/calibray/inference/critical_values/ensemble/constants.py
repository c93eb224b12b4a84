"""Every tuned constant of the estimator for several parameters. They are the same for every problem.

`benchmarks/several_constants.py` fits them, and shows what is lost without each rule.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Constants:
    # The basis. A resolution is the step in one of p parameters that changes the statistic by this many of
    # its standard deviations, over √p. Each bound has splines that end this many resolutions from it.
    resolution: float = 0.55
    boundary_knots: tuple[float, ...] = (2.0, 4.0, 8.0)
    # Another spline joins when its score statistic, which is χ² with one degree of freedom, is above this.
    significance: float = 16.0

    # The networks. The penalty is the precision of a Gaussian prior on every weight. The shape of the law
    # may vary by this share of what its location does.
    members: int = 12
    width: int = 24
    penalty: float = 5.0
    shape_share: float = 0.3
    # For 100,000 rows and two parameters.
    steps: int = 900
    learning_rate: float = 0.03

    # The margin is this many standard errors, less this share of what the safety bound allows.
    multiple: float = 2.5
    allowance: float = 0.45
    # The squared standard error is the members' variance, plus `sparsity / (rows + prior_rows)` for the rows
    # that are as near to the same bounds, plus `ties` times the chance of a tie, plus `misfit` times the
    # covariance of neighbours' residuals.
    sparsity: float = 0.25
    prior_rows: float = 2.0
    ties: float = 0.2
    misfit: float = 1.0
    # A row is as near to a bound as θ if it is within one resolution plus this many times θ's distance.
    reach: float = 4.0


CONSTANTS = Constants()
