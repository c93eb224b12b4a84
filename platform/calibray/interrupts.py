"""Ctrl-C, and a scheduler's SIGTERM: the only code that handles a signal, or raises one in this process.

A command turns both into a KeyboardInterrupt, with `interruptible`. The rest keeps Ray from spoiling that.
"""

import _thread
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import TypeVar

from calibray.errors import CalibrayError

REPEAT_SECONDS = 0.5

T = TypeVar("T")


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

    with _handled_by(interrupt), ExitStack() as stack:
        stack.callback(setattr, sys, "unraisablehook", report)
        stack.callback(ended.set)
        sys.unraisablehook = report_others
        try:
            yield
        except Exception as error:
            if has_come and not isinstance(error, CalibrayError):
                raise KeyboardInterrupt from error
            raise


@contextmanager
def deferred() -> Iterator[None]:
    """Deliver the signals when the block ends, to the handlers that they had before it.

    A Ray that is interrupted as it starts or stops leaves its agents running.
    """
    arrived: list[int] = []
    try:
        with _handled_by(lambda number, _: arrived.append(number)):
            yield
    finally:
        for each in arrived:
            signal.raise_signal(each)


def in_background(call: Callable[[], T]) -> Future[T]:
    """Make a call in a thread, which no interrupt reaches, and which does not hold up this process's exit."""
    outcome: Future[T] = Future()

    def settle() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=settle, daemon=True).start()
    return outcome


def interrupt_command() -> None:
    """From any thread, end the command as a scheduler would."""
    os.kill(os.getpid(), signal.SIGTERM)


@contextmanager
def _handled_by(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            # A shell has its background jobs ignore Ctrl-C.
            is_ignored = number == signal.SIGINT and signal.getsignal(number) is signal.SIG_IGN
            if threading.current_thread() is threading.main_thread() and not is_ignored:
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


def _is_cleaning_up() -> bool:
    handled: BaseException | None = sys.exception()
    while handled is not None and not isinstance(handled, KeyboardInterrupt):
        handled = handled.__context__
    return handled is not None
