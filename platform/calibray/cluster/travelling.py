"""A problem from a script or a notebook, which no worker could import: its code travels with each task."""

import dis
import hashlib
import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import CellType, CodeType, FunctionType
from typing import Any

from ray import cloudpickle

from calibray.cluster.shipping import is_own
from calibray.errors import InputError


@contextmanager
def travelling(problem: object) -> Iterator[str]:
    """In this block, the user's functions and classes that the problem reaches are pickled by value.

    Gives a digest of their statements, by which a run watches code that it cannot replay.
    """
    with ExitStack() as stack:
        survey = _Survey(stack)
        try:
            survey.dump(problem)
        except Exception as error:
            # A user's object may raise anything when it is pickled.
            raise InputError(
                f"the problem cannot be sent to the workers: {error}. "
                "Open files, connections and locks inside the function that uses them"
            ) from error
        yield hashlib.sha256(repr(sorted(survey.statements)).encode()).hexdigest()


class _Survey(cloudpickle.CloudPickler):
    def __init__(self, stack: ExitStack) -> None:
        super().__init__(io.BytesIO())
        self._stack, self.statements = stack, set[str]()

    def reducer_override(self, found: Any) -> Any:
        if isinstance(found, FunctionType | type) and is_own(module := sys.modules.get(found.__module__)):
            if found.__module__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                self._stack.callback(cloudpickle.unregister_pickle_by_value, module)
            if isinstance(found, FunctionType):
                self.statements.add(repr([_instructions(found.__code__), _constants(found)]))
        return super().reducer_override(found)


def _instructions(code: CodeType) -> list[Any]:
    """What it does, wherever in a file or a notebook it stands."""

    def argument(value: Any) -> Any:
        if isinstance(value, frozenset):
            return sorted(map(repr, value))
        return _instructions(value) if isinstance(value, CodeType) else value

    return [(each.opname, argument(each.argval)) for each in dis.get_instructions(code)]


def _constants(function: FunctionType) -> list[Any]:
    """The plain numbers and texts that it takes from outside its own statements."""
    values = [
        *map(function.__globals__.get, function.__code__.co_names),
        *(cell.cell_contents for cell in function.__closure__ or () if cell != CellType()),
        *(function.__defaults__ or ()),
    ]
    return [each for each in values if isinstance(each, int | float | str)]
