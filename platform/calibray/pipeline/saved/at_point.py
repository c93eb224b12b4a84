"""A stored model's coverage at one point, from new toys of its problem's simulator."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from calibray.errors import InputError
from calibray.guards.sets import has_reason
from calibray.inference.checks import DEFAULT_LEVEL, check_level
from calibray.inference.diagnostics.point import PointCoverage
from calibray.inference.parameters import Parameter
from calibray.inference.space import Space
from calibray.pipeline.problems import ProblemDefinition
from calibray.pipeline.saved.calibrated_model import BATCH_ROWS, CalibratedModel
from calibray.pipeline.saved.folders import PredictorRecord
from calibray.pipeline.saved.prediction import problem_of
from calibray.pipeline.sources import ForwardModel, stream_seed
from calibray.runs.progress import progress_bars
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location, Place

MOST_TOYS = 100_000_000
# Ray is started once the toys have taken the first of these, and would take the second more.
TRIAL_SECONDS, WORTH_RAY_SECONDS = 10, 40


@dataclass(frozen=True)
class _Count:
    misses: int
    withheld: int
    simulators: list[str]


def diagnose_at(
    model: Place,
    at: Mapping[str, float],
    toys: int,
    level: float = DEFAULT_LEVEL,
    problem: str | ProblemDefinition | None = None,
    seed: int = 0,
) -> PointCoverage:
    """Count the sets that hold the truth, among those of so many new observations.

    Args:
        at: a value for each parameter of interest. A nuisance parameter without one is at its nominal value,
            or drawn from its constraint if it has one.
        problem: for a model of your own problem, the `Problem`, or its `package.module:name` to import.
    """
    check_level(level)
    if not 1 <= toys <= MOST_TOYS:
        raise InputError(f"toys is {toys:,}, but must be from 1 to {MOST_TOYS:,}")
    folder = Location.of(model)
    record = PredictorRecord.read(folder)
    definition = problem_of(record, folder, problem)
    forward, stored = definition.forward_model(record, folder), definition.stored_model(record, folder)
    assert isinstance(stored, CalibratedModel)
    stored.calibration.calibration.critical_values.surface(level)
    fixed = _fixed(stored.calibration.joint_space.parameters, at)
    shards = [range(toys)[start : start + forward.shard_rows] for start in range(0, toys, forward.shard_rows)]
    counts = _all(partial(_count, stored, forward, fixed, level, stream_seed(seed, "diagnose")), shards)
    return PointCoverage(
        level=level,
        place=" and ".join(Space((each,)).describe([(value, value)]) for each, value in fixed.items()),
        toys=toys,
        misses=sum(each.misses for each in counts),
        withheld=sum(each.withheld for each in counts),
        simulators=counts[0].simulators,
        calibrated_on=record.calibrated_on,
    )


def _fixed(parameters: Sequence[Parameter], at: Mapping[str, float]) -> dict[Parameter, float]:
    by_name = {each.name.casefold(): each for each in parameters}
    given = {name.casefold(): value for name, value in at.items()}
    for name in (name for name in at if name.casefold() not in by_name):
        raise InputError(
            f"the model has no parameter {name}; it has {', '.join(each.name for each in parameters)}"
        )
    fixed = {}
    for name, each in by_name.items():
        value = given.get(name, None if each.constraint else each.nominal)
        if value is None and not each.nuisance:
            raise InputError(f"{each.name} needs a value, as every parameter of interest does")
        if value is not None:
            if not each.can_be(np.array([value])).all():
                wrong = "not among its values" if each.values else "outside its bounds"
                raise InputError(
                    f"{each.name} = {value:g} is {wrong}, from {each.bounds[0]:g} to {each.bounds[1]:g}"
                )
            fixed[each] = each.nearest(np.array([value])).item()
    return fixed


def _count(
    model: CalibratedModel,
    forward: ForwardModel,
    fixed: Mapping[Parameter, float],
    level: float,
    seed: int,
    shard: range,
) -> _Count:
    rng, rows, space = np.random.default_rng([seed, shard.start]), len(shard), model.calibration.joint_space
    points = np.column_stack(
        [
            np.full(rows, fixed[each]) if each in fixed else each.spread(rng.random(rows))
            for each in space.parameters
        ]
    )
    misses = withheld = 0
    with tempfile.TemporaryDirectory(prefix="calibray-") as scratch:
        folder = Location.of(scratch) / "toys"
        forward.write(points, (seed << 32) + shard.start, folder, lambda write, items: [*map(write, items)])
        data = Dataset.open(folder)
        for batch in data.batches(BATCH_ROWS):
            observations = model.task.observe(batch)
            sets = model.sets(model.predict(observations, "cpu"), model.measure(observations), level)
            misses += int(np.count_nonzero(~sets.contains(points[: len(batch.table), : len(space.interest)])))
            withheld += int(np.count_nonzero(has_reason(sets.reason)))
        return _Count(misses, withheld, data.simulators)


def _all(count: Callable[[range], _Count], shards: Sequence[range]) -> list[_Count]:
    counts: list[_Count] = []
    with progress_bars() as bars, bars.step("toys") as advance:
        start = time.perf_counter()
        for done, shard in enumerate(shards, 1):
            counts.append(count(shard))
            advance(done, len(shards))
            spent = time.perf_counter() - start
            if spent > TRIAL_SECONDS and spent / done * (len(shards) - done) > WORTH_RAY_SECONDS:
                from calibray.cluster.pool import ActorPool
                from calibray.cluster.session import connect

                with connect(), ActorPool() as pool:
                    return counts + pool.map(count, shards[done:], advance)
    return counts
