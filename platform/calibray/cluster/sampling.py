"""Settings that are worth a trial, given the ranks of earlier ones, through Tune's Optuna integration."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from ray.tune.search.optuna import OptunaSearch


class Interval(NamedTuple):
    low: float
    high: float
    log: bool
    is_whole: bool


def proposals(
    space: Mapping[str, Interval | Sequence[Any]], ranked: Sequence[Mapping[str, Any]], seed: int
) -> Iterator[dict[str, Any]]:
    """Without end, from a tree-structured Parzen estimator (Bergstra et al., 2011).

    It needs only the order of the `ranked` settings, best first, so trials that were stopped or that failed
    teach it too. A proposal counts as a poor trial for the next, which keeps those of a batch apart.
    """
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=0, multivariate=True, constant_liar=True, seed=seed % 2**32
    )
    # Tune reads a key with a slash as a path, so the settings go by their positions.
    axes = {str(position): axis for position, axis in enumerate(space.values())}
    search = OptunaSearch(
        {name: _distribution(axis) for name, axis in axes.items()}, "rank", "min", sampler=sampler
    )
    for rank, values in enumerate(ranked):
        point = {
            name: values[key] if isinstance(axis, Interval) else axis.index(values[key])
            for key, (name, axis) in zip(space, axes.items(), strict=True)
        }
        search.add_evaluated_point(point, rank)
    for number in itertools.count():
        point = search.suggest(str(number)) or {}
        yield {
            key: point[name] if isinstance(axis, Interval) else axis[point[name]]
            for key, (name, axis) in zip(space, axes.items(), strict=True)
        }


def _distribution(axis: Interval | Sequence[Any]) -> BaseDistribution:
    if not isinstance(axis, Interval):
        return CategoricalDistribution(range(len(axis)))
    if axis.is_whole:
        return IntDistribution(int(axis.low), int(axis.high), axis.log)
    return FloatDistribution(axis.low, axis.high, axis.log)
