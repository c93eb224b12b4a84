import os
import signal
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from calibray.cli.main import main
from calibray.errors import CalibrayError

# Threads that spin would fight the shared Ray for the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """For `-n 2 --dist loadgroup`: one process takes the shared Ray's tests, and the other whole files."""
    items.sort(key=lambda item: "cluster" not in item.fixturenames)
    for item in items:
        item.add_marker(pytest.mark.xdist_group("ray" if "cluster" in item.fixturenames else item.path.stem))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a CUDA device")


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str


@pytest.fixture
def cli(capsys):
    """Run `calibray` in this process: `cli("data", "info", path).status`."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def terminal():
    """Ctrl-C is heard here and in new processes. A shell's background jobs ignore it, and pass that on."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


@pytest.fixture(scope="session")
def shared_data():
    """Geant4 events and the published three-fold list, which are not part of the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the reference data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """The one Ray instance that all tests share."""
    from calibray.cluster.session import connect

    with connect(log=tmp_path_factory.mktemp("ray") / "ray.log"):
        yield


@pytest.fixture(scope="session")
def in_this_process(cluster):
    """A block in which jobs train here, and with `actors=True` also do their actors' work here.

    Starting Ray Train or a pool costs more than a small job's work. The tests of those parts, and one job
    of each kind, run without this.
    """

    @contextmanager
    def block(actors=False):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("calibray.cluster.train.train", lambda training, *_, **__: training.run())
            if actors:
                patch.setattr(
                    "calibray.cluster.pool.ActorPool.map",
                    lambda pool, function, items, progress=None: list(map(function, items)),
                )
            yield

    return block


@pytest.fixture
def no_actors(in_this_process):
    with in_this_process(actors=True):
        yield


@pytest.fixture
def legs(no_actors, monkeypatch):
    """Trials run in this process, and the list of their legs grows as they do."""
    started = []

    def run_plan(plan, work, room):
        while leg := plan.next(()):
            try:
                work(leg)
                plan.ended(leg, None)
            except CalibrayError as error:
                plan.ended(leg, str(error))
            started.append(leg)

    monkeypatch.setattr("calibray.studies.search.campaign.run_plan", run_plan)
    return started
