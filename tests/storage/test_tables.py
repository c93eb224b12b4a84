"""The one reader and writer of tables."""

import gzip
import json
import tracemalloc
import uuid
import zipfile
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calibray import InputError
from calibray.storage.arrays import array_column
from calibray.storage.dialects import parse_delimited
from calibray.storage.tables import find_column, numeric_column, read_table, table_writer, write_table

CLEAN = "id,theta,mean\n007,1.5,-2000\n010,1.25,0.003\n"
SPACED = CLEAN.replace(",", " ")
ECSV = "# %ECSV 1.0\n# ---\n# datatype:\n" + "# - {name: a, datatype: float64}\n" * 200


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.strip(),
        CLEAN.replace("-", "−"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        "Run 5, second try\n\n" + CLEAN,
        "\n\nsep=;\n" + CLEAN.replace(",", ";"),
        '"Muons; final";;\nExported;2024-03-01;\n;;\nid; THETA ;Mean\n007;1,5;-2E+03\n010;1,25;3,0e-3\n',
        "# " + CLEAN,
        CLEAN.replace(",", "   ").replace("\n", " \n "),
        "# made by me\n# " + CLEAN.replace(",", " "),
        '"id","theta","mean"\n"007","1,5","-2000"\n"010","1,25","0,003"\n',
        ECSV + SPACED.replace("\n", ' "[1, 2]"\n', 2).replace("003", '003 ""'),
        ECSV + "# delimiter: ','\n" + CLEAN,
        "# a, b, c\n" * 500 + CLEAN,
        CLEAN.replace("\n", '\n# a 5" mirror, or two\n'),
        CLEAN.replace("\n", "\r#none,GeV,GeV\r", 1),
        CLEAN.replace("\n", "\n# 3,4,5\n"),
        "# made by me\n#" + SPACED.replace("\n", "\n# none GeV GeV\n" + "#\n" * 100, 1),
        "# " + CLEAN.replace("\n", "\n# none, GeV, GeV\n", 1),
        "#Name: mine\n\n" + CLEAN.replace("\n", "\n,GeV,GeV\n---,-----,----\n", 1).replace(",", "\t"),
        "#  1 id  Running number\n#  2 theta [GeV]\n#  3 mean\n" + SPACED.partition("\n")[2],
    ],
    ids=lambda text: repr(text[-30:]),
)
def test_tables_as_people_save_them(text):
    table = parse_delimited(text.encode(), "a.csv", ["theta"])
    assert table[find_column(table, "id")].to_pylist() == ["007", "010"]
    assert numeric_column(table, "theta").tolist() == [1.5, 1.25]
    assert numeric_column(table, "mean").tolist() == [-2000, 0.003]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b'""', "has no header"),
        (CLEAN.encode("utf-16"), "save it as 'CSV UTF-8'"),
        (b"id,theta\n1,2\n3,4,5\n6,7\n8,9\n", "the row '3,4,5' has 3 cells, but the header on line 1 has 2"),
        (b"theta,theta\n1,2\n", "two columns are named 'theta'"),
        (b"Theta,THETA\n1,2\n", "could both be 'theta'"),
        (b"id,energy\n1,2\n", "no column 'theta'; its columns are id, energy"),
        (b"id,theta\n1,2\n2,n/a\n", "row 2, column 'theta': 'n/a' is not a plain number"),
        (b"id\ttheta\n1\t1,234\n2\t5\n", "row 1, column 'theta': '1,234' is ambiguous"),
        (b"mean;theta\n1,5;1.234\n2,5;12\n", "row 1, column 'theta': '1.234' is ambiguous"),
        (b"id,theta\n1,true\n2,false\n", "holds bool, not numbers"),
        (b'theta,note\n1,a\n2,"b\n3,c\n4,d\n', "row 2: a quotation mark is never closed"),
        (
            b"id,theta\n" + b"1,2\n" * 5000 + b"\xe9,3,4\n",
            "line 5002: is in another .* save it as 'CSV UTF-8'",
        ),
        (b"id,theta\na,1\nb,2\nTotal,3\n", "row 3 is labelled 'Total'"),
        (b"id,theta\n\n1,2\nid,theta\n3,4\n", "row 2, column 'theta': 'theta' is not"),
        (b"# id theta\n1 2\n1 2\n5 3 4\n1 2\n", "has 3 cells"),
        (b"theta,id\n1,2\n#N/A,3\n", "row 2, column 'theta': '#N/A' is not"),
        (CLEAN.encode("utf-16-le"), "line 1: is in another encoding"),
        (b"a" * 600_000, "a line has over 500,000 characters"),
        (b"a," * 20_000, "the limit is 16,384"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_ambiguous_or_broken_is_named(content, cause):
    with pytest.raises(InputError, match=cause):
        numeric_column(parse_delimited(content, "a.csv"), "theta")


@given(st.text("a1,;.\"'\n\r\t -e#\ufeff\x00é\x0c\xa0", max_size=40))
@settings(max_examples=400)
def test_any_text_gives_a_table_or_a_message(text):
    with suppress(InputError):
        parse_delimited(text.encode(), "a.csv").validate(full=True)


@given(
    rows=st.lists(st.tuples(st.floats(allow_nan=False), st.floats(-1e4, 1e4)), min_size=1, max_size=5),
    dialect=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("|", "."), ("  ", ".")]),
    title=st.sampled_from(["", "Run 5, second try\n\n", "# 2024-03-01\n"]),
    end=st.sampled_from(["\n", "\r\n"]),
)
@settings(max_examples=300)
def test_numbers_are_read_exactly_or_called_ambiguous(rows, dialect, title, end):
    separator, mark = dialect
    lines = [separator.join(map(str, row)).replace(".", mark) for row in [("theta", "mean"), *rows]]
    try:
        table = parse_delimited((title + end.join(lines)).encode(), "a.csv")
        found = list(zip(numeric_column(table, "theta"), numeric_column(table, "mean"), strict=True))
    except InputError as error:
        assert "ambiguous" in str(error)  # noqa: PT017
    else:
        assert found == rows


def test_a_pandas_index_and_long_identifiers_are_kept():
    table = parse_delimited(b",matrix\na,[[5]]\nb,[[6]]\n", "a.csv")
    assert table.to_pydict() == {"column_1": ["a", "b"], "matrix": ["[[5]]", "[[6]]"]}
    assert parse_delimited(b"id\n123456789012345678\nnan\n", "a.csv")["id"][0].as_py() == "123456789012345678"


def test_a_row_that_starts_with_a_hash_is_kept():
    table = parse_delimited(b'id,theta\n#1,2\n# remark\n"# 2\n# 3",4\n#4,5\n', "a.csv")
    assert table.to_pydict() == {"id": ["#1", "# 2\n# 3", "#4"], "theta": [2, 4, 5]}


def test_a_zipped_table_is_read_and_a_workbook_is_named(tmp_path):
    def read(name, *members):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            for member in members:
                archive.writestr(member, CLEAN)
        return read_table(tmp_path / name)

    assert read("a.zip", "a.csv", "__MACOSX/._a.csv")["theta"].to_pylist() == [1.5, 1.25]
    for name, member in (("a.xls", "a"), ("a.csv", "xl/workbook.xml")):
        with pytest.raises(InputError, match="workbook; save the sheet as 'CSV UTF-8'"):
            read(name, member)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.zip", "a.parquet"])
def test_a_small_file_cannot_fill_the_memory(tmp_path, name):
    if name == "a.csv.gz":
        (tmp_path / name).write_bytes(gzip.compress(b"1\n" * 2**20) * 500)
    elif name == "a.zip":
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.csv", b"1\n" * 20_000_000)
    else:
        write_table(pa.table({"theta": pa.repeat(True, 40_000_000)}), tmp_path / name)
    tracemalloc.start()
    with pytest.raises(InputError, match="unpacks to over 300 times its size"):
        read_table(tmp_path / name)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20e6


def test_lists_come_back_from_a_csv(tmp_path):
    lists = [[0.1 + 0.2, np.inf], [np.nan, -np.inf], [1e-300, 2]]
    write_table(pa.table({"x": lists}), tmp_path / "a.csv")
    np.testing.assert_array_equal(array_column(read_table(tmp_path / "a.csv"), "x"), lists)


def test_spaces_within_a_single_column_do_not_separate():
    assert parse_delimited(b'name\n"run 5 a"\n', "a.csv").to_pydict() == {"name": ["run 5 a"]}


def test_any_scalar_column_of_a_parquet_file_fits_in_a_csv(tmp_path):
    columns = {
        "uuid": pa.array([bytes(16)], pa.uuid()),
        "digest": pa.array([b"\xff\x0a"], pa.binary(2)),
        "json": pa.array(["=1"], pa.json_()),
    }
    write_table(pa.table(columns), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().split()[1] == f'''"{uuid.UUID(int=0)}","ff0a","'=1"'''


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".parquet"])
def test_a_round_trip_keeps_text_and_every_digit(tmp_path, suffix):
    table = pa.table(
        {
            "id": ["007", "12345678901234567890", "3"],
            "=note": ["=SUM(A1)", "'@x", 'a;b,"c"\nd'],
            "value": [0.1 + 0.2, None, -1e-300],
            "count": [2**53 + 1, -4, None],
            "flag": [True, False, None],
        }
    )
    write_table(table, tmp_path / f"a{suffix}")
    assert read_table(tmp_path / f"a{suffix}") == table


def test_a_spreadsheet_sees_no_formula_and_lists_are_json(tmp_path):
    pieces = [[[1.5, 2], [3, 1e-7]], [], None]
    write_table(pa.table({"name": ["=1+1", "@a", "b"], "pieces": pieces}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().splitlines()[1].startswith('"\'=1+1"')
    assert [
        cell and json.loads(cell) for cell in read_table(tmp_path / "a.csv")["pieces"].to_pylist()
    ] == pieces


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_streamed_table_appears_whole_or_not_at_all(tmp_path, suffix):
    def stream(*parts):
        with table_writer(tmp_path / f"a{suffix}") as write:
            for part in parts:
                write(pa.table({"x": [1 / part]}))

    stream(2, 4)
    with pytest.raises(ZeroDivisionError):
        stream(8, 0)
    assert read_table(tmp_path / f"a{suffix}")["x"].to_pylist() == [0.5, 0.25]
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("cell", ["#DIV/0!", "#N/A", '""'])
def test_a_missing_number_keeps_its_row_in_a_table_of_one_column(tmp_path, cell):
    (tmp_path / "a.csv").write_text(f'mean\n1\n{cell}\n{cell}\n# a note\n2\n""\n')
    assert len(read_table(tmp_path / "a.csv")) == 4
