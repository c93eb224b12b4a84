"""The later rounds of T′. Each is planned, simulated, encoded and predicted in stages of its own."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from calibray.cluster.executor import on_actors
from calibray.cluster.pool import ActorPool
from calibray.inference.critical_values.design import Plan, starting_with
from calibray.inference.gaps import stopgaps
from calibray.inference.nuisance.design import JointPlan
from calibray.inference.sharing import Mapper
from calibray.inference.space import Space
from calibray.pipeline.inputs import Inputs, prepare
from calibray.pipeline.rounds.design import Design
from calibray.pipeline.rounds.planning import is_reached, next_points
from calibray.pipeline.setups import CalibratingSetup
from calibray.pipeline.sources import Source
from calibray.pipeline.splits import Deal, Role
from calibray.runs.progress import Advance
from calibray.runs.stages import Run
from calibray.storage.columns import to_array, to_column
from calibray.storage.locations import Location
from calibray.storage.tables import read_table, write_table
from calibray.studies.single.fitted import Fitted
from calibray.studies.single.outcomes import Round

POINTS = "points.parquet"
BULK_SHARE = 1 / 3


@dataclass(frozen=True)
class Rounds:
    """Those of a job, from the second on. A job that does not choose its θ has none."""

    setup: CalibratingSetup
    run: Run

    def awaits(self, model: str) -> bool:
        """Whether the model has yet to predict some round."""
        return any(not self.run.is_done(f"predict-{model}-round-{number}") for number in self._due())

    def add(self, fitted: list[Fitted], pool: ActorPool) -> tuple[list[Fitted], list[Round]]:
        """The models with the rows of every round."""
        planned: list[Round] = []
        for number in self._sizes():
            if number not in self._due():
                continue
            label = f"round-{number}"
            planned.append(self.run.stage(f"plan-{label}", Round, partial(self._plan, number, fitted, pool)))
            if planned[-1].rows:
                rows = self._simulated(label, pool)
                fitted = [
                    each.with_round(self.run, label, rows, partial(_site, pool, each)) for each in fitted
                ]
        return fitted, [each for each in planned if each.rows]

    @property
    def _design(self) -> Design:
        assert self.setup.design is not None
        return self.setup.design

    @property
    def _scales(self) -> list[Space]:
        return list(dict.fromkeys([self._design.space.interest, self._design.fine_space.interest]))

    def _sizes(self) -> dict[int, int]:
        if not self.setup.job.chooses_theta:
            return {}
        return dict(enumerate([*self._design.budget.rounds[1:], *self._design.budget.extra_rounds], 2))

    def _due(self) -> list[int]:
        """Once a plan finds the precision reached, only extra rounds remain."""
        run, due, has_stopped = self.run, [], False
        for number in self._sizes():
            has_stopped |= run.is_done(stage := f"plan-round-{number}") and not run.record(stage, Round).rows
            due += [number] * (not has_stopped or self._is_extra(number))
        return due

    def _is_extra(self, number: int) -> bool:
        return number > len(self._design.budget.rounds)

    def _plan(
        self, number: int, fitted: Sequence[Fitted], pool: ActorPool, folder: Location, advance: Advance
    ) -> Round:
        job, rows = self.setup.job, self._sizes()[number]
        plans = [plan for each in fitted for plan in self._plans(each, partial(pool.map, progress=advance))]
        worst = max(plan.worst_error for plan in plans)
        if not self._is_extra(number) and is_reached(plans, job.calibration.precision):
            return Round(rows=0, error_before=worst)
        rng, kept = np.random.default_rng([job.seed, number]), self._for_the_bulk(number, rows)
        points = next_points(plans, rows - kept, rng)
        if kept:
            points = rng.permutation(np.vstack([points, self._design.forward.draw(kept, rng)]))
        # The plans share the round at random, and none may lose the rows that close a gap on its scale.
        theta = fitted[0].predicted.theta(Role.CALIBRATION)
        points = starting_with(np.vstack([stopgaps(theta, space) for space in self._scales]), points)
        write_table(pa.table({"point": to_column(points)}), folder / POINTS)
        return Round(rows=rows, error_before=worst)

    def _for_the_bulk(self, number: int, rows: int) -> int:
        """Of a round, those that are spread as T″ is.

        A plan serves the worst places, and may leave wide stretches two points off, which T″ would fail.
        Several parameters have a margin there, and a stated precision or extra rows ask for the worst alone.
        """
        is_free = not (self._is_extra(number) or self.setup.job.calibration.precision)
        return int(BULK_SHARE * rows) if is_free and len(self._design.space.strict) == 1 else 0

    def _plans(self, fitted: Fitted, mapper: Mapper) -> list[Plan | JointPlan]:
        """For each statistic, on each of the design's scales.

        The quickest method says where rows are needed. Only the job's own says if its precision is reached.
        """
        plans, whole = [], fitted.predicted
        assert whole.plan is not None
        method = (
            whole.plan if self.setup.job.calibration.precision else replace(whole.plan, method="adaptive")
        )
        for space in self._scales:
            predicted = replace(whole, parameters=space.parameters, plan=method)
            for kind in predicted.statistics:
                neyman = predicted.calibrate(kind, mapper)
                plans.append(predicted.more_rows(neyman, predicted.precision(neyman, mapper)))
        return plans

    def _simulated(self, label: str, pool: ActorPool) -> Inputs:
        run, design = self.run, self._design
        points = to_array(read_table(run.stage_folder(f"plan-{label}") / POINTS)["point"])
        data = Source.chosen(design.label, label, design.forward, points, self.setup.job.seed, pool).open(run)
        deal = partial(Deal, np.full(len(points), Role.CALIBRATION, np.uint8))
        return prepare(run, f"{label}-inputs", self.setup.task, data, deal, pool.map)


def _site(pool: ActorPool, fitted: Fitted, advance: Advance) -> nullcontext:
    return nullcontext(on_actors(pool, fitted.experiment.needs, advance))
