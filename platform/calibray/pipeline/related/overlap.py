"""Refusing what one source of rows shares with another: T, T′ and T″ must be independent."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from calibray.errors import InputError
from calibray.inference.space import Space
from calibray.pipeline.inputs import Inputs
from calibray.pipeline.related.likeness import TwoSamples, shared_labels
from calibray.pipeline.related.signatures import SIGNATURE, in_single_precision
from calibray.pipeline.splits import Role
from calibray.storage.columns import to_array
from calibray.storage.datasets import Dataset
from calibray.training.weighting import GROUP

MUST_DIFFER = "training, calibration and test data must not overlap"


def check_disjoint(inputs: Inputs) -> None:
    """Refuse a file that is given twice, or an observation that cannot recur by chance, and does."""
    digests = [digest for origin in inputs.origins.values() for digest in origin.file_digests]
    paths = [path for origin in inputs.origins.values() for path in origin.paths]
    if twins := _twins(np.array(digests)):
        raise InputError(f"{paths[twins[0]]} and {paths[twins[1]]} hold the same rows: {MUST_DIFFER}")
    everything = _together(inputs, *inputs.datasets)
    identities = everything.read(["identity"])["identity"].to_numpy()
    known = np.flatnonzero(identities)
    if twins := _twins(identities[known]):
        raise InputError(f"{_places(everything, known[twins])} are the same observation: {MUST_DIFFER}")


def check_unrelated(inputs: Inputs, space: Space) -> None:
    """Refuse copies, near copies and groups that lie both in T and in the source of T′ and T″."""
    trained = _together(inputs, Role.TRAIN, Role.VALIDATION)
    both = Dataset(trained.parts + _together(inputs, Role.CALIBRATION, Role.TEST).parts)
    columns = set.intersection(*(set(part.schema.names) for part in both.parts))
    if SIGNATURE in columns:
        table = both.read(["theta", SIGNATURE])
        theta, data = in_single_precision(to_array(table["theta"])), to_array(table[SIGNATURE])
        samples = TwoSamples(theta, data, trained.rows, space)
        if len(pairs := samples.copies()):
            raise InputError(
                f"{_places(both, pairs[0])} are the same row, and {len(pairs):,} are shared in all: "
                f"{MUST_DIFFER}"
            )
        if len(pairs := samples.near_copies()):
            raise InputError(
                f"{_places(both, pairs[0])} look like near copies: {len(pairs):,} rows share their θ with a "
                "training row, and are much like it. Simulate each table at θ of its own, or give both as "
                "data.path, which keeps such rows together"
            )
    if GROUP in columns and len(pairs := shared_labels(both.read([GROUP])[GROUP].to_numpy(), trained.rows)):
        raise InputError(
            f"{_places(both, pairs[0])} are in the same group: {MUST_DIFFER}. "
            "If the labels only start afresh in each table, make them differ"
        )


def _together(inputs: Inputs, *roles: Role) -> Dataset:
    return Dataset(tuple(part for role in roles for part in inputs.datasets[role].parts))


def _twins(values: NDArray) -> list[int]:
    """The positions of two equal values, if there are any."""
    order = np.argsort(values, kind="stable")
    equal = np.flatnonzero(values[order[1:]] == values[order[:-1]])
    return order[equal[0] : equal[0] + 2].tolist() if len(equal) else []


def _places(rows: Dataset, positions: Sequence[int] | NDArray) -> str:
    places = rows.read(["file", "row"]).take(positions).to_pylist()
    return " and ".join(f"{place['file']}: row {place['row']}" for place in places)
