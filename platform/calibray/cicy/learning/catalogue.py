"""A job's matrices: encoded once for all its trainings, and sorted into those that can serve and the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from calibray.cicy import kernels
from calibray.cicy.imports import import_list
from calibray.cicy.lists import cached_list
from calibray.cicy.sets.extent import Extent
from calibray.cicy.task import CicyTask
from calibray.errors import InputError
from calibray.pipeline.inputs import Origin, prepare
from calibray.pipeline.splits import Deal, Role
from calibray.runs.progress import Advance
from calibray.runs.stages import Done, Run
from calibray.storage.columns import to_array
from calibray.storage.datasets import Batch, Dataset, is_data_set
from calibray.storage.locations import Location


class Counts(BaseModel):
    """Of a source's `rows`, the `labelled` ones are used. `copies` are permutations of an earlier row."""

    rows: int
    labelled: int
    direct_products: int
    unlabelled: int
    copies: int


@dataclass(frozen=True)
class Catalogue:
    """The distinct labelled matrices.

    Attributes:
        given: the source, unless it is the whole list.
        encoded: every row of the source, in its order, as each model sees it.
        positions: in `encoded`, ascending.
        labels: the Hodge numbers at those positions.
    """

    given: Dataset | None
    encoded: Dataset
    positions: NDArray[np.int64]
    labels: NDArray[np.int64]
    counts: Counts
    origin: Origin


def check_paths(paths: Sequence[str]) -> None:
    for location in map(Location.of, paths):
        if is_data_set(location):
            Dataset.open(location)
        else:
            location.open().close()


def catalogue_of(run: Run, task: CicyTask, paths: Sequence[str], suffix: str) -> Catalogue:
    """Run the stages that read these files, or else the whole list of the task's dimension."""
    data = _given(run, task, paths) if paths else _whole_list(run, task.dimension)
    if not data.rows:
        raise InputError(f"{', '.join(paths)}: has no rows")
    inputs = prepare(run, f"inputs{suffix}", task, data, partial(Deal.at_random, {Role.TRAIN: data.rows}, 0))
    encoded = inputs.datasets[Role.TRAIN]
    table = encoded.read(["theta", "identity"])
    theta, identity = to_array(table["theta"]), table["identity"].to_numpy()
    usable = np.flatnonzero((identity != 0) & ~np.isnan(theta).any(axis=1))
    _, first, which = np.unique(identity[usable], return_index=True, return_inverse=True)
    originals = usable[first[which]]
    for index in np.flatnonzero((theta[usable] != theta[originals]).any(axis=1))[:1]:
        places = encoded.read(["file", "row"]).take([originals[index], usable[index]]).to_pylist()
        one, other = (f"{place['file']}: row {place['row']}" for place in places)
        raise InputError(f"{one} and {other} are permutations of one matrix, but their Hodge numbers differ")
    positions, products = np.sort(usable[first]), int(np.count_nonzero(identity == 0))
    counts = Counts(
        rows=data.rows,
        labelled=len(positions),
        direct_products=products,
        unlabelled=data.rows - products - len(usable),
        copies=len(usable) - len(positions),
    )
    labels = theta[positions].astype(np.int64)
    return Catalogue(data if paths else None, encoded, positions, labels, counts, *inputs.origins.values())


def extent_of(task: CicyTask, catalogue: Catalogue) -> Extent:
    """That of the matrices which are used."""
    if (given := catalogue.given) is None:
        return Extent.of_list(task.dimension)

    def used() -> Iterator[kernels.Batch]:
        is_used = np.isin(np.arange(given.rows), catalogue.positions)
        for batch in given.batches(kernels.CHUNK_SIZE):
            own, is_used = np.split(is_used, [len(batch.table)])
            yield task.observe(batch).matrices[own]

    return Extent.of(used())


def _whole_list(run: Run, dimension: int) -> Dataset:
    """The list is copied into the run, since workers on other machines cannot see this one's cache."""

    def work(folder: Location, _: Advance) -> Done:
        for file in Dataset.open(cached_list(dimension)).files:
            (folder / "rows" / file.name).write_bytes(file.read_bytes())
        return Done()

    run.stage("list", Done, work, costly=False)
    return Dataset.open(run.stage_folder("list") / "rows")


def _given(run: Run, task: CicyTask, paths: Sequence[str]) -> Dataset:
    """A list in another format is imported anew each time, so that the fingerprint notices a change."""
    places = []
    for index, location in enumerate(map(Location.of, paths)):
        if is_data_set(location):
            places.append(location)
            continue
        copy = run.folder / "data" / f"{index}-{location.name}"
        copy.delete()
        places.append(import_list(location, copy))
        # A wrong dimension or a missing column is reported under the name that the user knows.
        first = Batch(next(Dataset.open(copy).batches(1)).table, location, 0)
        task.observe(first)
        for parameter in task.parameters:
            parameter.read(first)
    return Dataset.open(*places)
