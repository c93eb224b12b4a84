"""Running a `Problem` from a script or a notebook."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from calibray.cluster.travelling import travelling
from calibray.errors import InputError
from calibray.pipeline.problems import IN_MEMORY, ProblemDefinition, lent
from calibray.pipeline.saved.calibrated_model import CalibratedModel
from calibray.pipeline.saved.loaded_model import LoadedModel, checked, load_model
from calibray.runs.jobs import JobFile
from calibray.storage.commits import MANIFEST
from calibray.storage.locations import Location, Place
from calibray.studies.running import run_file


class Models(Mapping[str, LoadedModel]):
    """Each is read when it is first asked for, so one that is refused does not withhold the others."""

    def __init__(self, readers: Mapping[str, Callable[[], LoadedModel]]) -> None:
        self._readers = {name: cache(read) for name, read in readers.items()}

    def __getitem__(self, name: str) -> LoadedModel:
        return self._readers[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._readers

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)

    def __repr__(self) -> str:
        return f"Models({', '.join(self)})"


@dataclass(frozen=True, repr=False)
class RunResults:
    """What `calibray.run` found.

    Attributes:
        folder: the run's, which holds `report.html`.
        table: a row for each model, by its name.
        models: by the same names, as `load_model` gives them.
        metrics: those of `metrics.json`.
    """

    folder: Location
    table: pd.DataFrame
    models: Models
    metrics: dict[str, Any]

    def __repr__(self) -> str:
        return f"{self.table}\nReport: {self.folder / 'report.html'}"


def run(
    problem: ProblemDefinition,
    rows: int | None = None,
    out: Place = "runs/problem",
    *,
    address: str | None = None,
    redo: bool = False,
    **settings: Any,
) -> RunResults:
    """Simulate, train, calibrate and diagnose, as a job does. The same call again resumes.

    Args:
        rows: to simulate, for T, T′ and T″ together.
        address: a Ray cluster to use, in place of a private Ray on this machine.
        redo: let a change in your code replace the results of a finished run.
        settings: any other keys of a job, such as `level=0.95` or `training={"epochs": 20}`.
    """
    if not isinstance(problem, ProblemDefinition):
        raise InputError(f"run needs a calibray.Problem, not {problem!r}; run_job takes a job file")
    file = JobFile("problem", "calibray.run", _plain(settings) | {"problem": IN_MEMORY})
    if rows is not None:
        file = file.with_values({"simulation.rows": _plain(rows)})
    with travelling(problem) as statements, lent(problem):
        finished = run_file(file, out, address, redo, statements)
    found, folder = finished.findings, finished.folder / "models"
    if found.models:
        readers = {name: partial(_checked, read) for name, read in found.models.items()}
        table = pd.DataFrame(found.figures).set_index("model")
    else:
        names = [name.removesuffix(f"/{MANIFEST}") for name in folder.files() if name.endswith(MANIFEST)]
        readers = {name: partial(load_model, folder / name, problem) for name in names}
        table = pd.DataFrame(found.table.rows, columns=found.table.header)
    return RunResults(finished.folder, table, Models(readers), finished.metrics)


def _checked(read: Callable[[], CalibratedModel]) -> LoadedModel:
    return checked(read(), insist=False)


def _plain(value: Any) -> Any:
    """As a job file would hold it."""
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return str(value) if isinstance(value, PurePath | Location) else value
