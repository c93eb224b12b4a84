from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from calibray.muon.detector import Detector
from calibray.muon.events import Deposits, Events
from calibray.muon.merging import coarser, merged, misaligned
from calibray.muon.readout import Readout
from calibray.muon.sections import Section, cuts, layer_cuts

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
    coarse = merged(events, coarser(FINE, [Section(cells=cells)]))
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


@st.composite
def axes(draw, cells):
    walls = sorted({0, cells, *draw(st.sets(st.integers(1, cells)))})
    return tuple(np.diff(walls).tolist())


@st.composite
def sections(draw):
    depths = draw(axes(FINE.cells[0]))
    return [Section(cells=(draw(axes(each)), draw(axes(4)), draw(axes(8))), depth=each) for each in depths]


@given(st.lists(hits, min_size=1, max_size=3), sections())
def test_each_channel_of_any_design_holds_the_energy_between_its_walls(listed, parts):
    events, detector = events_of(listed), coarser(FINE, parts)
    fine, coarse, z = dense(events), dense(merged(events, detector)), layer_cuts(parts)
    Events.from_table((table := merged(events, detector).to_table()), detector, "merged")
    assert Detector.from_schema(table.schema, "merged") == detector

    def between(walls, count):
        return slice(*(int(wall * count) for wall in walls))

    for layer, part in enumerate(each for each in parts for _ in range(each.counts[0])):
        for x, y in product(pairwise(cuts(part.cells[1])), pairwise(cuts(part.cells[2]))):
            own = coarse[:, layer, between(x, detector.cells[1]), between(y, detector.cells[2])]
            inside = fine[:, between(z[layer : layer + 2], 6), between(x, 4), between(y, 8)]
            np.testing.assert_allclose(own.sum((1, 2)), inside.sum((1, 2, 3)), rtol=1e-6)
            assert np.count_nonzero(own, axis=(1, 2)).max() <= 1


def test_a_channels_noise_follows_its_volume_and_its_gain_is_log_normal():
    detector = coarser(FINE, [Section(cells=((1, 5), (1, 3), 1))])
    noise = Readout().noise(FINE) * np.sqrt([8, 24, 40, 120])
    events = events_of([dict.fromkeys([0, 8, 32, 40], 1000.0)] * 4000)
    assert Readout().read(events, 0, detector).deposit.reshape(-1, 4).std(0) == pytest.approx(noise, rel=0.04)
    gains = Readout(noise_gev=1e-9, gain_spread=0.2).read(events, 0, detector).deposit / 1000
    assert stats.kstest(np.log(gains), stats.norm(-0.02, 0.2).cdf).pvalue > 0.001


def test_a_layer_moves_as_one_by_whole_cells_and_loses_what_leaves_the_block():
    fine = Detector(cells=(4, 120, 1))
    events = events_of([dict.fromkeys([60, 180, 300, 479], 1.0)] * 3000, fine)
    moved = dense(misaligned(events, coarser(fine, [Section(cells=(2, 4, 1))]), 3, np.random.default_rng(0)))
    first, second, third = (moved[:, layer, :, 0].argmax(1) - 60 for layer in range(3))
    np.testing.assert_array_equal(first, second)
    assert (first.std(), np.corrcoef(first, third)[0, 1]) == pytest.approx((3, 0), abs=0.1)
    np.testing.assert_array_equal(moved[:, 3].sum((1, 2)), third <= 0)
