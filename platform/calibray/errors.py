"""The errors that calibray raises on purpose. Their messages are written for users."""


class CalibrayError(Exception):
    """A failure that its message explains. Exit status 1."""


class InputError(CalibrayError, ValueError):
    """Bad input: the message names the file, the place and the cause. Exit status 2."""
