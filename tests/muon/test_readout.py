import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from calibray.muon.detector import Detector
from calibray.muon.events import Deposits, Events
from calibray.muon.readout import Readout, merged

FINE = Detector(cells=(6, 4, 8))
designs = st.tuples(*(st.sampled_from([n for n in range(1, 9) if own % n == 0]) for own in FINE.cells))
hits = st.dictionaries(st.integers(0, FINE.cell_count - 1), st.floats(2.0**-20, 1000, width=32), max_size=60)


def events_of(listed, detector=FINE):
    rows = [
        Deposits(np.int32(sorted(event)), np.float32([event[cell] for cell in sorted(event)]))
        for event in listed
    ]
    return Events.from_deposits(rows, detector)


def dense(events):
    image = np.zeros((len(events), events.detector.cell_count))
    image[events.event_of_hit(), events.cell] = events.deposit
    return image.reshape(-1, *events.detector.cells)


@given(st.lists(hits, min_size=1, max_size=4), designs)
def test_merging_conserves_energy_block_by_block(listed, cells):
    events, (z, x, y) = events_of(listed), cells
    blocks = dense(events).reshape(-1, z, 6 // z, x, 4 // x, y, 8 // y).sum((2, 4, 6))
    coarse = merged(events, cells)
    np.testing.assert_allclose(dense(coarse), blocks, rtol=1e-6)
    np.testing.assert_allclose(
        dense(coarse).sum((1, 2, 3)), [sum(event.values()) for event in listed], rtol=1e-6
    )
    Events.from_table(coarse.to_table(), coarse.detector, "merged")


def test_every_cell_reads_its_deposit_with_gaussian_noise_above_the_threshold():
    readout = Readout(threshold_sigmas=2)
    sigma = readout.noise(FINE)
    events = events_of([{5: 2.5 * sigma, 100: 50 * sigma}] * 4000)
    read = readout.read(events, seed=0)
    Events.from_table(read.to_table(), FINE, "read out")
    readings = dense(read).reshape(4000, -1) / sigma
    empty = np.delete(readings, [5, 100], axis=1)
    for values, signal in ((empty, 0), (readings[:, 5], 2.5), (readings[:, 100], 50)):
        assert np.mean(values > 0) == pytest.approx(stats.norm.sf(2 - signal), rel=0.03)
        assert (
            stats.kstest(values[values > 0], stats.truncnorm(2 - signal, np.inf, signal).cdf).pvalue > 0.001
        )
    np.testing.assert_array_equal(dense(readout.read(events, seed=0)), dense(read))
    assert not np.array_equal(dense(readout.read(events, seed=1)), dense(read))
    np.testing.assert_array_equal(dense(Readout(ideal=True).read(events, seed=0)), dense(events))
