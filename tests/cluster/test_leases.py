"""The hold on a folder in an object store, here on the local disk and a hundred times as fast."""

import errno
import fcntl
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from calibray.errors import CalibrayError, InputError
from calibray.storage import locks
from calibray.storage.locations import Location


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "RENEW_SECONDS", 0.03)
    return Location.of(tmp_path)


def test_of_runs_that_start_together_exactly_one_goes_on(folder):
    refusals = []

    def run(_):
        try:
            with locks._lease(folder):
                deadline = time.monotonic() + 30
                while len(refusals) < 3 and time.monotonic() < deadline:
                    time.sleep(0.01)
                return True
        except InputError as error:
            refusals.append(str(error))
            return False

    with ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(run, range(4))) == 1
    assert set(refusals) == {f"{folder}: another run is using this folder"}
    assert (folder / ".lock").files() == []


def test_a_killed_runs_hold_is_waited_out(folder, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.3)
    (dead := folder / ".lock" / "0-dead").write_bytes(b"")
    renewed = Path(dead.path).stat().st_mtime
    with locks._lease(folder):
        assert time.time() - renewed > 0.3
        assert not dead.exists()


@pytest.fixture
def stops():
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    yield pytest.raises(CalibrayError, match="took this folder")
    signal.signal(signal.SIGTERM, earlier)


def test_a_run_that_has_lost_its_hold_stops(folder, stops):
    with stops, locks._lease(folder):
        for _ in range(1000):
            for name in (folder / ".lock").files():
                (folder / ".lock" / name).delete()
            time.sleep(0.03)


def test_a_run_that_sleeps_through_its_lease_as_it_renews_does_not_take_it_back(folder, stops, monkeypatch):
    write, held = Location.write_bytes, threading.Event()

    def wake_after_a_successor(claim, content):
        if held.is_set():
            monkeypatch.setattr(Location, "write_bytes", write)
            with locks._lease(folder):
                pass
        write(claim, content)

    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.3)
    monkeypatch.setattr(Location, "write_bytes", wake_after_a_successor)
    with stops, locks._lease(folder):
        held.set()
        for _ in range(300):
            time.sleep(0.03)
    assert (folder / ".lock").files() == []


@pytest.mark.parametrize("refusal", [errno.ENOSYS, errno.ENOLCK])
def test_a_disk_without_locks_keeps_one_writer_and_outlasts_a_killed_one(folder, monkeypatch, refusal):
    def flock(*_):
        raise OSError(refusal, "no locks here")

    monkeypatch.setattr(fcntl, "flock", flock)
    (dead := folder / ".claims" / "0-on-another-host").write_bytes(b"")
    os.utime(dead.path, (0, 0))
    with locks.locked(folder), pytest.raises(InputError, match="another run"), locks.locked(folder):
        pass
    assert (dead.exists(), folder.files()) == (False, [])
