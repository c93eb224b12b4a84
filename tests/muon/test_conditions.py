import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import kstest, norm

from calibray.errors import InputError
from calibray.muon.conditions import Conditions
from calibray.muon.detector import Detector
from calibray.muon.events import Deposits
from calibray.muon.jobs.campaign import simulate
from calibray.muon.jobs.forward import MuonForwardModel
from calibray.muon.readout import recorded
from calibray.muon.simulation import Simulation
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location

THIN = Detector(cells=(2, 8, 8), size_mm=(20, 120, 120))
EVERY_CELL = Deposits(np.arange(51200, dtype=np.int32), np.ones(51200, np.float32))


def in_order(function, items):
    return list(map(function, items))


def table(folder):
    return pa.concat_tables(batch.table for batch in Dataset.open(folder).batches())


def read(hits, seed=0, **conditions):
    return recorded(hits, Detector(), Conditions(**conditions), np.random.default_rng(seed))


def test_a_seed_gives_the_events_that_it_always_gave(simulated):
    totals = [57.694148, 31.383408, 11.578950, 54.590428, 17.908162, 27.981866]
    np.testing.assert_allclose(simulated.total()[:6], totals, rtol=1e-4)
    assert simulated.to_table().column_names == ["energy", "x", "y", "charge", "cell", "deposit"]
    assert not set(Simulation(events=1).recipe) & set(Conditions.model_fields)


@pytest.mark.parametrize(("engine", "count"), [("fast", 60), ("geant4", 30)])
def test_the_track_follows_its_angles_and_the_true_field(request, to_dense, engine, count):
    if engine == "geant4":
        request.getfixturevalue("geant4")
    detector = Detector(cells=(50, 64, 64), size_mm=(2032, 160, 160))
    conditions = {"angle_spread_mrad": 4, "tilt_mrad": 5, "field_scale": 1.5}
    simulation = Simulation(
        events=count, engine=engine, energy_gev=(100, 100), detector=detector, **conditions
    )
    [events] = simulation.batches()
    column, row = np.divmod(to_dense(events)[:, -1].reshape(count, -1).argmax(axis=1), 64)
    depth = detector.centres_mm(0)[-1]
    bend = -events.charge * 0.3e-3 * 3 * (depth + 50) ** 2 / (2 * 99)
    miss_x = detector.centres_mm(1)[column] - (events.x + events.angle_x_mrad * depth / 1000 + bend)
    miss_y = detector.centres_mm(2)[row] - (events.y + events.angle_y_mrad * depth / 1000)
    # Scattering moves the median muon by 2 mm, the spread by 5, the field's excess by 6, the tilt by 10.
    assert np.median(np.abs([miss_x, miss_y]), axis=1).max() < 3.2
    assert events.detector == detector


def test_angles_and_a_trackers_errors_are_gaussian():
    conditions = {"angle_spread_mrad": 2, "tilt_mrad": -1, "tracker_mrad": 0.1}
    [events] = Simulation(events=500, detector=THIN, **conditions).batches(rows=500)
    pulls = (
        (events.angle_x_mrad + 1) / 2,
        events.angle_y_mrad / 2,
        (events.direction_mrad - events.angle_x_mrad) / 0.1,
    )
    assert min(kstest(each, "norm").pvalue for each in pulls) > 0.01


def test_gains_and_dead_cells_are_the_same_in_every_event():
    conditions = {"energy_scale": 1.1, "gain_spread": 0.2, "dead_share": 0.1}
    one, other = read(EVERY_CELL, 0, **conditions), read(EVERY_CELL, 1, **conditions)
    assert np.array_equal(one.cell, other.cell)
    assert np.array_equal(one.deposit, other.deposit)
    assert len(one.cell) / 51200 == pytest.approx(0.9, abs=0.005)
    assert (one.deposit.mean(), np.log(one.deposit).std()) == pytest.approx((1.1, 0.2), abs=0.004)
    assert not np.array_equal(one.cell, read(EVERY_CELL, channel_seed=1, **conditions).cell)


def test_noise_fires_live_empty_cells_above_the_threshold():
    empty = Deposits(EVERY_CELL.cell[:0], EVERY_CELL.deposit[:0])
    fired = read(empty, noise_gev=0.01, threshold_gev=0.015, dead_share=0.5)
    assert len(fired.cell) / 51200 == pytest.approx(norm.sf(1.5) / 2, rel=0.08)
    assert fired.deposit.min() >= 0.015
    assert np.isin(fired.cell, read(EVERY_CELL, dead_share=0.5).cell).all()
    assert read(EVERY_CELL, noise_gev=0.01).deposit.std() == pytest.approx(0.01, rel=0.02)
    assert [len(read(EVERY_CELL, threshold_gev=cut).cell) for cut in (0.9, 1.1)] == [51200, 0]


def test_samples_under_different_conditions_share_no_muon():
    settings = [{}, {"noise_gev": 0.003}, {"tilt_mrad": 1}, {"nuisance": {"tilt_mrad": (0, 1)}}]
    places = [next(Simulation(events=5, detector=THIN, **each).batches()).x for each in settings]
    assert len(np.unique(places)) == 20


def test_each_event_has_its_own_nuisance_values(cli, tmp_path):
    nuisance = {"tilt_mrad": (-1, 3), "threshold_gev": (0, 0.01)}
    rows = table(simulate(Simulation(events=300, detector=THIN, nuisance=nuisance), tmp_path / "a", in_order))
    assert kstest(rows["tilt_mrad"], "uniform", (-1, 4)).pvalue > 0.01
    np.testing.assert_allclose(rows["angle_x_mrad"], rows["tilt_mrad"], rtol=1e-6)
    pairs = zip(rows["deposit"].to_pylist(), rows["threshold_gev"].to_pylist(), strict=True)
    assert all(min(deposits, default=1) > 0.99 * cut for deposits, cut in pairs)
    assert Conditions.from_schema(rows.schema, "") == Conditions(nuisance=nuisance)
    assert cli("data", "import", tmp_path / "a", "--out", tmp_path / "b").status == 0
    assert table(tmp_path / "b").select(rows.column_names).equals(rows)
    assert "tilt_mrad -1 to 3, threshold_gev 0 to 0.01" in cli("data", "info", tmp_path / "b").stdout


def test_events_at_chosen_points_do_not_depend_on_the_shards(tmp_path):
    simulation = Simulation(events=1, detector=THIN, noise_gev=1e-4, nuisance={"tilt_mrad": (-1, 1)})
    points = np.array([[50, -1], [50, -1], [8000, 1], [123.5, 0.25], [60, 0]])
    small, folder = simulation.model_copy(update={"shard_events": 2}), Location.of(tmp_path)
    MuonForwardModel(simulation).write(points, 7, folder / "a", in_order)
    MuonForwardModel(small).write(points, 7, folder / "b", in_order)
    transient = MuonForwardModel(small, keeps_events=False).transient(points, 7, folder / "c")
    whole = table(folder / "a")
    assert whole.equals(table(folder / "b"))
    assert whole.equals(pa.concat_tables(batch.table for batch in transient.batches(1)))
    assert np.array_equal(np.column_stack([whole["energy"], whole["tilt_mrad"]]), points)
    assert len(set(whole["x"].to_pylist())) == 5
    with pytest.raises(InputError, match="different"):
        MuonForwardModel(simulation).write(points[::-1], 7, folder / "a", in_order)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--angle-spread-mrad", -1], "angle_spread_mrad: Input should be greater than or equal to 0"),
        (["--tilt-mrad", "nan"], "tilt_mrad: Input should be a finite number"),
        (["--noise-gev", 0.003, "--threshold-gev", 0], "threshold_gev: is below the noise"),
        (["--nuisance", "tilt_mrad"], "expected NAME=LOW,HIGH"),
        (["--nuisance", "tilt=0,1"], "tilt is not one of angle_spread_mrad, tilt_mrad"),
        (["--nuisance", "tilt_mrad=1,0"], "the lower bound comes first"),
        (["--nuisance", "dead_share=-1,0"], "nuisance.dead_share: Input should be greater"),
    ],
)
def test_bad_conditions_leave_nothing(cli, tmp_path, options, message):
    outcome = cli("data", "simulate", "muons", "--events", 5, "--out", tmp_path / "a", *options)
    assert (outcome.status, message in outcome.stderr) == (2, True)
    assert not (tmp_path / "a").exists()
