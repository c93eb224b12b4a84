"""Applying a run's model to new data, streamed."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from calibray.errors import InputError
from calibray.inference.checks import DEFAULT_LEVEL, check_level
from calibray.storage.datasets import Batch, Chunk, Dataset, is_data_set
from calibray.storage.locations import Location, Place
from calibray.storage.tables import beside, read_table, refuse_overwriting, table_writer
from calibray.studies.saved_models import PredictorRecord, SavedModel

BATCH_ROWS = 1000
# Below this much data, Ray would take longer to start than it saves.
RAY_BYTES = 500 << 20


@dataclass(frozen=True)
class Written:
    """Hodge numbers have no sets, so their `calibrated_on` is empty. Direct products are `left_empty`."""

    rows: int
    calibrated_on: list[str]
    left_empty: int = 0


def predict(
    model: Place, data: Place, out: Place, level: float = DEFAULT_LEVEL, problem: str | None = None
) -> Written:
    """Write each row's prediction and confidence set, in order, beside its scalar columns.

    A CICY model writes Hodge numbers, and no sets.

    Args:
        problem: for a model of your own problem, its `package.module:name`, which is then imported.
    """
    check_level(level)
    source, target, rows = Location.of(data), Location.of(out), 0
    refuse_overwriting(source, target)
    with table_writer(target) as write, ExitStack() as stack:
        if PredictorRecord.read(Location.of(model)).problem == "cicy":
            return _predict_hodge_numbers(Location.of(model), source, write)
        saved = SavedModel.load(model, problem)
        saved.calibration.critical_values(saved.calibration.bounds[None, :, 0], level)
        for table in _tables(saved, source, level, stack):
            write(table)
            rows += len(table)
        if not rows:
            raise InputError(f"{source}: has no rows")
    return Written(rows, saved.record.calibrated_on)


def _predict_hodge_numbers(model: Location, source: Location, write: Callable[[pa.Table], None]) -> Written:
    from calibray.studies.hodge.prediction import HodgeModel

    rows = answered = 0
    for table in HodgeModel.load(model).tables(source):
        write(table)
        rows, answered = rows + len(table), answered + table["reason"].null_count
    return Written(rows, [], rows - answered)


def _tables(saved: SavedModel, source: Location, level: float, stack: ExitStack) -> Iterator[pa.Table]:
    if not is_data_set(source):
        table = read_table(source)
        return (
            _predict(saved, level, Batch(table[start : start + BATCH_ROWS], source, start))
            for start in range(0, len(table), BATCH_ROWS)
        )
    data = Dataset.open(source)
    # Files may differ in the columns that pass through; a row gets nulls where its own file has none.
    passing = _passing_columns(data)
    work, chunks = partial(_predict_chunk, saved, level, passing), data.chunks(4 * BATCH_ROWS)
    if sum(file.size for file in data.files) < RAY_BYTES:
        return map(work, chunks)
    from calibray.cluster.session import connect
    from calibray.cluster.streams import stream

    stack.enter_context(connect())
    return stream(work, chunks)


def _passing_columns(data: Dataset) -> pa.Schema:
    schemas = [
        pa.schema(field.with_nullable(True) for field in part.schema if not pa.types.is_nested(field.type))
        for part in data.parts
    ]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"{data.files[0].parent}: its files disagree about a column: {error}") from None


def _predict_chunk(saved: SavedModel, level: float, passing: pa.Schema, chunk: Chunk) -> pa.Table:
    tables = []
    for batch in chunk.batches(BATCH_ROWS):
        own = batch.table.select([name for name in passing.names if name in batch.table.column_names])
        filled = (
            pa.concat_tables([passing.empty_table(), own], promote_options="permissive") if passing else own
        )
        tables.append(beside(filled, saved.predict(batch, level)))
    return pa.concat_tables(tables)


def _predict(saved: SavedModel, level: float, batch: Batch) -> pa.Table:
    return beside(batch.table, saved.predict(batch, level))
