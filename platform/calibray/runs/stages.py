"""A run: a folder, and a chain of stages that are each committed whole or not at all."""

import hashlib
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from calibray.errors import InputError
from calibray.runs.jobs import Job, read_yaml
from calibray.runs.progress import Advance, Bars
from calibray.runs.replays import Replay, Resolution, spread
from calibray.storage.commits import (
    MANIFEST,
    Manifest,
    committing,
    is_committed,
    mark_unfinished,
    read_manifest,
    read_record,
    write_record,
)
from calibray.storage.locations import Location
from calibray.storage.locks import discard, locked

PACKAGES = "calibray ray torch xgboost lightgbm scikit-learn numpy numba scipy pyarrow pandas".split()  # noqa: SIM905

Record = TypeVar("Record", bound=BaseModel)


class Done(BaseModel):
    """The record of a stage whose files say it all."""


class Timing(BaseModel):
    """How long the attempt that finished a stage took, and with which packages."""

    seconds: float
    versions: dict[str, str]


@dataclass(eq=False)
class Run:
    """A run in progress.

    Attributes:
        seconds: the time of each stage met so far, whether it ran now or earlier.
        is_disposable: nothing is lost if the folder goes, since it is new and no costly stage has begun.
        own_module: that of a user's problem, whose code may change between attempts.
        reopen: is called before results are deleted, and refuses that in a finished run.
        statements: a digest of the code of a problem that is in memory, and has no files to read.
    """

    folder: Location
    bars: Bars
    is_disposable: bool
    own_module: str | None = None
    reopen: Callable[[str], None] = lambda reason: None
    statements: str | None = None
    seconds: dict[str, float] = field(default_factory=dict)

    def stage_folder(self, name: str) -> Location:
        return self.folder / "stages" / name

    def is_done(self, name: str) -> bool:
        return is_committed(self.stage_folder(name))

    def stage(
        self,
        name: str,
        record: type[Record],
        work: Callable[[Location, Advance], Record],
        costly: bool = True,
        is_current: Callable[[Record], bool] | None = None,
    ) -> Record:
        """The record of this stage: read back if it is committed, else made by `work`.

        `work` finds in its folder what an interrupted attempt left there. A record that is no longer
        current is made again.
        """
        if is_current and self.is_done(name) and not is_current(self.record(name, record)):
            (self.stage_folder(name) / MANIFEST).delete()
            self.stage_folder(name).delete()
        if self.is_done(name):
            self.bars.say(f"{name}: already done")
        else:
            self.is_disposable &= not costly
            with self.bars.step(name) as advance:
                commit_stage(self.stage_folder(name), lambda folder: work(folder, advance))
        return self.record(name, record)

    def watch(
        self,
        name: str,
        subject: str,
        call: Callable[[], NDArray[np.float64]],
        results: Sequence[str],
        basis: str = "",
        resolution: Resolution = spread,
    ) -> str:
        """Replay some of a user's code. If it no longer does the same, delete the `results` that rest on it.

        Returns a digest that changes just when that happens, for the `basis` of later results.

        Args:
            name: under which the replay is kept.
            subject: what to call the code in a message.
            results: patterns of folders in the run, such as `stages/train-*`.
            basis: all else that the results depend on.
        """
        if self.own_module is None:
            return ""
        file, replay = (
            self.replay_file(name),
            Replay.of(call, self.own_module, basis, resolution, self.statements),
        )
        if replay.outcome is None:
            self.bars.say(f"{subject} cannot be replayed from a seed, so only its statements are watched")
        if not file.is_file():
            replay.write(file)
        elif not replay.repeats(earlier := Replay.read(file), resolution):
            cause = "has changed" if basis == earlier.basis else "has other rows, parameters or settings"
            self.forget(results, f"{subject} {cause}")
            replay.write(file)
        return hashlib.sha256(file.read_bytes()).hexdigest()

    def replay_file(self, name: str) -> Location:
        return self.folder / "replays" / f"{name}.npz"

    def forget(self, results: Sequence[str], reason: str | None = None) -> None:
        """Delete what matches these patterns. A manifest goes first, so that no part seems whole.

        A `reason` is something that the user has not asked for, and may not know of.
        """
        paths = [name.split("/") for name in self.folder.files()]
        stale = {
            name
            for pattern in results
            for path in paths
            if fnmatchcase(name := "/".join(path[: pattern.count("/") + 1]), pattern)
        }
        if stale and reason:
            self.reopen(reason)
            self.bars.say(f"{reason}, so what depends on it is made again")
        for name in stale:
            (self.folder / name / MANIFEST).delete()
            (self.folder / name).delete()

    def extend(self, name: str) -> None:
        """Open a committed stage again, with all its files. Until the run ends anew, it has no results."""
        _reopen(self.folder, redo=True, reason="")
        mark_unfinished(self.stage_folder(name), Manifest(kind="stage", recipe=name))

    def start_from(self, name: str, file: Location) -> None:
        """Put a copy of the file in a stage's folder, as if an interrupted attempt had left it there."""
        folder = self.stage_folder(name)
        if not self.is_done(name):
            mark_unfinished(folder, Manifest(kind="stage", recipe=name))
            (folder / file.name).write_bytes(file.read_bytes())

    def record(self, name: str, record: type[Record]) -> Record:
        folder = self.stage_folder(name)
        read_manifest(folder, "stage")
        self.seconds[name] = round(read_record(Timing, folder / "timing.json").seconds, 2)
        return read_record(record, folder / "record.json")


def commit_stage(folder: Location, work: Callable[[Location], BaseModel]) -> None:
    start = time.perf_counter()
    with committing(folder, "stage", recipe=folder.name):
        write_record(work(folder), folder / "record.json")
        write_record(Timing(seconds=time.perf_counter() - start, versions=versions()), folder / "timing.json")


@contextmanager
def running(
    job: Job, folder: Location, bars: Bars, own_module: str | None = None, redo: bool = False
) -> Iterator[Run]:
    """Start a job in a folder, or go on with it there. Bad input that is found early leaves no trace.

    With `redo`, changed code may replace the results of a finished run.
    """
    if folder.is_file():
        raise InputError(f"{folder}: is a file, not a folder")
    is_new = not folder.exists()
    with locked(folder):
        names = folder.files()
        if names:
            _refuse_another_job(job, folder, names)
        earlier = (folder / "job.yaml").read_bytes() if names else b""
        (folder / "job.yaml").write_text(job.to_yaml())
        run = Run(folder, bars, not names, own_module, partial(_reopen, folder, redo))
        try:
            with folder.witnessed() as run.folder:
                yield run
        except InputError:
            if run.is_disposable:
                discard(folder, whole=is_new)
            elif (folder / "metrics.json").is_file():
                # The results that stand are those of the earlier job.
                (folder / "job.yaml").write_bytes(earlier)
            raise


def versions() -> dict[str, str]:
    """Of Python, and of those of the packages that are installed."""
    found = {"python": platform.python_version()}
    for name in (*PACKAGES, "xgboost-cpu"):
        with suppress(PackageNotFoundError):
            found[name.removesuffix("-cpu")] = version(name)
    return found


def _reopen(folder: Location, redo: bool, reason: str) -> None:
    if not redo and (folder / "metrics.json").is_file():
        raise InputError(
            f"{folder}: {reason}, so this finished run's results are no longer those of your code; "
            "choose another --out, or add --redo (in Python, redo=True) to replace them"
        )
    for name in "report.html", "figures", "trials.csv", "best.yaml", "metrics.json":
        (folder / name).delete()


def _refuse_another_job(job: Job, folder: Location, names: list[str]) -> None:
    if "job.yaml" not in names:
        raise InputError(f"{folder}: already holds other files, such as {names[0]}; choose another --out")
    try:
        is_same = job.continues(read_yaml(folder / "job.yaml"))
    except ValidationError:
        is_same = False
    if not is_same:
        raise InputError(f"{folder}: holds a run of a different job (see its job.yaml); choose another --out")
