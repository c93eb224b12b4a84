"""A look at a user's rows before they are dealt out: their weights, and which are copies or related."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from calibray.cluster.streams import stream
from calibray.errors import InputError, naming
from calibray.inference.checks import as_groups
from calibray.inference.space import Space
from calibray.inference.weighting.copies import copy_labels
from calibray.inference.weighting.groups import group_labels
from calibray.inference.weighting.labels import by_appearance, has_repeats, hash_rows, joined
from calibray.pipeline.jobs import WeightingColumns
from calibray.pipeline.related.signatures import signatures
from calibray.pipeline.tasks import Task
from calibray.storage.columns import to_array, to_column
from calibray.storage.datasets import Batch, Chunk, Dataset, Part
from calibray.storage.event_lists import EventLists
from calibray.storage.tables import find_column, numeric_column
from calibray.tables.weights import is_named_like_weight, label_column

SCALAR_ROWS = 1 << 16


@dataclass(frozen=True)
class RowLabels:
    """An entry for each row. Labels are counted from 0 by first appearance.

    Attributes:
        weights, groups: None unless the job names their column. A group is a hash of the user's label.
        copies: a label that the copies of a row share.
        families: one that is also shared within a group, and within small sets of rows at one θ.
    """

    weights: NDArray[np.float64] | None
    groups: NDArray[np.uint64] | None
    copies: NDArray[np.int64]
    families: NDArray[np.int64]


def survey(
    task: Task, data: Dataset, named: WeightingColumns, key: str, observed: Sequence[str]
) -> RowLabels:
    """Observations are read only if some θ recurs.

    Args:
        named: the columns that the job names under `key`.
        observed: those that hold the observation.
    """
    parameters = [each.name for each in task.parameters]
    theta, weights, groups = [], [], []
    for part in data.parts:
        _check_columns(part, named, key, [*parameters, *observed])
        wanted = _spelt(part, [*parameters, named.weight, named.group])
        # A column that is missing is reported with the names of all that there are.
        for batch in part.batches(SCALAR_ROWS, None if None in wanted else list(set(filter(None, wanted)))):
            theta.append(np.column_stack([parameter.read(batch) for parameter in task.parameters]))
            if named.weight:
                weights.append(_weights(batch, named.weight))
            if named.group:
                groups.append(_groups(batch, named.group))
    hashed = np.concatenate(groups) if groups else None
    copies, families = _relations(task, data, np.concatenate(theta), as_groups(hashed, data.rows))
    return RowLabels(np.concatenate(weights) if weights else None, hashed, copies, families)


def _spelt(part: Part, names: Sequence[str | bool | None]) -> list[str | None]:
    table = part.schema.empty_table()
    with naming(part.file):
        return [find_column(table, name) for name in names if isinstance(name, str)]


def _check_columns(part: Part, named: WeightingColumns, key: str, used: Sequence[str]) -> None:
    for setting, name in ("weight", named.weight), ("group", named.group):
        if None in _spelt(part, [name]):
            raise InputError(
                f"{part.file}: has no column {name!r}: set {key}.{setting} to one of "
                f"{', '.join(part.schema.names)}, or to false"
            )
    taken = _spelt(part, [*used, named.group])
    for name in part.schema.names:
        if named.weight is None and name not in taken and is_named_like_weight(name):
            raise InputError(
                f"{part.file}: column {name!r} may hold weights, which would be ignored: "
                f"set {key}.weight to {name} to use them, or to false"
            )


def _weights(batch: Batch, name: str) -> NDArray[np.float64]:
    with naming(batch.file):
        weights = numeric_column(batch.table, name)
    for row in np.flatnonzero(~np.isfinite(weights))[:1]:
        raise InputError(f"{batch.place(row)}: the weight is missing or infinite")
    return weights


def _groups(batch: Batch, name: str) -> NDArray[np.uint64]:
    """As text, 7 in one file is the same label as 7.0 or "7" in another."""
    with naming(batch.file):
        labels, is_missing = label_column(batch.table, name)
    for row in np.flatnonzero(is_missing)[:1]:
        raise InputError(f"{batch.place(row)}: the group is missing")
    texts = [
        str(int(each) if isinstance(each, float) and each % 1 == 0 else each) for each in labels.tolist()
    ]
    return pd.util.hash_array(np.array(texts, object))


def _relations(task: Task, data: Dataset, theta: NDArray, groups: NDArray) -> tuple[NDArray, NDArray]:
    if not has_repeats(hash_rows(theta)):
        return np.arange(len(theta)), groups
    space = Space(tuple(task.parameters))
    found = to_array(pa.concat_tables(stream(partial(_recognise, task), data.task_chunks))["found"])
    if found.ndim > 1:
        copies = copy_labels(theta, found, space)
    else:
        # An identity never recurs by chance, and a row without one is a copy of no other.
        found = np.where(found, found, np.arange(len(found), dtype=np.uint64))
        copies = by_appearance(hash_rows(np.column_stack([hash_rows(theta), found])))
    return copies, group_labels(theta, found, joined(copies, groups), space)


def _recognise(task: Task, chunk: Chunk) -> pa.Table:
    """The signatures of observations that are arrays or lists of events, and the identities of any others."""
    found = []
    for observations in map(task.observe, chunk.batches(500)):
        is_numbers = isinstance(observations, np.ndarray | EventLists)
        found.append(signatures(observations) if is_numbers else task.identify(observations))
    return pa.table({"found": to_column(np.concatenate(found))})
