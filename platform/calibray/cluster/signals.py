"""Keeping Ctrl-C and SIGTERM out of Ray's start and end, and out of Ray's own hands."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest import mock


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Deliver these signals when the block ends, to the handlers that they had before it.

    A Ray that is interrupted as it starts or stops leaves its agents running. The handlers that it sets
    for SIGTERM print a stack dump, as for a crash, and exit with a status of their own.
    """
    arrived: list[int] = []
    try:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                stack.enter_context(mock.patch("ray._private.utils.set_sigterm_handler"))
                for number in (signal.SIGINT, signal.SIGTERM):
                    earlier = signal.signal(number, lambda number, _: arrived.append(number))
                    stack.callback(signal.signal, number, earlier)
            yield
    finally:
        for each in arrived:
            signal.raise_signal(each)
