"""From T′ to a `QuantileEnsemble`."""

from functools import partial

import numpy as np
from scipy import special

from calibray.inference.critical_values.ensemble.basis import Splines, select_splines, starting_splines
from calibray.inference.critical_values.ensemble.constants import CONSTANTS, Constants
from calibray.inference.critical_values.ensemble.margin import fit_margin
from calibray.inference.critical_values.ensemble.model import QuantileEnsemble, ascending, probit_of
from calibray.inference.critical_values.ensemble.networks import Networks
from calibray.inference.critical_values.ensemble.sample import Sample
from calibray.inference.critical_values.ensemble.training import Members, train_members
from calibray.inference.critical_values.protocol import levels_served, safety_bound
from calibray.inference.sharing import Mapper
from calibray.inference.space import Space
from calibray.inference.statistics.protocol import Statistic

# The networks give the quantiles at these probits, as far as this many rows lie beyond.
PROBITS, ROWS_BEYOND = np.array([-1.5, -0.5, 0.476, 1.1, 1.645, 2.3, 2.9, 3.5]), 20
ITEMS = 2
FEWEST_STEPS, MOST_STEPS = 300, 4000


def fit_ensemble(
    statistic: Statistic,
    theta: np.ndarray,
    data: np.ndarray,
    space: Space,
    seed: int,
    mapper: Mapper,
    constants: Constants = CONSTANTS,
) -> QuantileEnsemble:
    """Regress the quantiles of each row's statistic at its own θ on θ, with half-samples for their error."""
    rows, (own_seed, *seeds) = len(theta), np.random.SeedSequence(seed).spawn(1 + ITEMS)
    sample = Sample.of(statistic, theta, data, space, constants, np.random.default_rng(own_seed))
    starts = map(
        partial(starting_splines, constants=constants), space.parameters, theta.T, sample.resolutions
    )
    splines = select_splines(list(starts), sample.theta, sample.response, constants.significance)
    columns = [
        each.at(column).astype(np.float32) for each, column in zip(splines, sample.theta.T, strict=True)
    ]
    inputs = np.hstack([*columns, np.ones((rows, 1), np.float32)])

    probits = PROBITS[rows * special.ndtr(-PROBITS) >= ROWS_BEYOND]
    steps = int(np.clip(constants.steps * np.sqrt(rows / 100_000 * len(space) / 2), FEWEST_STEPS, MOST_STEPS))
    train = partial(
        train_members, inputs, sample.response, probits, steps, constants.penalty * len(space), constants
    )
    trained = list(mapper(train, [(constants.members // (2 * ITEMS), each) for each in seeds]))
    networks = _tabulated(trained, splines)

    held_out = ascending(np.mean([each.held_out for each in trained], axis=0).T, probits)
    residuals = probit_of(sample.response, held_out, probits)
    margin, levels = fit_margin(sample, networks.axes, probits, residuals, constants), levels_served(rows)
    positions = _positions(residuals, levels, constants)
    return QuantileEnsemble(networks, margin, sample.stabiliser, probits, levels, positions, rows)


def _tabulated(trained: list[Members], splines: list[Splines]) -> Networks:
    """The first layer is linear in splines that are linear between nodes, so it is a table over the nodes."""
    hidden = np.concatenate([each.hidden for each in trained]).transpose(1, 0, 2)
    *blocks, biases = np.split(hidden, np.cumsum([each.values.shape[1] for each in splines]))
    terms = [np.tensordot(each.values, block, 1) for each, block in zip(splines, blocks, strict=True)]
    terms[0] += biases
    output = np.concatenate([each.output for each in trained]).mT.copy()
    return Networks(tuple(each.nodes for each in splines), np.concatenate(terms, dtype=np.float32), output)


def _positions(residuals: np.ndarray, levels: np.ndarray, constants: Constants) -> np.ndarray:
    """Order statistics ⌈(n + 1) level⌉ of the held-out probits, as in cross-conformal prediction.

    They make the coverage right on average at every level, between and beyond those of the networks. But a
    small part of the space can have too many misses without the networks seeing it, so the level gets a
    margin for the binomial error of such a part. Far in the tail, that leads to the largest residual.
    """
    error = np.sqrt(levels * (1 - levels) / (constants.smallest_share * len(residuals)))
    margin = np.maximum(constants.multiple * error - constants.allowance * (levels - safety_bound(levels)), 0)
    ranks = np.ceil((len(residuals) + 1) * (levels + margin)).astype(int).clip(1, len(residuals))
    return np.sort(residuals)[np.maximum.accumulate(ranks) - 1]
