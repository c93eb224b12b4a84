"""From T′ to a `QuantileEnsemble`."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from calibray.inference.critical_values.ensemble.basis import (
    Splines,
    is_grid,
    select_splines,
    starting_splines,
)
from calibray.inference.critical_values.ensemble.constants import CONSTANTS, Constants
from calibray.inference.critical_values.ensemble.floors.bands import add_bands
from calibray.inference.critical_values.ensemble.floors.evidence import Evidence
from calibray.inference.critical_values.ensemble.floors.model import Floors
from calibray.inference.critical_values.ensemble.floors.pockets import add_pockets, pockets
from calibray.inference.critical_values.ensemble.floors.unseen import add_unseen
from calibray.inference.critical_values.ensemble.margin import fit_margin, misfit
from calibray.inference.critical_values.ensemble.model import QuantileEnsemble, ascending, probit_of
from calibray.inference.critical_values.ensemble.networks import Networks, QuantileFit
from calibray.inference.critical_values.ensemble.sample import StabilisedRows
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
    sample = StabilisedRows.of(statistic, theta, data, space, constants, np.random.default_rng(seed))
    return safeguarded(sample, fit_networks(sample, seed, mapper, constants), seed, constants)


def fit_networks(sample: StabilisedRows, seed: int, mapper: Mapper, constants: Constants) -> QuantileFit:
    """The members, trained again for longer if they leave structure, as sharp features make them."""
    splines, (rows, size) = _splines(sample, constants), sample.theta.shape
    columns = [each.at(theta).astype(np.float32) for each, theta in zip(splines, sample.theta.T, strict=True)]
    inputs = np.hstack([*columns, np.ones((rows, 1), np.float32)])
    probits = PROBITS[rows * special.ndtr(-PROBITS) >= ROWS_BEYOND]
    steps = constants.steps * max(np.sqrt(rows / 100_000 * size / 2), LEAST_TRAINING)

    def trained(longer: float) -> QuantileFit:
        tuned = replace(constants, learning_rate=longer**0.5 * constants.learning_rate)
        duration, penalty = min(int(longer * steps), MOST_STEPS), constants.penalty * size
        train = partial(train_members, inputs, sample.response, probits, duration, penalty, tuned)
        seeds = np.random.SeedSequence(seed).spawn(ITEMS)
        members = list(mapper(train, [(constants.members // (2 * ITEMS), each) for each in seeds]))
        networks, unseen = _tabulated(members, splines), np.vstack([each.unseen for each in members])
        return QuantileFit(networks, probits, networks.held_out(sample.theta, unseen))

    fit = trained(1)
    if constants.persistence > 1 and _leaves_structure(sample, fit, constants):
        return trained(constants.persistence)
    return fit


def safeguarded(
    sample: StabilisedRows, fit: QuantileFit, seed: int, constants: Constants
) -> QuantileEnsemble:
    """The networks with their floors, their margin and the place of each level."""
    evidence = Evidence(sample, fit, constants)
    add_bands(evidence)
    add_pockets(evidence)
    add_unseen(evidence, np.random.default_rng(seed))
    rows, residuals = len(sample.theta), _residuals(sample, fit)
    floors, margin = Floors.joined(evidence.floors), fit_margin(sample, fit, residuals, constants)
    levels = levels_served(rows)
    plain, safe = (_order_statistics(residuals, each) for each in (levels, _raised(levels, rows, constants)))
    return QuantileEnsemble(
        fit.networks, floors, margin, sample.stabiliser, fit.probits, levels, plain, safe, rows
    )


def _splines(sample: StabilisedRows, constants: Constants) -> list[Splines]:
    """A grid that is not well finer than the resolution gets nodes within its cells."""
    columns = list(zip(sample.space.parameters, sample.theta.T, sample.resolutions, strict=True))
    starts = [starting_splines(*column, constants) for column in columns]
    threshold = constants.significance + 2 * np.log(len(columns))
    splines = select_splines(starts, sample.theta, sample.response, threshold)
    for axis, (parameter, theta, resolutions) in enumerate(columns):
        widest = np.diff(parameter.to_unit(splines[axis].nodes)).max()
        if not parameter.values and is_grid(theta) and 2 * widest > resolutions.min():
            splines[axis] = splines[axis].subdivided()
    return splines


def _leaves_structure(sample: StabilisedRows, fit: QuantileFit, constants: Constants) -> bool:
    shared = misfit(sample.theta, fit, _residuals(sample, fit), constants)[1]
    return shared.max() > NOTABLE_MISFIT or any(pockets(Evidence(sample, fit, constants)))


def _residuals(sample: StabilisedRows, fit: QuantileFit) -> np.ndarray:
    """The probit of each row's response under its held-out quantiles."""
    return probit_of(sample.response, ascending(fit.held_out, fit.probits), fit.probits)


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
    """Levels with a margin for the binomial error of their order statistics."""
    error = np.sqrt(levels * (1 - levels) / rows)
    margin = constants.multiple * error - constants.allowance * (levels - safety_bound(levels))
    return np.maximum.accumulate(levels + np.maximum(margin, 0))
