"""The one-parameter estimator's tuned constants. `benchmarks/fit_constants.py` fits and ablates them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """They are the same for every problem, and have no units.

    A coefficient's *power* is its square over its variance, which is about 1 for pure noise.
    """

    # ordered_rows.py: a linear trend is removed once it explains this share of the statistic's variance.
    drift_share: float = 0.4

    # smoothing.py: of any power above noise, this share counts as bias.
    weak_share: float = 0.2
    # Power above this is certain, and stays with every wider window, at this weight.
    certain_power: float = 8.0
    certain_weight: float = 4.0
    # The next wider window measures the same bias more precisely. Its measure has this weight.
    from_wider: float = 1.0
    # Power above this counts towards v, the variance of the law across a window.
    notable_power: float = 3.0
    # The law of the data is expected to have a squared coefficient of size × (decay × v)ᵏ in degree k.
    prior_size: float = 0.08
    prior_decay: float = 0.9

    # roughness.py: roughness counts once it is this many standard errors from zero.
    rough_evidence: float = 3.5
    # One run of rows gets anchors of its own once it is this many from its neighbours.
    spot_evidence: float = 4.5
    # Atoms of mass m add this multiple of m² to OWN's squared bias.
    tie_weight: float = 4.0

    # local_law.py: shares go as the squared error to minus these powers, within a view and between views.
    fit_steepness: float = 3.3
    view_steepness: float = 2.3
    # MOVED takes over from a rough OWN once it rests on this many effective rows.
    rough_rows: float = 50.0

    # margin.py: the margin, in estimated standard errors. It would be 1.64 if the bias were known.
    margin: float = 2.7
    # Where the margin allows, the fit aims below the level by this share of the safety bound's shortfall.
    slack: float = 0.0
    # Hidden bias is this multiple of the estimated one, and on a bound this many standard errors more.
    hidden_bias: float = 1.0
    bound_bias: float = 0.5
    # It falls as 1 / rows once T′ has more than this many.
    few_rows: float = 10_000.0
    # Order statistics take over where the standard error, times this, is above the miss rate.
    tail_noise: float = 3.0
    # They are stretched by this multiple of their window's root mean square error, up to a limit.
    tail_stretch: float = 7.0
    most_stretch: float = 3.0
    # A bound is near within this share of MOVED's radius. There C rises by at most this many spreads.
    bound_reach: float = 0.143
    bound_cap: float = 1.0
    # Near one, an unseen tail is stretched by this for each factor of e by which the miss rate is under 2%.
    bound_stretch: float = 0.06

    # adaptive.py: the share of the allowance for a kink between nodes that is made.
    kink_share: float = 1.0

    # floors.py: a run is missed too often once it is this many standard errors above the largest expected.
    # Chance alone does that in about one T′ of twenty.
    run_evidence: float = 1.6

    # jumps.py: a step counts once it is this many standard errors above the largest expected.
    jump_evidence: float = 1.75
    # Its χ² must also be above a cubic's, by penalty × log(rows / rows on one side) − slack.
    jump_penalty: float = 8.0
    jump_slack: float = 12.0
    # For a window that reaches a bound, that logarithm is at most this.
    cramped_places: float = 1.8
    # A small T′ shows less, and its sets are long anyway: with this many rows the penalty is halved.
    jump_rows: float = 1000.0


# A guide shows how C climbs at a bound, so a guided fit does without the rise there. Its floor keeps the
# rise, and takes about the margin of an unbiased estimate.
GUIDED = Tuning(bound_reach=0)
FLOOR = Tuning(slack=0.5, margin=2.3, hidden_bias=0, bound_bias=0)
