"""Ctrl-C, and a scheduler's request to end, always end a command."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

from calibray.errors import CalibrayError

REPEAT_SECONDS = 0.5


@contextmanager
def interruptible() -> Iterator[None]:
    """Turn SIGINT and SIGTERM into a KeyboardInterrupt, and raise it again until the block ends.

    Python drops an exception that lands in a finaliser or an import's callback, and libraries catch it or
    turn it into another. A command that is cleaning up is left to finish, unless Ctrl-C comes again.
    """
    ended, report, has_come = threading.Event(), sys.unraisablehook, False

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal has_come
        if ended.is_set():
            return
        has_come = True
        # `threading` takes locks that the interrupted code may hold.
        _thread.start_new_thread(repeat, ())
        if number == signal.SIGINT or not _is_cleaning_up():
            raise KeyboardInterrupt

    def repeat() -> None:
        if not ended.wait(REPEAT_SECONDS):
            _thread.interrupt_main(signal.SIGTERM)

    def report_others(lost: "sys.UnraisableHookArgs") -> None:
        if lost.exc_type is not KeyboardInterrupt:
            report(lost)

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            # A shell has its background jobs ignore Ctrl-C.
            if number == signal.SIGTERM or signal.getsignal(number) is not signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, interrupt))
        stack.callback(setattr, sys, "unraisablehook", report)
        stack.callback(ended.set)
        sys.unraisablehook = report_others
        try:
            yield
        except Exception as error:
            if has_come and not isinstance(error, CalibrayError):
                raise KeyboardInterrupt from error
            raise


def _is_cleaning_up() -> bool:
    handled: BaseException | None = sys.exception()
    while handled is not None and not isinstance(handled, KeyboardInterrupt):
        handled = handled.__context__
    return handled is not None
