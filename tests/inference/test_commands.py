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
from calibray.tables.columns import Columns
from calibray.tables.diagnoses import diagnose_interval_table, diagnose_table
from calibray.tables.space import Ranges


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


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_sets_in_pieces_are_diagnosed_as_they_are_and_not_by_their_hulls(cli, folder, suffix):
    pieces = [[[0, 1]], [[0, 1], [3, 4]], [[0, 1], [3, 4]], [], None]
    sets = {"theta": [0, 2, 4, 1, 3], "pieces": pieces, "lower": [0, 0, 0, None, None]}
    write_table(pa.table(sets | {"upper": [1, 4, 4, None, None]}), f"sets.{suffix}")
    for words in ([], ["model"]):
        cli("diagnose", *words, f"sets.{suffix}", "--out", "report")
        found = json.loads((folder / "report/diagnosis.json").read_text())
        assert (found["coverage"], found["mean_length"], found["empty_share"]) == (0.4, 1, 0.4)


def test_the_sets_that_are_written_are_diagnosed_with_withheld_ones_as_misses(toy, waldo, cli):
    write_table(pa.table(toy.simulate(2000, 7), ["theta", "mean", "variance"]), "rows.csv")
    cli("intervals", "model", "rows.csv", "--out", "sets.csv")
    sets = read_table("sets.csv").to_pandas()
    covered = waldo.confidence_sets(sets["mean"], sets.variance).contains(sets.theta)
    sets.loc[:499, ["mean", "pieces", "lower", "upper", "length"]] = None
    sets.assign(reason=["unlike T′"] * 500 + [None] * 1500).to_csv("withheld.csv", index=False)
    for file, expected in (("sets.csv", covered.mean()), ("withheld.csv", covered[500:].sum() / 2000)):
        with_model = diagnose_table("model", file, Columns(), 0.683)
        without = diagnose_interval_table(file, Columns(), Ranges([toy.bounds]), 0.683)
        assert [with_model.diagnosis.coverage, without.diagnosis.coverage] == pytest.approx([expected] * 2)


def test_weights_calibrate_and_diagnose_the_weighted_population(cli, folder):
    """Half the rows have a deviation of 1 and half of 3, but only the first half counts."""
    for seed, name in enumerate(("rows.parquet", "other.parquet")):
        rng, is_sharp = np.random.default_rng(seed), np.arange(20_000) % 2 == 0
        theta = rng.uniform(0, 100, 20_000)
        columns = [theta, rng.normal(theta, 3 - 2 * is_sharp), np.ones(20_000), 1e-6 * is_sharp]
        write_table(pa.table(columns, ["theta", "mean", "variance", "genWeight"]), name)
    calibrate = "calibrate", "rows.parquet", "--out", "new", "--bounds", 0, 100, "--no-bootstrap"
    diagnose = "diagnose", "new", "other.parquet"
    assert "column 'genWeight' may hold weights" in cli(*calibrate).stderr
    assert "worth 10,000 effective rows" in cli(*calibrate, "--weight", "genweight").stdout
    assert Waldo.load("new").critical_values(50.0) == pytest.approx(1, rel=0.1)
    statuses = [cli(*diagnose, *words).status for words in ([], ["--weight=genWeight"], ["--no-weight"])]
    assert statuses == [2, 0, 3]


def test_near_copies_count_once_by_their_group(cli, toy):
    theta, mean, variance = np.repeat(toy.simulate(1000, 8), 4, axis=1)
    jitter = np.random.default_rng(0).normal(0, 1e-4, (2, 4000))
    columns = {"theta": theta + jitter[0], "mean": mean + jitter[1], "variance": variance}
    write_table(pa.table(columns | {"star": [f"s{row // 4}" for row in range(4000)]}), "rows.csv")
    assert cli("calibrate", "rows.csv", "--out", "new", "--group", "star").status == 0
    assert Waldo.load("new").settings.effective_rows == pytest.approx(1000, rel=0.2)


@pytest.mark.parametrize("name", ["w", "Weight", "mc_weights", "evtWgt", "pu_wt", "weighted_mean", "newton"])
def test_names_like_a_weight(cli, folder, name):
    (folder / "own.csv").write_text(f"theta,lower,upper,{name}\n0,0,1,1\n1,0,1,2\n")
    assert ("--no-weight" in cli("diagnose", "own.csv").stderr) == (name not in ("weighted_mean", "newton"))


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
        ("calibrate test.parquet --out out --weight w", "has no column 'w' (--weight names others)"),
        ("calibrate test.parquet --out out --weight w --no-weight", "--weight contradicts --no-weight"),
        ("diagnose model test.parquet --group run", "has no column 'run'"),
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
