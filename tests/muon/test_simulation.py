import signal
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from calibray.errors import InputError
from calibray.muon.detector import Detector
from calibray.muon.features import NAMES, features
from calibray.muon.jobs.campaign import simulate
from calibray.muon.simulation import Simulation
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location

CAMPAIGN = Simulation(events=10, shard_events=4, energy_gev=(50, 500))


def in_order(function, items):
    return list(map(function, items))


def table(folder):
    return pa.concat_tables(batch.table for batch in Dataset.open(folder).batches())


def events(count, **settings):
    return next(Simulation(events=count, **settings).batches(rows=count))


def test_workers_and_shards_do_not_change_the_events(cli, cluster, tmp_path):
    simulate(CAMPAIGN, tmp_path / "here", in_order)
    options = "--events", 10, "--shard-events", 3, "--energy-gev", 50, 500
    assert cli("data", "simulate", "muons", *options, "--out", tmp_path / "ray").status == 0
    assert len(Dataset.open(tmp_path / "ray").files) == 4
    assert table(tmp_path / "here").equals(table(tmp_path / "ray"), check_metadata=True)


def test_beams_that_differ_share_no_event():
    settings = [{}, {"seed": 1}, {"spectrum": "log"}, {"energy_gev": (50, 400)}]
    places = np.concatenate([events(20, **{"energy_gev": (50, 500)} | setting).x for setting in settings])
    assert len(np.unique(places)) == len(places)


@pytest.mark.parametrize(("spectrum", "median"), [("uniform", 55), ("log", 1000**0.5)])
def test_the_spectrum_is_the_one_asked_for(spectrum, median):
    sample = events(1000, spectrum=spectrum, energy_gev=(10, 100), detector=Detector(size_mm=(10, 120, 120)))
    assert 10 <= sample.energy.min() < sample.energy.max() <= 100
    assert np.mean(sample.energy < median) == pytest.approx(0.5, abs=0.05)
    assert np.mean(sample.charge) == pytest.approx(0, abs=0.1)


def test_a_finer_detector_reads_out_the_same_particles(to_dense):
    coarse, fine = (
        to_dense(events(4, detector=Detector(cells=cells))) for cells in ((5, 4, 2), (50, 32, 32))
    )
    np.testing.assert_allclose(
        fine.reshape(4, 5, 10, 4, 8, 2, 16).sum(axis=(2, 4, 6)), coarse, rtol=0.02, atol=3e-3
    )


def test_a_slow_muon_loses_what_the_tables_say():
    """Groom, Mokhov and Striganov give 1.6 to 1.7 MeV cm²/g at 10 GeV in tungsten and lead."""
    sample = events(600, energy_gev=(10, 10), detector=Detector(size_mm=(500, 400, 400), field_tesla=0))
    assert sample.total().mean() * 1000 / (50 * 8.28) == pytest.approx(1.68, rel=0.06)


@pytest.mark.parametrize("field", [2.0, -1.0, 0.0])
def test_the_track_bends_and_scatters(to_dense, field):
    detector = Detector(cells=(50, 64, 64), field_tesla=field)
    sample = events(150, energy_gev=(100, 100), detector=detector)
    column, row = np.divmod(to_dense(sample)[:, -1].reshape(150, -1).argmax(axis=1), 64)
    path = 50 + detector.centres_mm(0)[-1]
    shift = (detector.centres_mm(1)[column] - sample.x) * sample.charge
    assert shift.mean() == pytest.approx(-0.3e-3 * field * path**2 / (2 * 99), abs=0.7)
    highland = 0.0136 / 99 * np.sqrt(228) * (1 + 0.038 * np.log(228)) * (path - 50) / np.sqrt(3)
    assert np.std(detector.centres_mm(2)[row] - sample.y) == pytest.approx(highland, rel=0.25)


def test_deposits_match_the_published_quartiles():
    """Those of Kieseler et al.'s data set, for muons of 100 to 2000 GeV."""
    rows = features(events(2000, energy_gev=(100, 2000)))
    hard, others = rows[:, NAMES.index("eabove")], rows[:, NAMES.index("ea1")] + rows[:, NAMES.index("eb1")]
    np.testing.assert_allclose(np.percentile(hard, [25, 50, 75]), [1.57, 4.24, 10.6], rtol=0.12)
    np.testing.assert_allclose(np.percentile(others, [25, 50, 75]), [5.57, 8.29, 12.7], rtol=0.07)


def test_an_interrupted_campaign_is_refused_until_it_is_resumed(tmp_path):
    def interrupted(function, items):
        function(items[1])
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        simulate(CAMPAIGN, tmp_path / "a", interrupted)
    with pytest.raises(InputError, match="unfinished"):
        Dataset.open(tmp_path / "a")
    with pytest.raises(InputError, match="different"):
        simulate(CAMPAIGN.model_copy(update={"seed": 1}), tmp_path / "a", in_order)
    (tmp_path / "a" / ".calibray-0").mkdir()
    asked = []
    simulate(
        CAMPAIGN, tmp_path / "a", lambda function, items: in_order(function, asked.extend(items) or items)
    )
    assert [shard for shard, _ in asked] == [0, 2]
    assert not (tmp_path / "a" / ".calibray-0").exists()
    assert table(tmp_path / "a").equals(table(simulate(CAMPAIGN, tmp_path / "b", in_order)))


@pytest.mark.parametrize(("action", "status"), [("SIG_IGN", 1), ("SIG_DFL", -signal.SIGXFSZ)])
def test_a_full_disk_or_a_killed_worker_leaves_no_shard(tmp_path, action, status):
    """A limit on file size fails the write part of the way through, or kills the writer there."""
    program = f"""
import resource, signal, sys
from calibray.muon.simulation import Simulation
from calibray.storage.locations import Location
simulation = Simulation(events=30)
next(simulation.batches(range(1)))
signal.signal(signal.SIGXFSZ, signal.{action})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
simulation.write_shard(0, Location.of(sys.argv[1]))
"""
    result = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True)
    assert result.returncode == status
    assert status < 0 or "File too large" in result.stderr
    assert Location.of(tmp_path).files() == []
    assert list(tmp_path.rglob("*.parquet")) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--events", 0], "events: Input should be greater than or equal to 1"),
        (["--engine", "fluka"], "engine: Input should be 'fast' or 'geant4'"),
        (["--energy-gev", 500, 100], "the lowest energy is above the highest"),
        (["--size-mm", 100, 30, 30], "the beam is wider than the detector"),
        (["--cells", 5, 0, 5], "cells.1: Input should be greater"),
        (["--material", "Fe"], "the fast simulator knows only PbWO4"),
    ],
)
def test_bad_settings_leave_nothing(cli, tmp_path, options, message):
    events = [] if "--events" in options else ["--events", 5]
    outcome = cli("data", "simulate", "muons", *events, "--out", tmp_path / "a", *options)
    assert (outcome.status, message in outcome.stderr) == (2, True)
    assert not (tmp_path / "a").exists()
