import json

import awkward as ak
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot
from hypothesis import given, settings
from hypothesis import strategies as st

from calibray.errors import InputError
from calibray.muon.detector import Detector
from calibray.muon.imports import arrays, folds
from calibray.muon.imports.layout import Layout
from calibray.muon.imports.sources import import_events
from calibray.storage import root
from calibray.storage.datasets import Dataset

GEOMETRY = ("--cells", 5, 4, 3, "--size-mm", 2032, 120, 120)


@pytest.fixture
def small(monkeypatch):
    """Seven dense events, the third of them empty, that are read in several batches."""
    monkeypatch.setattr(arrays, "ROWS_PER_GROUP", 3)
    random = np.random.default_rng(0)
    dense = random.integers(1, 64, (7, 5, 4, 3)) / 64 * (random.random((7, 5, 4, 3)) < 0.3)
    dense[2] = 0
    return dense


@pytest.fixture
def imported(cli, tmp_path):
    """Import a source; give its table and its dense events."""

    def run(source, *options):
        outcome = cli("data", "import", source, "--out", tmp_path / "out", *options)
        assert outcome.status == 0, outcome.stderr
        assert cli("data", "info", tmp_path / "out").status == 0
        table = pa.concat_tables(batch.table for batch in Dataset.open(tmp_path / "out").batches())
        detector = Detector.from_schema(table.schema, "out")
        dense = np.zeros((len(table), detector.cell_count))
        for row, event in zip(dense, table.to_pylist(), strict=True):
            row[event["cell"]] = event["deposit"]
        return table, dense.reshape(-1, *detector.cells)

    return run


@pytest.fixture
def refusal(cli, tmp_path):
    def run(source, *options):
        outcome = cli("data", "import", source, "--out", tmp_path / "out", *options)
        assert outcome.status == 2
        assert not (tmp_path / "out").exists()
        assert str(source) in outcome.stderr
        return outcome.stderr

    return run


@pytest.fixture(scope="module")
def whole_files(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("whole"), np.ones((2, 4))
    np.save(folder / "a.npy", rows)
    np.savez(folder / "a.npz", deposit=rows)
    write_folds(folder / "a.h5", {0: (rows.reshape(2, 2, 2, 1), [100, 100])})
    with uproot.recreate(folder / "a.root") as file:
        file.mktree("B4", {"deposit": rows})
    pq.write_table(pa.table({"deposit": list(rows)}), folder / "a.parquet")
    return folder


def write_folds(path, by_number, shuffle=False):
    with h5py.File(path, "w") as file:
        for number, (dense, energy) in by_number.items():
            event, *position = np.nonzero(dense)
            hits = np.float32([dense[dense != 0], event, 0 * event, *position])
            hits = np.random.default_rng(0).permutation(hits, axis=1) if shuffle else hits
            file.create_dataset(f"fold_{number}/matrix_inputs", data=hits, compression="lzf")
            file[f"fold_{number}/targets"] = np.float32(energy)
            file[f"fold_{number}/inputs"] = np.zeros((len(dense), 28), np.float32)
        file["meta_data/matrix_feats"] = json.dumps({"shape": [1, *dense.shape[1:]], "is_sparse": True})


@pytest.mark.parametrize("shuffle", [False, True])
def test_published_folds(imported, simulated, to_dense, tmp_path, monkeypatch, shuffle):
    monkeypatch.setattr(folds, "ROWS_PER_GROUP", 3)
    monkeypatch.setattr(folds, "HITS_PER_READ", 9000)
    dense, energy = to_dense(simulated), simulated.energy.copy()
    dense[[0, 11]], energy[[3, 9, 10, 11]] = 0, -1
    write_folds(tmp_path / "a.hdf5", {10: (dense[5:], energy[5:]), 2: (dense[:5], energy[:5])}, shuffle)
    table, found = imported(tmp_path / "a.hdf5")
    np.testing.assert_array_equal(found, dense)
    assert table["energy"].to_pylist() == [None if value == -1 else value for value in energy]
    assert table["fold"].to_pylist() == [2] * 5 + [10] * 7


def test_folds_of_another_shape_or_with_stray_hits_are_refused(refusal, small, tmp_path):
    write_folds(tmp_path / "a.h5", {0: (small, np.full(7, 100))})
    assert "has events of shape (1, 5, 4, 3), not (1, 50, 32, 32)" in refusal(tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file["fold_0/matrix_inputs"][4, 0] = 4
    assert "fold_0: event 0: channel, z, x, y = 0, 0, 4," in refusal(tmp_path / "a.h5", *GEOMETRY)
    write_folds(tmp_path / "a.h5", {0: (small, np.full(6, 100))})
    assert "events other than its 6 targets" in refusal(tmp_path / "a.h5", *GEOMETRY)


@pytest.mark.parametrize("is_jagged", [False, True])
@pytest.mark.parametrize("make", ["mktree", "mkrntuple"])
def test_published_root_tree(imported, simulated, to_dense, tmp_path, is_jagged, make):
    dense = to_dense(simulated)[:3].astype(float)
    hits = ak.from_regular(dense.reshape(3, -1)) if is_jagged else dense.reshape(3, -1)
    branches = {"rechit_energy": hits, "run": np.int32([4, 5, 6])}
    branches |= {f"true_{name}": getattr(simulated, name)[:3] for name in ("energy", "x", "y")}
    with uproot.recreate(tmp_path / "a.root") as file:
        getattr(file, make)("B4", branches)
    table, found = imported(tmp_path / "a.root")
    np.testing.assert_array_equal(found, dense)
    assert table["y"].to_pylist() == simulated.y[:3].tolist()
    assert table["run"].to_pylist() == [4, 5, 6]


@pytest.mark.parametrize(("make", "joint"), [("mktree", "_"), ("mkrntuple", ".")])
def test_root_records_beside_and_around_the_hits(imported, small, tmp_path, make, joint):
    rows, energy = small.reshape(7, -1), np.arange(1.0, 8) * 100
    cell = ak.Array([np.flatnonzero(row) for row in rows])
    hits = ak.zip({"id": cell, "e": ak.unflatten(rows[rows > 0], ak.num(cell))})
    fields = {"hits": hits, "energy": energy, "vertex": ak.zip({"x": energy, "y": -energy})}
    fields |= {"tracks": ak.zip({"pt": hits.e}), "name": ak.Array(list("abcdefg"))}
    prefix = "hits"
    if make == "mkrntuple":
        fields["event"] = ak.zip({"hits": fields.pop("hits"), "run": np.arange(7)}, depth_limit=1)
        fields["mixed"], prefix = ak.Array([1, "a"] * 4)[:7], "event.hits"
    with uproot.recreate(tmp_path / "a.root") as file:
        getattr(file, make)("events", fields)
        file["spectrum"] = np.histogram(energy)
    columns = f"--column=cell={prefix}{joint}id", f"--column=deposit={prefix}{joint}e"
    table, found = imported(tmp_path / "a.root", *GEOMETRY, *columns)
    np.testing.assert_array_equal(found, small)
    assert table["energy"].to_pylist() == table[f"vertex{joint}x"].to_pylist() == energy.tolist()
    assert (table["name"][6].as_py(), "x" in table.column_names) == ("g", False)


@pytest.mark.parametrize(
    ("key", "name"),
    [("event/hits/hits.e", "event.hits.e"), ("vertex/x", "vertex.x"), ("event./event.run", "event.run")],
)
def test_the_members_of_split_objects_go_by_their_paths(key, name):
    assert list(root.members(key, ak.Array({key.rpartition("/")[2]: [1]}))) == [name]


def test_a_unit_that_cannot_be_right_is_refused(refusal, imported, small, tmp_path):
    with uproot.recreate(tmp_path / "a.root") as file:
        file.mktree("hits", {"rechit_energy": small.reshape(7, -1) * 1000, "true_energy": np.full(7, 100.0)})
    assert "check --unit and --energy-unit" in refusal(tmp_path / "a.root", *GEOMETRY)
    assert "has 0.1 GeV but leaves" in refusal(tmp_path / "a.root", *GEOMETRY, "--unit", "MeV")
    assert "has no tree B4 (it has hits)" in refusal(tmp_path / "a.root", "--tree", "B4")
    table, found = imported(tmp_path / "a.root", *GEOMETRY, "--unit", "MeV", "--energy-unit", "GeV")
    np.testing.assert_allclose(found, small, rtol=1e-6)
    assert table["energy"].to_pylist() == [100] * 7


@pytest.mark.parametrize("name", ["a.npz", "a.h5"])
def test_named_arrays_in_other_units_and_axes(imported, small, tmp_path, name):
    content = {"edep": small.transpose(0, 2, 3, 1) * 1000, "Energy": np.arange(1, 8) * 1e5, "x": np.ones(7)}
    content |= {"id": np.arange(7, dtype=">i4"), "edges": np.arange(3)}
    if name == "a.npz":
        np.savez_compressed(tmp_path / name, **content)
    else:
        with h5py.File(tmp_path / name, "w") as file:
            file.update(content)
    options = "--unit", "MeV", "--length-unit", "cm", "--axes", "xyz", "--column", "deposit=edep"
    table, found = imported(tmp_path / name, *GEOMETRY, *options)
    np.testing.assert_allclose(found, small, rtol=1e-6)
    assert table.select(["energy", "x", "id"]).to_pylist()[6] == {"energy": 700, "x": 10, "id": 6}


def test_a_folder_keeps_its_numbered_order(imported, small, tmp_path):
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in" / "run2.npy", small[:4])
    np.save(tmp_path / "in" / "run10.npy", small[4:].reshape(3, -1).astype(np.float16))
    table, found = imported(tmp_path / "in", *GEOMETRY, "--unit", "GeV")
    np.testing.assert_array_equal(found, small)
    assert table.column_names == ["cell", "deposit"]


def test_parquet_hits_are_sorted_and_merged(imported, refusal, tmp_path):
    hits = {"cell": [[9, 2, 9, 4], []], "deposit": [[1.0, 2.0, 3.0, 0.0], []], "name": ["=1+1", "b"]}
    pq.write_table(pa.table(hits), tmp_path / "a.parquet")
    assert "does not name its geometry and units" in refusal(tmp_path / "a.parquet")
    assert "does not name its geometry and units" in refusal(tmp_path / "a.parquet", *GEOMETRY)
    table, _ = imported(tmp_path / "a.parquet", *GEOMETRY, "--unit", "GeV")
    assert table.to_pydict() == hits | {"cell": [[2, 9], []], "deposit": [[2.0, 4.0], []]}


def test_our_own_files_need_no_options(imported, simulated, tmp_path):
    pq.write_table(simulated.to_table("mine"), tmp_path / "a.parquet")
    table, _ = imported(tmp_path / "a.parquet")
    assert table.to_pydict() == simulated.to_table().to_pydict()
    assert table.schema.metadata[b"simulator"] == b"mine"


def test_faults_in_arrays_are_named(refusal, small, tmp_path):
    def message(array):
        np.save(tmp_path / "a.npy", array)
        return refusal(tmp_path / "a.npy", *GEOMETRY, "--unit", "GeV")

    assert "has the shape (4, 3, 5), but the detector has (5, 4, 3)" in message(small.transpose(0, 2, 3, 1))
    assert "row 1: has 59 deposits and no column cell" in message(small.reshape(7, -1)[:, 1:])
    assert "pickled objects" in message(np.array([{}, {}]))
    assert "Fortran order" in message(np.asfortranarray(small))
    assert "holds no events" in message(small[:0])
    small[6, 0, 0, 1] = np.nan
    assert "row 7: the deposit in cell 1 is NaN" in message(small)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".h5", ".root", ".parquet"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.6])
def test_a_file_that_is_cut_short_is_refused(refusal, small, tmp_path, suffix, kept):
    path, rows = tmp_path / f"a{suffix}", small.reshape(7, -1)
    if suffix == ".root":
        with uproot.recreate(path) as file:
            file.mktree("B4", {"deposit": np.random.default_rng(0).random((2000, 60))})
    else:
        {
            ".npy": lambda: np.save(path, small),
            ".npz": lambda: np.savez(path, deposit=small),
            ".h5": lambda: write_folds(path, {0: (small, np.full(7, 100))}),
            ".parquet": lambda: pq.write_table(pa.table({"deposit": list(rows)}), path),
        }[suffix]()
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    assert "is not a readable" in refusal(path, *GEOMETRY, "--unit", "GeV")


@given(
    suffix=st.sampled_from([".npy", ".npz", ".h5", ".root", ".parquet"]),
    edits=st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), min_size=1, max_size=3),
)
@settings(max_examples=150)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(whole_files, tmp_path_factory, suffix, edits):
    content, folder = bytearray((whole_files / f"a{suffix}").read_bytes()), tmp_path_factory.mktemp("fuzz")
    for where, byte in edits:
        # Squaring favours the headers, at the start.
        content[int(where**2 * len(content))] = byte
    (folder / f"a{suffix}").write_bytes(content)
    layout = Layout(detector=Detector(cells=(2, 2, 1), size_mm=(2032, 120, 120)), unit="GeV")
    try:
        import_events(folder / f"a{suffix}", folder / "out", layout)
    except InputError:
        assert not (folder / "out").exists()


def test_manifolds_go_through_the_same_commands(cli, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([{"matrix": [[5]], "h11": 1, "h21": 101}]))
    assert "1 configurations" in cli("data", "import", tmp_path / "a.json", "--out", tmp_path / "out").stdout
    assert "101" in cli("data", "info", tmp_path / "out").stdout
