"""Progress on the terminal: a bar for each step, or a line for each step in a log."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

Advance = Callable[[int, int], None]
"""Told how much is done, and how much there is in all."""


class Bars:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    @contextmanager
    def step(self, label: str) -> Iterator[Advance]:
        task, start = self._progress.add_task(label, total=None), time.perf_counter()
        try:
            yield lambda done, total: self._progress.update(task, completed=done, total=total)
        finally:
            self._progress.remove_task(task)
        self.say(f"{label}: done in {time.perf_counter() - start:.1f} s")

    def say(self, line: str) -> None:
        self._progress.console.print(line, markup=False, highlight=False, soft_wrap=True)


@contextmanager
def progress_bars() -> Iterator[Bars]:
    """Bars on standard error, which leaves standard output to the results."""
    label = TextColumn("{task.description}", markup=False)
    console = Console(stderr=True)
    columns = label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bars = Bars(progress)
        logger, notices = logging.getLogger("calibray"), _Notices(bars)
        logger.setLevel(logging.INFO)
        logger.addHandler(notices)
        try:
            yield bars
        finally:
            logger.removeHandler(notices)


class _Notices(logging.Handler):
    """Shows what the lower layers have to tell the user, such as what they are waiting for."""

    def __init__(self, bars: Bars) -> None:
        super().__init__()
        self._bars = bars

    def emit(self, record: logging.LogRecord) -> None:
        self._bars.say(record.getMessage())
