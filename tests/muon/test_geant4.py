import hashlib
import tarfile
from dataclasses import replace

import numpy as np
import pytest

from calibray.errors import InputError
from calibray.muon.detector import Detector
from calibray.muon.geant4 import datasets
from calibray.muon.simulation import Simulation


def test_real_geant4_follows_the_settings_and_the_seed(geant4, to_dense):
    detector = Detector(cells=(10, 24, 16), size_mm=(1000, 120, 160), material="Al", field_tesla=4)
    simulation = Simulation(engine="geant4", events=6, energy_gev=(30, 30), detector=detector)
    events = next(simulation.batches())
    dense = to_dense(events)
    # About 2 MeV cm²/g, over 100 cm at 2.7 g/cm³.
    assert np.median(events.total()) == pytest.approx(0.54, rel=0.15)
    for layer in (0, 9):
        column, row = np.divmod(dense[:, layer].reshape(6, -1).argmax(axis=1), 16)
        bend = -events.charge * 0.3e-3 * 4 * (50 + detector.centres_mm(0)[layer]) ** 2 / (2 * 30)
        np.testing.assert_allclose(detector.centres_mm(1)[column], events.x + bend, atol=5)
        np.testing.assert_allclose(detector.centres_mm(2)[row], events.y, atol=7)
    np.testing.assert_array_equal(to_dense(next(simulation.batches(range(4, 6)))), dense[4:])
    fast = next(Simulation(events=6, energy_gev=(30, 30)).batches())
    assert not set(fast.x) & set(events.x)


def test_an_unknown_material_is_refused(geant4):
    with pytest.raises(InputError, match="has no G4_cheese"):
        Simulation(engine="geant4", events=1, detector=Detector(material="cheese")).check()


def test_missing_data_is_never_downloaded_unasked(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("GEANT4_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("CI", "true")
    outcome = cli("data", "simulate", "muons", "--engine", "geant4", "--events", 1, "--out", tmp_path / "a")
    assert outcome.status == 2
    assert "calibray data install-geant4" in outcome.stderr or "calibray[geant4]" in outcome.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("has_filters", [True, False], ids=["Python 3.11.4", "Python 3.11.2"])
def test_data_is_installed_from_a_mirror_only_if_its_checksum_is_right(
    cli, tmp_path, monkeypatch, has_filters
):
    if not has_filters:
        extract = tarfile.TarFile.extractall
        monkeypatch.delattr(tarfile, "data_filter")
        monkeypatch.setattr(
            tarfile.TarFile, "extractall", lambda self, path: extract(self, path, filter="tar")
        )
    data = datasets.DATA_SETS[0]
    (tmp_path / "table").write_text("1 2 3")
    with tarfile.open(tmp_path / data.archive, "w:gz") as archive:
        archive.add(tmp_path / "table", "G4EMLOW8.8/table")
    monkeypatch.setenv("GEANT4_DATA_DIR", str(tmp_path / "data"))
    outcome = cli("data", "install-geant4", "--mirror", tmp_path.as_uri())
    assert (outcome.status, "checksum" in outcome.stderr) == (1, True)
    assert list((tmp_path / "data").iterdir()) == []

    md5 = hashlib.md5((tmp_path / data.archive).read_bytes()).hexdigest()
    monkeypatch.setattr(datasets, "DATA_SETS", [replace(data, md5=md5)])
    assert cli("data", "install-geant4", "--mirror", tmp_path.as_uri()).status == 0
    assert (data.find(datasets.home()) / "table").read_text() == "1 2 3"
