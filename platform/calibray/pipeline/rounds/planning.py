"""The θ of a later round: where the coverage of any of a job's models is least certain.

A row's θ depends on earlier rows, but its data is new. Coverage is conditional on θ, so that adds no bias.
"""

from collections.abc import Sequence

import numpy as np

from calibray.inference.critical_values.design import Plan


def is_reached(plans: Sequence[Plan], precision: float | None) -> bool:
    """Whether more rows would bring no model nearer to this precision."""
    return precision is not None and not any(plan.rows_for(precision) for plan in plans)


def next_points(plans: Sequence[Plan], rows: int, rng: np.random.Generator) -> np.ndarray:
    """Rows of (θ, ν), shared among the plans by what each needs to halve the worst error of all.

    Each plan lays out the whole round and gives a random part of it. Were it to plan only its part, models
    that are alike would all spend theirs on the same worst place.
    """
    aim = max(plan.worst_error for plan in plans) / 2
    needs = np.array([plan.rows_for(aim) + 1 for plan in plans])
    shares = rng.multinomial(rows, needs / needs.sum())
    parts = [rng.permutation(plan.draw(rows, rng))[:share] for plan, share in zip(plans, shares, strict=True)]
    return rng.permutation(np.concatenate(parts))
