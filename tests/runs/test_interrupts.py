"""An interrupt ends a command, wherever it lands."""

import signal
import time
import weakref
from contextlib import suppress

import pytest

from calibray import interrupts


@pytest.fixture(autouse=True)
def quick_repeats(terminal, monkeypatch):
    monkeypatch.setattr(interrupts, "REPEAT_SECONDS", 0.02)


def work(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        time.sleep(0.005)


def in_a_finaliser(number):
    weakref.finalize({1}, signal.raise_signal, number)


def in_a_library_that_catches_everything(number):
    with suppress(BaseException):
        signal.raise_signal(number)
    with suppress(BaseException):
        work(10)


def in_the_making_of_a_class(number):
    """Python 3.11 turns it into a RuntimeError."""

    class Field:
        def __set_name__(self, owner, name):
            signal.raise_signal(number)

    type("Imported", (), {"field": Field()})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    "land",
    [signal.raise_signal, in_a_finaliser, in_a_library_that_catches_everything, in_the_making_of_a_class],
)
def test_an_interrupt_ends_the_work_but_not_the_cleaning_up(land, number):
    steps = []

    def command():
        try:
            land(number)
            work(10)
            steps.append("worked")
        finally:
            with suppress(OSError):
                raise OSError
            work(0.1)
            steps.append("cleaned up")

    with pytest.raises(KeyboardInterrupt), interrupts.interruptible():
        command()
    work(0.1)
    assert steps == ["cleaned up"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_second_ctrl_c_ends_the_cleaning_up():
    def command():
        try:
            signal.raise_signal(signal.SIGINT)
        finally:
            signal.raise_signal(signal.SIGINT)
            pytest.fail("the second was not heard")

    with pytest.raises(KeyboardInterrupt), interrupts.interruptible():
        command()
