import numpy as np
import pytest

from calibray.errors import InputError
from calibray.muon.events import Deposits, Events
from calibray.muon.geant4 import datasets
from calibray.muon.simulation import Simulation


@pytest.fixture(scope="session")
def simulated():
    """A few events of the paper's detector, from the fast simulator."""
    return next(Simulation(events=12, seed=3).batches())


@pytest.fixture(scope="session")
def from_dense():
    """Events from an array of shape (events, z, x, y)."""

    def convert(dense, detector):
        rows = np.asarray(dense, np.float32).reshape(len(dense), -1)
        hits = [Deposits(np.flatnonzero(row).astype(np.int32), row[row != 0]) for row in rows]
        return Events.from_deposits(hits, detector)

    return convert


@pytest.fixture(scope="session")
def to_dense():
    def convert(events):
        dense = np.zeros((len(events), events.detector.cell_count), np.float32)
        dense[events.event_of_hit(), events.cell] = events.deposit
        return dense.reshape(len(events), *events.detector.cells)

    return convert


@pytest.fixture
def geant4():
    try:
        datasets.environment()
    except InputError as error:
        pytest.skip(str(error))
