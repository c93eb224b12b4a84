"""The errors that calibray raises on purpose. Their messages are written for users."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class CalibrayError(Exception):
    """A failure that its message explains. Exit status 1."""


class InputError(CalibrayError, ValueError):
    """Bad input: the message names the file, the place and the cause. Exit status 2."""


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put a file's name in front of the block's refusals, where they lack it."""
    try:
        yield
    except InputError as error:
        if str(error).startswith((f"{source}:", f"{source}/")):
            raise
        raise InputError(f"{source}: {error}") from None


def first_fault(error: ValidationError) -> str:
    """The first field that pydantic refused, as a dotted key, and why."""
    first = error.errors(include_input=False)[0]
    key, cause = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
    return f"{key}: {cause}" if key else cause
