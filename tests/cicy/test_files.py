import gzip
import io
import json
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calibray.cicy.hodge import hodge_table
from calibray.cicy.imports import import_list, write_hodge_numbers
from calibray.cicy.reading import formats, oxford
from calibray.cicy.reading.recognition import recognises
from calibray.cicy.sources import read_configurations
from calibray.errors import InputError
from calibray.storage.tables import read_table

MATRICES = [[[5]], [[1, 1], [4, 1]], [[3, 0], [0, 4]]]
WITH_AMBIENT = [[[sum(row) - 1, *row] for row in matrix] for matrix in MATRICES]


def block(number, matrix, euler, h11, h21):
    fields = [number, len(matrix), len(matrix[0]), euler, h11, h21, "{24}", "{0, 0, 0, 0, 0}"]
    lines = [f"{name:7}: {field}" for name, field in zip(oxford.BLOCK_FIELDS, fields, strict=True)]
    return "\n".join(lines + ["{" + str(row)[1:-1] + "}" for row in matrix]) + "\n\n"


THREEFOLDS = (
    block(90, MATRICES[0], -200, 1, 101)
    + block(7, MATRICES[1], -168, 2, 86)
    + block(31, MATRICES[2], 0, 0, 0)
).encode()
FOURFOLDS = b"""{{1, 1, 1, {{6}}, 2610, False, 1, 0, 426, 1752, True}, {25, 2, 2, {{3, 0},
  {1, 4}}, 396, Fal\\
se, 2, 30, 86, 336, True},
 {300, 2, 2, {{4, 0}, {0, 4}}, 576, True, Null, Null, 0, "-", False}}
"""
RULES = b"""(* The list {1} *)
{{Num -> 90, NumPs -> 1, NumPol -> 1, Eta -> -200, H11 -> 1, H21 -> 1\\
01, C2 -> {50}, Redun -> {}, Conf -> {{5}}, Symmetries -> {{Conf -> x1^2*Sqrt[3]/(1 + I)}, "}"}},
 {Num -> 7, Conf -> {{1, 1},
   {4, 1}}, H11 -> 2, H21 -> 86}, <|"Num" -> 31, "H11" -> Null, "Conf" -> {{3, 0}, {0, 4}}|>}
"""


def padded(matrices):
    return np.array([np.pad(m, ((0, 4 - len(m)), (0, 5 - len(m[0])))) for m in matrices])


def saved(save, *arrays, **named):
    save(stream := io.BytesIO(), *arrays, **named)
    return stream.getvalue()


def zipped(**members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def as_json(value):
    return json.dumps(value).encode()


def parquet(**columns):
    pq.write_table(pa.table(columns), stream := io.BytesIO())
    return stream.getvalue()


FILES = {
    "cicylist.txt": THREEFOLDS,
    "windows.TXT": b"\xef\xbb\xbfA title\r\n" + THREEFOLDS.replace(b"\n", b"\r\n"),
    "cicylist.zip": zipped(README=b"The list.", cicylist=THREEFOLDS),
    "cicylist.txt.gz": gzip.compress(THREEFOLDS, mtime=0),
    "cicylist.m": RULES,
    "table.csv.gz": gzip.compress(b"# name;matrix\na;[[5]]\nb;{{1,1},{4,1}}\nc;[[3,0],[0,4]]\n", mtime=0),
    "plain.json": as_json(MATRICES),
    "ambient.json": as_json(WITH_AMBIENT),
    "padded.json": as_json(padded(WITH_AMBIENT).astype(float).tolist()),
    "records.json": as_json([{"Matrix": matrix, "notes": {}} for matrix in MATRICES]),
    "entries.json": as_json({"by": ["a"], "entries": [{"conf": matrix} for matrix in WITH_AMBIENT]}),
    "columns.json": as_json({"matrix": MATRICES, "id": [1, 2, 3]}),
    "lines.jsonl": b"\n".join(map(as_json, MATRICES)),
    "plain.npy": saved(np.save, padded(MATRICES)),
    "ambient.npy": saved(np.save, np.asfortranarray(padded(WITH_AMBIENT), ">f4")),
    "centred.npy": saved(np.save, np.roll(padded(MATRICES), (1, 1), (1, 2)).astype(np.uint8)),
    "arrays.npz": saved(np.savez, conf=padded(MATRICES), num=[1, 2, 3]),
    "table.csv": b'name;matrix\na;[[5]]\nb;{{1,1},{4,1}}\n\nc;"[[3, 0], [0, 4]]"\n',
    "table.parquet": parquet(matrix=MATRICES),
}


def file_with(folder, name, content):
    (folder / name).write_bytes(content)
    return folder / name


def imported(folder, name, content):
    import_list(file_with(folder, name, content), folder / "out")
    return pq.read_table(folder / "out").to_pydict()


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_matrices_and_numbers(tmp_path, name):
    assert imported(tmp_path, name, FILES[name])["matrix"] == MATRICES
    assert recognises(tmp_path / name)
    assert write_hodge_numbers(tmp_path / name, tmp_path / "h.csv")["h21"].to_pylist() == [101, 86, None]


@pytest.mark.parametrize("content", [THREEFOLDS, RULES], ids=["blocks", "rules"])
def test_threefolds_keep_their_ids_and_labels(tmp_path, content):
    table = imported(tmp_path, "list.txt", content)
    assert (table["id"], table["h11"], table["h21"]) == ([90, 7, 31], [1, 2, None], [101, 86, None])


@pytest.mark.parametrize("content", [FOURFOLDS, FOURFOLDS[1:-2], zipped(cicy4list=FOURFOLDS)], ids=range(3))
def test_fourfolds_keep_their_ids_and_labels(tmp_path, content):
    table = imported(tmp_path, "list", content)
    assert table["matrix"] == [[[6]], [[3, 0], [1, 4]], [[4, 0], [0, 4]]]
    assert (table["id"], table["h31"], table["h22"]) == ([1, 25, 300], [426, 86, None], [1752, 336, None])


def test_fourfold_records_may_straddle_the_blocks_that_are_read(monkeypatch):
    text = "{" + ",\n".join([FOURFOLDS.decode()[1:-2]] * 20) + "}"
    whole = list(oxford.fourfold_records(io.StringIO(text)))
    monkeypatch.setattr(oxford, "LONGEST_RECORD", 100)
    for size in range(20, 200):
        monkeypatch.setattr(oxford, "BLOCK_SIZE", size)
        assert list(oxford.fourfold_records(io.StringIO(text))) == whole
    assert len(whole) == 60


def test_the_real_file_that_is_cut_short(tmp_path, shared_data, published):
    source = shared_data / "cicy" / "cicylist-cut-short.txt"
    with pytest.raises(InputError, match=r"cicylist-cut-short\.txt: entry 4478 .* cut short"):
        import_list(source, tmp_path / "out")
    assert not list(tmp_path.iterdir())
    table = imported(tmp_path, "whole.txt", source.read_bytes().rpartition(b"Num    :")[0])
    entries = published[:4477]
    assert table["id"] == [entry["num"] for entry in entries]
    assert table["matrix"] == [[row[1:] for row in entry["conf"]] for entry in entries]
    for name in ("h11", "h21"):
        assert table[name] == [entry[name] or None for entry in entries]


@pytest.mark.parametrize(
    ("content", "whole"), [(THREEFOLDS, {1, 2}), (FOURFOLDS, set()), (RULES, set())], ids=range(3)
)
def test_a_list_cut_anywhere_inside_an_entry_is_refused(tmp_path, content, whole):
    accepted = set()
    for end in range(len(content.rstrip())):
        try:
            accepted.add(len(read_configurations(file_with(tmp_path, "cut", content[:end])).batch))
        except InputError:
            continue
        assert content[:end].rstrip().endswith(b"}")
    assert accepted == whole


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        ([[1, 1], [4]], "ragged: its row 2 has length 1"),
        ([[1, 1], [-1, 6]], "row 2, column 1 of the matrix is negative"),
        ([[2.5, 2.5]], "row 1, column 1 of the matrix is not an integer: 2.5"),
        ([[2, "4"]], "row 1, column 2 of the matrix is not an integer"),
        ([[2, None]], "row 1, column 2 of the matrix is not an integer"),
        ([[float("nan")]], "not an integer"),
        ([[261]], "too large"),
        ([[10**30]], "too large"),
        (np.ones((300, 300), int).tolist(), "300 × 300, is too large"),
        ([[4]], "dimension 2"),
        ([[7]], "dimension 5"),
        ([[5], [1]], "row 2 of the matrix sums to 1"),
        ([[5, 0], [0, 2]], "dimension 0"),
        ([[0]], "all zeros"),
        ([[]], "empty"),
        ([], "empty"),
        ([5], "row 1 of the matrix is not a list"),
        (None, "missing"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_matrix_is_named_with_its_cause(cli, tmp_path, matrix, cause):
    records = [{"id": 17, "matrix": [[5]]}, {"id": 40, "matrix": matrix}]
    source = file_with(tmp_path, "bad.json", as_json(records))
    outcome = cli("hodge", source, "--out", tmp_path / "h.csv")
    assert outcome.status == 2
    assert f"{source}: entry 2 (id 40): " in outcome.stderr
    assert cause in outcome.stderr
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", as_json([[[5]], [[6]]]), "entry 2: has dimension 4, but the first matrix has 3"),
        ("a.json", as_json([*WITH_AMBIENT, [[3, 4, 1]]]), "entry 4: .* row 1 do not sum to n"),
        ("a.json", as_json([{"matrix": [[5]], "h11": 1.5}]), "entry 1: h11 is not a non-negative integer"),
        ("a.json", as_json({"matrix": MATRICES, "h11": [1]}), "'h11' has 1 values for 3 matrices"),
        ("a.json", as_json([[[5]]] * 5000 + [[[-5]]]), "entry 5001: "),
        ("a.json", b'{"matrix": [[5]], "name": "\\ud800"}', "not valid Unicode"),
        ("a.json", b'{"matrix": [[5]], "\\ud800": 1}', "not valid Unicode"),
        ("a.json", b"[[" + b"9" * 5000 + b"]]", "5000 digits"),
        ("a.json", b"[]", "no matrices"),
        ("a.json", b"[[[5]],\n[[5]", "line 2, column 5: is not JSON"),
        ("a.csv", b"id,matrix\n1,[[5]]\n2,five\n", "row 2: 'five' is not a matrix"),
        ("a.npy", saved(np.save, np.array([[[5]], None], object)), "pickled"),
        ("a.m", RULES.replace(b"NumPs -> 1", b"NumPs -> 2"), "entry 1: .*states 2 rows"),
        ("a.m", RULES.replace(b"86}, <|", b"86, <|").replace(b"|>", b"|>}"), "entry 2: H21 is not an"),
        ("a.m", RULES.replace(b"7, Conf", b"7, Cnof"), "entry 2: has no rule for Conf"),
        ("a.json.gz", gzip.compress(b" " * 2**20) * 900, "unpacks to over 300 times"),
        ("a.zip", zipped(a=THREEFOLDS, b=FOURFOLDS), "must hold one"),
        ("a.zip", zipped(a=THREEFOLDS)[:-9], "cannot be unpacked"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_and_nothing_is_written(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        imported(tmp_path, name, content)
    assert [file.name for file in tmp_path.iterdir()] == [name]


def test_a_masked_degree_is_missing():
    matrices = np.ma.array([[[5]], [[5]]], mask=[False, True])
    for batch in (matrices, list(matrices)):
        with pytest.raises(InputError, match="matrix 2: row 1, column 1 of the matrix is not an integer"):
            hodge_table(batch)


def test_an_archive_may_not_unpack_without_end(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "MAX_TEXT_SIZE", 10_000)
    with pytest.raises(InputError, match="GiB of text"):
        imported(tmp_path, "a.zip", zipped(a=THREEFOLDS + b"\n" * 100_000))


def test_hodge_keeps_the_rows_in_order_with_their_other_columns(cli, tmp_path):
    matrices = [[[6]], [[3, 0, 0], [1, 4, 1]], [[5]]]
    content = parquet(name=["=a", "b", "c"], h11=[7, 8, 9], tags=[[1], [], []], matrix=matrices)
    outcome = cli("hodge", file_with(tmp_path, "in.parquet", content), "--out", tmp_path / "h.csv")
    assert "2 of 3" in outcome.stdout
    table = read_table(tmp_path / "h.csv").to_pydict()
    assert (table["name"], table["input_h11"]) == (["=a", "b", "c"], [7, 8, 9])
    assert (table["h11"], table["h22"]) == ([1, None, 1], [1752, None, None])
    assert [bool(reason) for reason in table["reason"]] == [False, True, False]
    assert "tags" not in table


def test_hodge_does_not_write_over_its_input(cli, tmp_path):
    source = file_with(tmp_path, "in.parquet", FILES["table.parquet"])
    outcome = cli("hodge", source, "--out", source)
    assert (outcome.status, source.read_bytes()) == (2, FILES["table.parquet"])
    assert "part of the input" in cli("hodge", tmp_path, "--out", tmp_path / "h.parquet").stderr


def test_calorimeter_data_is_not_recognised(tmp_path):
    events = np.zeros((2, 5, 4, 4), np.float32)
    others = {
        "grid.npy": saved(np.save, events),
        "flat.npy": saved(np.save, events.reshape(2, -1)),
        "events.npz": saved(np.savez, deposits=events, energy=[1.0, 2.0]),
        "events.parquet": parquet(cell=[[1]], deposit=[[0.5]]),
        "events.h5": b"\x89HDF\r\n\x1a\n",
    }
    assert not any(recognises(file_with(tmp_path, name, content)) for name, content in others.items())


NOISE = st.binary(max_size=2) | st.sampled_from(
    [*b'{ } [ ] , : " - . 0 9 e999 null \\ud800 \\'.split(), b"\n"]
)


@pytest.mark.filterwarnings("ignore:invalid escape sequence")  # NumPy, reading a damaged header
@given(
    st.sampled_from([*FILES.items(), *[("cicy4list.txt", FOURFOLDS)] * 3]),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3), NOISE), min_size=1, max_size=3),
)
@settings(max_examples=600)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path_factory, file, edits):
    name, content = file
    for where, length, noise in edits:
        start = int(where * len(content))
        content = content[:start] + noise + content[start + length :]
    folder = tmp_path_factory.mktemp("fuzz")
    recognises(file_with(folder, name, content))
    try:
        rows = len(imported(folder, name, content)["matrix"])
    except InputError as error:
        assert name in str(error)  # noqa: PT017
        assert not (folder / "out").exists()
    else:
        assert len(write_hodge_numbers(folder / name, folder / "h.parquet")) == rows


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.sampled_from(MATRICES),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["matrix", "conf", "id", "h11", "entries", ""]), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(JSON_VALUES)
@settings(max_examples=300)
def test_any_json_is_read_or_refused(tmp_path_factory, value):
    try:
        matrices = imported(tmp_path_factory.mktemp("fuzz"), "a.json", as_json(value))["matrix"]
    except InputError:
        return
    assert len(hodge_table(matrices)) == len(matrices)
