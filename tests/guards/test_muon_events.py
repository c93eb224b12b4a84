from dataclasses import replace

import numpy as np
import pytest

from calibray.guards.envelope import Envelope
from calibray.guards.screening import Tally, reasons
from calibray.guards.sets import has_reason
from calibray.inference.space import Space
from calibray.muon.detector import Detector
from calibray.muon.events import Deposits, Events
from calibray.muon.files import read_events
from calibray.muon.guards.probes import made_up_events
from calibray.muon.guards.quantities import QUANTITIES, measure
from calibray.muon.readout import Readout
from calibray.muon.simulation import Simulation
from calibray.storage.datasets import Dataset


def simulated(events, **settings):
    return next(Simulation(events=events, **settings).batches(rows=events))


def overlaid(events):
    pairs = []
    for one, other in ((events[row], events[row + 1]) for row in range(0, len(events), 2)):
        cell, hit = np.unique(np.append(one.cell, other.cell), return_inverse=True)
        pairs.append(Deposits(cell, np.bincount(hit, np.append(one.deposit, other.deposit))))
    return Events.from_deposits(pairs, events.detector)


@pytest.fixture(scope="module")
def envelope():
    events = simulated(1200)
    return Envelope.fit(QUANTITIES, measure(events), events.energy[:, None], Space.between((50, 8000)))


def test_the_quantities_of_an_event_worked_by_hand():
    cell, deposit = [0, 1, 2, 3, 5, 6, 9], [0.25, 0.5, 0.125, 0, 0.375, 0.0625, 4]
    event = Deposits(np.int32(cell), np.float32(deposit))
    events = Events.from_deposits(
        [event, Deposits(event.cell[:0], event.deposit[:0])], Detector(cells=(3, 2, 2))
    )
    assert measure(events)[:, :5].tolist() == [[5.3125, 6, 0.0625, 0.375, 0.875], [0] * 5]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda events: replace(events, deposit=events.deposit * 1000), "deposit .*too high"),
        (lambda events: replace(events, deposit=events.deposit / 1000), "deposit .*too low"),
        (lambda events: Readout().read(events, 0), "faint cell is too high"),
        (overlaid, "track's least deposit in a layer is too high"),
        (lambda events: replace(events, offsets=0 * events.offsets), "total deposit is too low"),
    ],
    ids=["MeV", "TeV", "noise", "overlaid", "empty"],
)
def test_events_of_another_kind_are_refused(envelope, change, cause):
    with pytest.raises(ValueError, match=cause):
        Tally(envelope).add(measure(change(simulated(20, seed=1)))).check(False, "")


@pytest.mark.parametrize("beam", [{"angle_spread_mrad": 1}, {"tilt_mrad": -1}])
def test_so_is_a_beam_that_is_not_parallel(envelope, beam):
    values = measure(simulated(100, **beam))
    with pytest.raises(ValueError, match=r"the track's angle.* is high in \d+ of 100 rows"):
        Tally(envelope).add(values).check(False, "")
    # A model from before that check keeps its others.
    older = Envelope.model_validate(envelope.model_dump(exclude={"bulks"}))
    assert older.is_of(QUANTITIES)
    assert not envelope.is_of(QUANTITIES[:-1])
    assert Tally(older).add(values).complaint() is None


def test_so_is_more_noise_or_a_tracker_with_the_wrong_sign_or_unit():
    beam = {"angle_spread_mrad": 1, "tracker_mrad": 0.1, "noise_gev": 0.003}
    known, new = simulated(1000, **beam), simulated(500, seed=1, **beam)
    envelope = Envelope.fit(QUANTITIES, measure(known), known.energy[:, None], Space.between((50, 8000)))
    assert Tally(envelope).add(measure(new)).complaint() is None
    noisier = simulated(30, **beam | {"noise_gev": 0.004})
    assert "faint cell is" in Tally(envelope).add(measure(noisier)).complaint()
    for factor in -1, 1e-3:
        wrong = replace(new, direction_mrad=factor * new.direction_mrad)
        assert "direction_mrad is high" in Tally(envelope).add(measure(wrong)).complaint()


def test_the_steepness_of_a_straight_line_of_showers():
    layer = np.arange(50)
    line = Deposits(np.int32((layer * 200 + layer) * 32 + 7), np.full(50, 0.04 * np.e**2, np.float32))
    events = Events.from_deposits([line], Detector(cells=(50, 200, 32), size_mm=(2000, 12, 120)))
    assert measure(events)[0, 5:7] == pytest.approx([2 * np.tanh(1), 0])
    tracked = replace(events, direction_mrad=np.array([-1.5]))
    assert measure(tracked)[0, 6] == pytest.approx(2 * np.tanh(2))


@pytest.mark.parametrize(
    "settings", [{"energy_gev": (50, 50), "events": 1000}, {"energy_gev": (8000, 8000), "events": 200}]
)
def test_a_beam_of_one_energy_is_not(envelope, settings):
    values = measure(simulated(**settings))
    assert Tally(envelope).add(values).outlying < 0.05 * len(values)
    assert Tally(envelope).add(values).high.max() < 0.1 * len(values)
    assert has_reason(reasons(envelope, values, 0.683)).mean() <= 1 / 500


def test_nor_are_geant4s_events(envelope, shared_data):
    values = np.vstack([*map(measure, read_events(Dataset.open(shared_data / "muons-low-energy")))])
    assert Tally(envelope).add(values).high.max() < 0.1 * len(values)
    assert Tally(envelope).add(values).outlying < 0.05 * len(values)
    assert has_reason(reasons(envelope, values, 0.683)).mean() <= 1 / 500


@pytest.mark.parametrize("cells", [(1, 1, 1), (50, 32, 32), (400, 300, 500)])
def test_made_up_events_are_valid_in_any_detector(cells):
    detector = Detector(cells=cells)
    assert np.ptp(np.log10(Events.from_table(made_up_events(detector), detector, "made up").total())) > 1.5
