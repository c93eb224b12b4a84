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
from calibray.inference.critical_values.ensemble.floors.evidence import Evidence
from calibray.inference.critical_values.ensemble.floors.jumps import add_jumps
from calibray.inference.critical_values.ensemble.floors.layers import add_layers, add_least_values
from calibray.inference.critical_values.ensemble.floors.model import Floors
from calibray.inference.critical_values.ensemble.floors.pockets import add_pockets, pockets
from calibray.inference.critical_values.ensemble.floors.unseen import add_unseen
from calibray.inference.critical_values.ensemble.margin import fit_margin, misfit
from calibray.inference.critical_values.ensemble.model import QuantileEnsemble, ascending, probit_of
from calibray.inference.critical_values.ensemble.networks import Networks, QuantileFit
from calibray.inference.critical_values.ensemble.sample import StabilisedRows
from calibray.inference.critical_values.ensemble.training import train_members
from calibray.inference.critical_values.protocol import levels_served, safety_bound
from calibray.inference.sharing import Mapper
from calibray.inference.space import Space
from calibray.inference.statistics.protocol import Statistic

# The networks give the quantiles at these probits, as far as this many rows lie beyond.
PROBITS, ROWS_BEYOND = np.array([-1.5, -0.5, 0.476, 1.1, 1.645, 2.3, 2.9, 3.5]), 20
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
    """The members, trained again for longer if they leave structure, as sharp features make them.

    A curved or oblique feature casts shadows on the axes, which draw the selected splines, and networks that
    have those seldom find its true shape. So half of the members train again without them.
    """
    (selected, plain), (rows, size) = _splines(sample, constants), sample.theta.shape
    probits = PROBITS[rows * special.ndtr(-PROBITS) >= ROWS_BEYOND]
    steps = constants.steps * max(np.sqrt(rows / 100_000 * size / 2), LEAST_TRAINING)

    def trained(longer: float, bases: list[list[Splines]]) -> QuantileFit:
        tuned = replace(constants, learning_rate=longer**0.5 * constants.learning_rate)
        duration, penalty = min(int(longer * steps), MOST_STEPS), constants.penalty * size
        train = partial(train_members, sample.theta, sample.response, probits, duration, penalty, tuned)
        seeds, pairs = np.random.SeedSequence(seed).spawn(len(bases)), constants.members // (2 * len(bases))
        members = list(mapper(train, [(pairs, *each) for each in zip(seeds, bases, strict=True)]))
        networks = Networks(
            tuple(each.nodes for each in selected),
            np.hstack([each.terms for each in members]),
            np.vstack([each.output for each in members]),
        )
        unseen = np.vstack([each.unseen for each in members])
        return QuantileFit(networks, probits, networks.held_out(sample.theta, unseen), unseen)

    fit = trained(1, [selected, selected])
    if constants.persistence > 1 and _leaves_structure(sample, fit, constants):
        return trained(constants.persistence, [selected, plain])
    return fit


def safeguarded(
    sample: StabilisedRows, fit: QuantileFit, seed: int, constants: Constants
) -> QuantileEnsemble:
    """The networks with their floors, their margin and the place of each level."""
    evidence = Evidence(sample, fit, constants)
    add_least_values(evidence)
    add_jumps(evidence)
    add_layers(evidence)
    add_pockets(evidence)
    add_unseen(evidence, np.random.default_rng(seed))
    rows, residuals = len(sample.theta), _residuals(sample, fit)
    floors, margin = Floors.joined(evidence.floors), fit_margin(sample, fit, residuals, constants)
    levels = levels_served(rows)
    plain, safe = (_order_statistics(residuals, each) for each in (levels, _raised(levels, rows, constants)))
    return QuantileEnsemble(
        fit.networks,
        floors,
        evidence.dilations,
        margin,
        sample.stabiliser,
        fit.probits,
        levels,
        plain,
        safe,
        rows,
    )


def _splines(sample: StabilisedRows, constants: Constants) -> list[list[Splines]]:
    """By parameter: with the selected splines, and without them.

    A grid that is not well finer than the resolution gets nodes within its cells.
    """
    columns = list(zip(sample.space.parameters, sample.theta.T, sample.resolutions, strict=True))
    starts = [starting_splines(*column, constants) for column in columns]
    threshold = constants.significance + 2 * np.log(len(columns))
    selected, plain = select_splines(starts, sample.theta, sample.response, threshold), []
    for axis, (parameter, theta, resolutions) in enumerate(columns):
        widest = np.diff(parameter.to_unit(selected[axis].nodes)).max()
        if not parameter.values and is_grid(theta) and 2 * widest > resolutions.min():
            selected[axis] = selected[axis].subdivided()
        plain.append(selected[axis].first(starts[axis][0].values.shape[1]))
    return [selected, plain]


def _leaves_structure(sample: StabilisedRows, fit: QuantileFit, constants: Constants) -> bool:
    shared = misfit(sample.theta, fit, _residuals(sample, fit), constants)[1]
    return shared.max() > NOTABLE_MISFIT or any(pockets(Evidence(sample, fit, constants)))


def _residuals(sample: StabilisedRows, fit: QuantileFit) -> np.ndarray:
    """The probit of each row's response under its held-out quantiles."""
    return probit_of(sample.response, ascending(fit.held_out, fit.probits), fit.probits)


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
