"""Applying a run's model to new data."""

import re
from dataclasses import dataclass

import pyarrow as pa

from calibray import BUILT_IN_PROBLEMS
from calibray.errors import InputError
from calibray.inference.checks import DEFAULT_LEVEL, check_level
from calibray.pipeline.problems import IN_MEMORY, ProblemDefinition, find_problem
from calibray.pipeline.saved.calibrated_model import StoredModel
from calibray.pipeline.saved.folders import RECORD, PredictorRecord
from calibray.storage.locations import Location, Place
from calibray.storage.tables import refuse_overwriting, table_writer


@dataclass(frozen=True)
class Written:
    """`calibrated_on` is empty for a model that gives no sets. The `summary` is for the user to read."""

    rows: int
    calibrated_on: list[str]
    left_empty: int
    summary: list[str]


def predict(
    model: Place,
    data: Place,
    out: Place,
    level: float = DEFAULT_LEVEL,
    problem: str | ProblemDefinition | None = None,
    *,
    insist: bool = False,
) -> Written:
    """Write each row's prediction, and its confidence set if the model gives one, beside its scalar columns.

    Args:
        problem: for a model of your own problem, the `Problem`, or its `package.module:name` to import.
        insist: use data that is unlike T′, or a model whose sets broke the safety bound.
    """
    check_level(level)
    source, target, rows, left_empty = Location.of(data), Location.of(out), 0, 0
    refuse_overwriting(source, target)
    with table_writer(target) as write:
        stored = read_model(Location.of(model), problem)

        def count(table: pa.Table) -> None:
            nonlocal rows, left_empty
            write(table)
            rows, left_empty = rows + len(table), left_empty + len(table) - table["reason"].null_count

        remarks = stored.apply(source, level, insist, count)
        if not rows:
            raise InputError(f"{source}: has no rows")
    return Written(
        rows, stored.record.calibrated_on, left_empty, stored.summary(rows, left_empty, level, out) + remarks
    )


def read_model(folder: Location, problem: str | ProblemDefinition | None = None) -> StoredModel:
    record = PredictorRecord.read(folder)
    return problem_of(record, folder, problem).stored_model(record, folder)


def problem_of(
    record: PredictorRecord, folder: Location, problem: str | ProblemDefinition | None
) -> ProblemDefinition:
    """That of a stored model. A user's own must be given, as an object or as `package.module:name`."""
    if record.problem in BUILT_IN_PROBLEMS:
        problem = record.problem
    elif problem is None and record.problem == IN_MEMORY:
        raise InputError(
            f"{folder}: needs the Problem that calibray.run was given: pass it, or add --problem MODULE:NAME"
        )
    elif problem is None:
        # The folder may be a stranger's, and the user will paste this into a shell.
        if not re.fullmatch(r"[\w.]+:\w+", record.problem):
            raise InputError(
                f"{folder / RECORD}: is damaged: its problem is not of the form package.module:name"
            )
        raise InputError(f"{folder}: needs your own code; if you trust it, add --problem {record.problem}")
    return find_problem(problem) if isinstance(problem, str) else problem
