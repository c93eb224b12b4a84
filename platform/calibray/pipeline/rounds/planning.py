"""The θ of a later round: where the coverage of any of a job's models is least certain.

A row's θ depends on earlier rows, but its data is new. Coverage is conditional on θ, so that adds no bias.
"""

from collections.abc import Sequence

import numpy as np

from calibray.inference.critical_values.design import AIMS, Plan
from calibray.inference.nuisance.design import JointPlan


def is_reached(plans: Sequence[Plan | JointPlan], precision: float | None) -> bool:
    """Whether more rows would bring no model nearer to this precision."""
    return precision is not None and not any(plan.rows_for(precision) for plan in plans)


def next_points(plans: Sequence[Plan | JointPlan], rows: int, rng: np.random.Generator) -> np.ndarray:
    """Rows of (θ, ν), shared among the plans by what each needs for an error that the round can reach.

    Each plan lays out the whole round and gives a random part of it. Were it to plan only its part, models
    that are alike would all spend theirs on the same worst place. Each row keeps its own random numbers, so
    a slight change in a plan moves only a few rows.
    """
    aim = next((each for each in AIMS if any(plan.rows_for(each) >= rows for plan in plans)), AIMS[-1])
    needs = np.array([plan.rows_for(aim) + 1 for plan in plans])
    owners, points = rng.choice(len(plans), rows, p=needs / needs.sum()), []
    for number, (plan, stream) in enumerate(zip(plans, rng.spawn(len(plans)), strict=True)):
        points.append(plan.draw(rows, stream)[owners == number])
    return np.concatenate(points)[np.argsort(np.argsort(owners, kind="stable"))]
