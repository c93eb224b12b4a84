"""Ctrl-C, and a scheduler's request to end, always end a command."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

REPEAT_SECONDS = 0.5


@contextmanager
def interruptible() -> Iterator[None]:
    """Turn SIGINT and SIGTERM into a KeyboardInterrupt, and raise it again until the block ends.

    Python drops an exception that lands in a finaliser or an import's callback, and some libraries catch
    everything. A command that is cleaning up is left to finish, unless Ctrl-C comes a second time.
    """
    ended, report = threading.Event(), sys.unraisablehook

    def interrupt(number: int, frame: FrameType | None) -> None:
        if ended.is_set():
            return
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
        yield


def _is_cleaning_up() -> bool:
    handled: BaseException | None = sys.exception()
    while handled is not None and not isinstance(handled, KeyboardInterrupt):
        handled = handled.__context__
    return handled is not None
