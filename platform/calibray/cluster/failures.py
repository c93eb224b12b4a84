"""Bringing a worker's error home as the error that it was."""

from collections.abc import Iterator
from contextlib import contextmanager

from ray.exceptions import RayError, RayTaskError

from calibray.errors import CalibrayError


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
