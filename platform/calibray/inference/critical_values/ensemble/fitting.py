"""From T′ to a `QuantileEnsemble`."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from calibray.inference.critical_values.ensemble.basis import Splines, select_splines, starting_splines
from calibray.inference.critical_values.ensemble.between_nodes import raised_between_nodes
from calibray.inference.critical_values.ensemble.constants import CONSTANTS, Constants
from calibray.inference.critical_values.ensemble.margin import fit_margin, raised_at_unseen_bounds
from calibray.inference.critical_values.ensemble.model import QuantileEnsemble, ascending, probit_of
from calibray.inference.critical_values.ensemble.networks import Networks
from calibray.inference.critical_values.ensemble.pockets import find_pockets
from calibray.inference.critical_values.ensemble.sample import Sample
from calibray.inference.critical_values.ensemble.training import Members, train_members
from calibray.inference.critical_values.protocol import levels_served, safety_bound
from calibray.inference.sharing import Mapper
from calibray.inference.space import Space
from calibray.inference.statistics.protocol import Statistic

# The networks give the quantiles at these probits, as far as this many rows lie beyond.
PROBITS, ROWS_BEYOND = np.array([-1.5, -0.5, 0.476, 1.1, 1.645, 2.3, 2.9, 3.5]), 20
ITEMS = 2
# A small T′ still gets this share of the usual steps.
LEAST_TRAINING, MOST_STEPS = 0.25, 6000
NOTABLE_MISFIT = 0.002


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
    sample = Sample.of(statistic, theta, data, space, constants, np.random.default_rng(seed))
    columns = zip(space.parameters, theta.T, sample.resolutions, strict=True)
    starts = [starting_splines(*column, constants) for column in columns]
    splines = select_splines(starts, sample.theta, sample.response, constants.significance)
    fitted = _fit(sample, splines, seed, mapper, constants)
    if constants.persistence > 1 and (fitted.pockets.rises.size or fitted.margin.misfit[0] > NOTABLE_MISFIT):
        # The residuals show structure that the networks have not learnt. Sharp features take them longer.
        steps, rate = (
            constants.persistence * constants.steps,
            constants.persistence**0.5 * constants.learning_rate,
        )
        fitted = _fit(sample, splines, seed, mapper, replace(constants, steps=int(steps), learning_rate=rate))
    return fitted


def _fit(
    sample: Sample, splines: list[Splines], seed: int, mapper: Mapper, constants: Constants
) -> QuantileEnsemble:
    (rows, size), (own_seed, *seeds) = sample.theta.shape, np.random.SeedSequence(seed).spawn(1 + ITEMS)
    columns = [each.at(theta).astype(np.float32) for each, theta in zip(splines, sample.theta.T, strict=True)]
    inputs = np.hstack([*columns, np.ones((rows, 1), np.float32)])
    probits = PROBITS[rows * special.ndtr(-PROBITS) >= ROWS_BEYOND]
    steps = min(int(constants.steps * max(np.sqrt(rows / 100_000 * size / 2), LEAST_TRAINING)), MOST_STEPS)
    train = partial(
        train_members, inputs, sample.response, probits, steps, constants.penalty * size, constants
    )
    trained = list(mapper(train, [(constants.members // (2 * ITEMS), each) for each in seeds]))
    networks = raised_at_unseen_bounds(_tabulated(trained, splines), sample, constants)
    networks = raised_between_nodes(networks, sample, probits, np.random.default_rng(own_seed))

    held_out = np.mean([each.held_out for each in trained], axis=0).T
    pockets = find_pockets(sample, networks.axes, probits, held_out, constants)
    residuals = probit_of(sample.response, ascending(held_out, probits), probits)
    margin, levels = fit_margin(sample, networks.axes, probits, residuals, constants), levels_served(rows)
    plain, safe = (_order_statistics(residuals, each) for each in (levels, _raised(levels, rows, constants)))
    return QuantileEnsemble(networks, pockets, margin, sample.stabiliser, probits, levels, plain, safe, rows)


def _tabulated(trained: list[Members], splines: list[Splines]) -> Networks:
    """The first layer is linear in splines that are linear between nodes, so it is a table over the nodes."""
    hidden = np.concatenate([each.hidden for each in trained]).transpose(1, 0, 2)
    *blocks, biases = np.split(hidden, np.cumsum([each.values.shape[1] for each in splines]))
    terms = [np.tensordot(each.values, block, 1) for each, block in zip(splines, blocks, strict=True)]
    terms[0] += biases
    output = np.concatenate([each.output for each in trained]).mT.copy()
    return Networks(tuple(each.nodes for each in splines), np.concatenate(terms, dtype=np.float32), output)


def _order_statistics(residuals: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Those of rank ⌈(n + 1) level⌉, as in cross-conformal prediction.

    They make the coverage right on average at every level, between and beyond those of the networks.
    """
    return np.sort(residuals)[np.ceil((len(residuals) + 1) * levels).astype(int).clip(1, len(residuals)) - 1]


def _raised(levels: np.ndarray, rows: int, constants: Constants) -> np.ndarray:
    """Levels with a margin for the binomial error of a small part of the rows.

    Such a part can have too many misses without the networks seeing it. Far in the tail, the margin leads to
    the largest residual.
    """
    error = np.sqrt(levels * (1 - levels) / (constants.smallest_share * rows))
    margin = constants.multiple * error - constants.allowance * (levels - safety_bound(levels))
    return np.maximum.accumulate(levels + np.maximum(margin, 0))
