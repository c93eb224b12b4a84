"""calibrate, intervals and diagnose, as a physicist with a table of predictions runs them."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from calibray import Waldo, diagnose_intervals
from calibray.storage.tables import read_table, write_table
from calibray.studies.diagnosis_report import write_diagnosis


@pytest.fixture(autouse=True)
def folder(toy, waldo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    waldo.save("model")
    write_table(pa.table(toy.simulate(25_000, 1), ["theta", "mean", "variance"]), "test.parquet")
    return tmp_path


def test_calibrate_matches_python_and_says_how_well_coverage_is_known(cli, toy):
    rows = toy.simulate(2000, 2)
    write_table(pa.table(rows, ["E", "Mean", "var"]), "rows.csv")
    result = cli(
        "calibrate", "rows.csv", "--out", "new", "--bounds", -5, 5, "--theta", "e", "--variance", "var"
    )
    assert result.status == 0
    assert "2,000 calibration rows fix the coverage to about ±" in result.stdout
    assert Waldo.load("new").critical_values(1.0) == Waldo.calibrate(*rows, (-5, 5)).critical_values(1.0)


def test_a_different_model_is_replaced_only_when_asked(cli, toy):
    write_table(pa.table(toy.simulate(1000, 5), ["theta", "mean", "variance"]), "rows.csv")
    command = "calibrate", "rows.csv", "--out", "model", "--no-bootstrap"
    assert "model: already holds a different model" in cli(*command).stderr
    assert Waldo.load("model").settings.rows == 100_000
    assert [cli(*command, "--replace").status, cli(*command).status] == [0, 0]
    assert Waldo.load("model").settings.rows == 1000


def test_a_column_whose_name_holds_a_comma_is_one_parameter_and_names_it(cli, toy):
    names = ["E, true", "E, fit", "variance"]
    write_table(pa.table(toy.simulate(1000, 5), names), "rows.csv")
    write_table(pa.table(toy.simulate(1000, 6), names), "other.csv")
    options = ["--mean", "E, fit"]
    cli("calibrate", "rows.csv", "--out", "new", "--theta", "E, true", "--no-bootstrap", *options)
    assert Waldo.load("new").space.names == ["E, true"]
    assert "on 1,000 rows" in cli("diagnose", "new", "other.csv", *options).stdout
    assert "coverage" in cli("diagnose", "new", "test.parquet").stdout


@pytest.mark.parametrize("out", ["sets.csv", "sets.parquet"])
def test_intervals_keeps_the_rows_and_their_other_columns(cli, folder, waldo, out):
    (folder / "data.csv").write_text(
        "My events\nID;length;MEAN;Variance\n007;3;0,5;1\n\n008;4;4,9;0,25\n009;5;40;1\n"
    )
    result = cli("intervals", "model", "data.csv", "--out", out, "--level", 0.9)
    assert "1 at a bound" in result.stdout
    assert "1 empty" in result.stdout
    table = read_table(out).to_pydict()
    expected = waldo.confidence_sets([0.5, 4.9, 40], [1, 0.25, 1], 0.9).to_table().to_pydict()
    if out.endswith(".csv"):
        table["pieces"] = [json.loads(cell) for cell in table["pieces"]]
    given = {
        "ID": ["007", "008", "009"],
        "input_length": [3, 4, 5],
        "mean": [0.5, 4.9, 40],
        "variance": [1, 0.25, 1],
    }
    assert list(table.items()) == list((given | expected).items())


def test_diagnose_passes_and_writes_a_report(cli, folder):
    result = cli("diagnose", "model", "test.parquet", "--out", "report")
    assert (result.status, result.stdout[:5]) == (0, "pass:")
    assert json.loads((folder / "report/diagnosis.json").read_text())["rows"] == 25_000
    assert "This verdict holds for the simulator" in (folder / "report/report.html").read_text()


def test_diagnose_takes_anyones_intervals_and_fails_with_status_3(cli, toy):
    theta, mean, variance = toy.simulate(10_000, 3)
    write_table(
        pa.table([theta, mean - variance / 2, mean + variance / 2], ["theta", "lower", "upper"]), "own.csv"
    )
    for arguments in (["own.csv", "--bounds", -5, 5], ["model", "own.csv"]):
        result = cli("diagnose", *arguments)
        assert (result.status, result.stdout[:5]) == (3, "fail:")
    assert "has no column 'maen'" in cli("diagnose", "model", "own.csv", "--mean", "maen").stderr


def test_hulls_are_not_diagnosed_in_place_of_sets(cli, folder):
    (folder / "sets.csv").write_text(
        'theta,pieces,lower,upper,length\n0,"[[0, 1]]",0,1,1\n2,"[[0, 1], [3, 4]]",0,4,2\n'
    )
    assert "row 2: the set is in pieces" in cli("diagnose", "sets.csv").stderr
    # Listed values count towards the length, which can then equal that of the hull.
    listed = {"theta": [0, 1], "pieces": [[], [[0, 0], [2, 2]]], "lower": [None, 0], "upper": [None, 2]}
    write_table(pa.table(listed | {"length": [0, 2]}), "sets.parquet")
    assert "row 2: the set is in pieces" in cli("diagnose", "sets.parquet").stderr


def test_a_report_maps_two_parameters(folder):
    theta = np.random.default_rng(4).random((5000, 2))
    write_diagnosis(
        diagnose_intervals(theta, theta - 0.1, np.minimum(theta + 0.1, 0.9).clip(theta - 0.1)), "map"
    )
    assert "θ1 from" in (folder / "map/report.html").read_text()
    assert (folder / "map/figures/coverage.pdf").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("calibrate bad.csv --out out", "bad.csv: row 2: variance is -1.0, but must be positive"),
        ("calibrate test.parquet --out out --bounds -5 9", "test.parquet: no row has θ from"),
        ("calibrate test.parquet --out out --bounds 0 5", "outside the bounds, θ from 0 to 5"),
        ("calibrate test.parquet --out out --mean theta", "must all differ"),
        ("calibrate missing.csv --out out", "missing.csv: no such file"),
        ("intervals model bad.csv --out out.csv", "bad.csv: row 2: variance"),
        ("intervals model test.parquet --out out.xlsx", "must end in .csv or .parquet"),
        ("intervals model test.parquet --out test.parquet", "is the input table"),
        ("intervals model test.parquet --out out.csv --level 95", "between 0 and 1"),
        (
            "intervals model test.parquet --out out.csv --level 0.99999",
            "model: level 0.99999 needs at least 500,000",
        ),
        ("intervals model test.parquet --out out.csv --level 0.9 --level=0.5", "--level is given 2 times"),
        ("calibrate test.parquet --out out --theta theta --theta mean", "--theta is given 2 times"),
        ("calibrate test.parquet --out out --bootstrap --no-bootstrap", "--bootstrap or --no-bootstrap is"),
        ("data enumerate cicy --dimension 3 --out a --out b", "--out is given 2 times"),
        ("intervals bad.csv test.parquet --out out.csv", "is not a calibray model folder"),
        ("diagnose model bad.csv --out out", "bad.csv: row 2: variance"),
        ("diagnose model", "model: is a model; name the table"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(cli, folder, arguments, message):
    (folder / "bad.csv").write_text("theta,mean,variance\n0,0,1\n1,1,-1\n")
    result = cli(*arguments.split())
    assert result.status == 2
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert {path.name for path in folder.iterdir()} == {"model", "test.parquet", "bad.csv"}


def test_intervals_loads_no_heavy_library():
    script = (
        "import atexit, sys; from calibray.cli.main import main;"
        "atexit.register(lambda: print(*sys.modules));"
        "main(['intervals', 'model', 'test.parquet', '--out', 'out.csv'])"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"ray", "torch", "scipy", "numba", "matplotlib", "sklearn"} & set(loaded.split())
