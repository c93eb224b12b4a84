from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from calibray.errors import InputError
from calibray.muon.detector import Detector
from calibray.muon.entry import find_entry
from calibray.muon.features import NAMES, features, hard_sum
from calibray.muon.files import read_events
from calibray.storage.datasets import Dataset


def obvious_features(dense, detector, entry_x, entry_y):
    """The definitions in docs/muon-data.md, on one dense event, with no thought for speed."""
    is_hard, is_soft, e = dense > np.float32(0.1), dense <= np.float32(0.01), dense.astype(float)
    z, x, y = np.meshgrid(*map(detector.centres_mm, range(3)), indexing="ij")
    dx, dy, hard = x - entry_x, y - entry_y, e * is_hard
    column, row = np.abs(dx[0, :, 0]).argmin(), np.abs(dy[0, 0]).argmin()

    def mean(values, weights):
        return (values * weights).sum() / weights.sum() if weights.any() else 0

    found = {
        "eabove": hard.sum(),
        "ea1": e[~is_hard & ~is_soft].sum(),
        "eb1": e[is_soft].sum(),
        "rmom": np.hypot(mean(dx, e), mean(dy, e)),
        "rmom1": np.hypot(mean(dx, hard), mean(dy, hard)),
        "xmom": (e * dx).sum() + (hard * dx).sum(),
        "ymom": (e * dy).sum() + (hard * dy).sum(),
        "r2m": mean(dx**2 + dy**2, e),
    }
    for number, (low, high) in enumerate(
        [(0, 400), (400, 800), (800, 1200), (1200, 1600), (1600, np.inf)], 1
    ):
        found[f"r2m{number}"] = mean(dx**2 + dy**2, e * (z >= low) * (z < high))

    labels, count = ndimage.label(is_hard)
    clusters = [labels == label for label in range(1, count + 1)]
    on = [cluster for cluster in clusters if cluster[:, column, row].any()]
    off = [cluster for cluster in clusters if not cluster[:, column, row].any()]
    for group, suffix, average in ((on, "", "avgcells"), (off, "1", "avgcells_off_trk")):
        sizes, energies = [c.sum() for c in group] or [0], [e[c].sum() for c in group] or [0]
        found |= {
            f"nclu{suffix}": len(group),
            f"ncellmax{suffix}": max(sizes),
            f"eclumax{suffix}": max(energies),
        }
        found |= {f"epercell{suffix}": max(energies) / max(*sizes, 1), average: np.mean(sizes)}
    for axis, name in enumerate("zxy"):
        found[f"maxdepth{name}"] = max((np.ptp(np.nonzero(c)[axis]) + 1 for c in on), default=0)

    windows = ndimage.convolve(e * ~is_hard, np.ones((3, 3, 3)), mode="constant")
    windows[:, max(column - 1, 0) : column + 2, max(row - 1, 0) : row + 2] = 0
    found["maxsum"] = windows.max()

    weight, is_front = e * np.exp(-np.abs(dy) / 50), z < detector.size_mm[0] / 2
    found["emeas"] = 0
    if weight[is_front].any() and weight[~is_front].any():
        (x1, z1), (x2, z2) = (
            (mean(x, weight * half), mean(z, weight * half)) for half in (is_front, ~is_front)
        )
        centre = (x2**2 + z2**2 - x1**2 - z1**2) / (2 * (x2 - x1)) if x1 != x2 else np.inf
        found["emeas"] = min(0.3 * abs(detector.field_tesla) * np.hypot(x1 - centre, z1) / 1000, 10_000)
    return [found[name] for name in NAMES]


def assert_agrees(events, dense):
    expected = [
        obvious_features(d, events.detector, x, y) for d, x, y in zip(dense, events.x, events.y, strict=True)
    ]
    np.testing.assert_allclose(features(events, true_entry=True), expected, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(hard_sum(events), np.array(expected)[:, 0], rtol=1e-6)


def test_features_agree_with_the_obvious_implementation(simulated, to_dense):
    assert len(NAMES) == 28
    assert_agrees(simulated, to_dense(simulated))


def test_they_agree_on_geant4_events(shared_data, to_dense):
    events = next(read_events(Dataset.open(shared_data / "muons"), rows=40))
    assert_agrees(events, to_dense(events))


@given(st.tuples(*[st.integers(1, 7)] * 3), st.floats(0, 1), st.integers(0, 10**6))
def test_they_agree_in_any_segmentation(from_dense, cells, occupancy, seed):
    random, detector = np.random.default_rng(seed), Detector(cells=cells)
    dense = random.choice(np.float32([0.003, 0.01, 0.04, 0.1, 0.2, 7]), (3, *cells))
    dense *= random.random(dense.shape) < occupancy
    events = replace(from_dense(dense, detector), x=random.uniform(-70, 70, 3), y=random.uniform(-70, 70, 3))
    assert_agrees(events, dense)


def test_an_empty_event_gives_zeros(from_dense):
    events = from_dense(np.zeros((2, 50, 32, 32)), Detector())
    assert not features(events).any()
    assert hard_sum(events).tolist() == [0, 0]


def test_a_circular_track_gives_its_momentum(from_dense):
    detector, radius = Detector(cells=(2, 12_000, 1)), 100_000
    x = radius - np.sqrt(radius**2 - detector.centres_mm(0) ** 2)
    dense = np.zeros((1, *detector.cells))
    dense[0, [0, 1], np.searchsorted(detector.centres_mm(1), x), 0] = 1
    assert features(from_dense(dense, detector))[0, NAMES.index("emeas")] == pytest.approx(
        0.3 * 2 * 100, rel=1e-3
    )


def test_by_default_the_truth_is_not_read(simulated):
    blind = replace(simulated, energy=None, x=None, y=None, charge=None)
    np.testing.assert_array_equal(features(simulated), features(blind))
    with pytest.raises(InputError, match="no columns x and y"):
        features(blind, true_entry=True)


def test_the_entry_point_is_found_from_the_hits(simulated):
    entry = find_entry(simulated)
    errors = np.concatenate([entry.x - simulated.x, entry.y - simulated.y])
    assert np.abs(errors).max() < 3.75 / 2
    assert errors.std() < 3.75 / 12**0.5
