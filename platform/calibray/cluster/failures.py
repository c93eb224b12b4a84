"""Bringing an error home, from a worker or a thread, as the error that it was."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

from ray.exceptions import RayError, RayTaskError

from calibray.errors import CalibrayError

Result = TypeVar("Result")


@contextmanager
def unwrapped() -> Iterator[None]:
    """Raise our own errors and disk errors without Ray's wrapping, so that their messages stand alone."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, CalibrayError | OSError) and not isinstance(cause, RayError):
                vars(cause).pop("__notes__", None)
                raise cause from None
            cause = cause.cause if isinstance(cause, RayTaskError) else cause.__cause__
        raise


def in_background(call: Callable[[], Result]) -> Future[Result]:
    """Make a call in a thread that, unlike an executor's, does not hold up this process's exit."""
    outcome: Future[Result] = Future()

    def settle() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=settle, daemon=True).start()
    return outcome
