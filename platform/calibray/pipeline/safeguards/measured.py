"""The quantities that were measured when a run's rows were encoded: the envelope of T′, and T″ against it."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from calibray.guards.envelope import MOST_ROWS, Envelope
from calibray.guards.screening import reasons
from calibray.guards.sets import has_reason
from calibray.inference.nuisance.space import JointSpace
from calibray.inference.space import Space
from calibray.pipeline.inputs import NUISANCE, QUANTITIES
from calibray.pipeline.selections import Split
from calibray.pipeline.splits import TESTED, Role
from calibray.pipeline.tasks import Task
from calibray.storage.columns import to_array


def fitted_envelope(task: Task, split: Split, space: Space) -> Envelope | None:
    """None if the rows were encoded by a version that measured nothing."""
    watch, rng, tables = task.watch, np.random.default_rng(0), []
    assert watch is not None
    share = MOST_ROWS / sum(int(mask.sum()) for _, mask in split.chunks(Role.CALIBRATION))
    for table in _tables(split, Role.CALIBRATION):
        if QUANTITIES not in table.column_names:
            return None
        tables.append(table.filter(rng.random(len(table)) < share))
    values, theta = (to_array(pa.concat_tables(tables)[name]) for name in (QUANTITIES, "theta"))
    if task.nuisance:
        # The fences must hold at the worst of these too.
        joint, nu = JointSpace(space, tuple(task.nuisance)), to_array(pa.concat_tables(tables)[NUISANCE])
        theta, space = np.column_stack([theta, nu[:, joint.is_strict]]), joint.strict
    return Envelope.fit(watch.quantities, values, theta, space)


def withheld_rows(envelope: Envelope, split: Split, level: float) -> NDArray[np.bool_]:
    """Whether each row of T″ gets no set. Those on the boundary come last."""
    tables = (table for role in split.held_out if role in TESTED for table in _tables(split, role))
    found = [reasons(envelope, to_array(table[QUANTITIES]), level) for table in tables]
    return has_reason(np.concatenate(found))


def _tables(split: Split, role: Role) -> Iterator[pa.Table]:
    for chunk, mask in split.chunks(role):
        batches = chunk.batches(chunk.rows, ["theta", NUISANCE, QUANTITIES])
        yield pa.concat_tables(batch.table for batch in batches).filter(mask)
