"""What a problem is, and how the one that a job names is found. This loads neither Ray nor PyTorch."""

from __future__ import annotations

import importlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calibray import BUILT_IN_PROBLEMS
from calibray.errors import InputError

if TYPE_CHECKING:
    from calibray.pipeline.jobs import ProblemJob
    from calibray.pipeline.saved.calibrated_model import StoredModel
    from calibray.pipeline.saved.folders import PredictorRecord
    from calibray.pipeline.setups import Setup
    from calibray.pipeline.sources import ForwardModel
    from calibray.pipeline.tasks import Task
    from calibray.storage.locations import Location

IN_MEMORY = "__main__:problem"
"""What a job calls a problem that `calibray.run` was given as an object."""

_lent: ContextVar[ProblemDefinition | None] = ContextVar("problem", default=None)


class ProblemDefinition(ABC):
    """What a job's `problem` names. The built-in problems and users' own all have this shape."""

    @abstractmethod
    def job_class(self, content: Mapping[str, Any]) -> type[ProblemJob]:
        """The typed settings of a job file with this content."""

    @abstractmethod
    def setup(self, job: Any) -> Setup:
        """The problem as this job sets it up. All is checked that can be without a cluster."""

    @abstractmethod
    def stored_task(self, record: PredictorRecord, folder: Location) -> Task:
        """The task of the model in a folder. Settings that are newer than the model have their defaults."""

    def forward_model(self, record: PredictorRecord, folder: Location) -> ForwardModel:
        """The simulator of the model in a folder, with the settings that its job gave it."""
        raise InputError(f"{folder}: the problem {record.problem} has no simulator")

    def stored_model(self, record: PredictorRecord, folder: Location) -> StoredModel:
        from calibray.pipeline.saved.calibrated_model import CalibratedModel

        return CalibratedModel.read(self.stored_task(record, folder), record, folder)


@contextmanager
def lent(problem: ProblemDefinition) -> Iterator[None]:
    """A block in which `IN_MEMORY` names this problem."""
    token = _lent.set(problem)
    try:
        yield
    finally:
        _lent.reset(token)


def find_problem(reference: str) -> ProblemDefinition:
    """Import a built-in problem, or `package.module:name`, looking in the current folder first."""
    if reference == IN_MEMORY and (given := _lent.get()):
        return given
    module_name, _, name = BUILT_IN_PROBLEMS.get(reference, reference).partition(":")
    if not all(part.isidentifier() for part in (*module_name.split("."), name)):
        built_in = ", ".join(f"`{each}`" for each in BUILT_IN_PROBLEMS)
        raise InputError(f"problem {reference!r} is not {built_in} or of the form package.module:name")
    if reference not in BUILT_IN_PROBLEMS and str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except (ImportError, SyntaxError) as error:
        raise InputError(f"problem {reference}: cannot be imported: {error}") from None
    problem = getattr(module, name, None)
    if not isinstance(problem, ProblemDefinition):
        if reference == IN_MEMORY:
            raise InputError("the problem was given to calibray.run; call that again, or name its module")
        raise InputError(f"problem {reference}: {module_name} has no calibray.Problem named {name}")
    return problem
