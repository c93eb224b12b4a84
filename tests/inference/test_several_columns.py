"""The table commands with several parameters. x ~ N(θ, Σ) is its own prediction, so sets are ellipses."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

from calibray import Parameter, Waldo
from calibray.cli.main import main
from calibray.storage.columns import to_column
from calibray.storage.tables import read_table, write_table

SIGMA = np.array([[0.25, 0.4], [0.4, 1.0]])
BOUNDS = ["--bounds", 0, 10, "--bounds", -20, 0]
QUICK = ["--method", "lightgbm", "--level", 0.683]
HALF_WIDTHS = stats.chi.ppf(0.683, 2) * np.sqrt(SIGMA.diagonal())


def simulate(rows, seed):
    rng = np.random.default_rng(seed)
    theta = rng.uniform([0, -20], [10, 0], (rows, 2))
    return theta, theta + rng.multivariate_normal([0, 0], SIGMA, rows), np.tile(SIGMA, (rows, 1, 1))


def write(file, rows, names="a b a_mean b_mean a_variance b_variance a_b_covariance", **others):
    """A column for each of `names`, in the default order, but for those called `-`."""
    theta, mean, variance = rows
    columns = [*theta.T, *mean.T, variance[:, 0, 0], variance[:, 1, 1], variance[:, 0, 1]]
    named = {name: column for name, column in zip(names.split(), columns, strict=True) if name != "-"}
    write_table(pa.table(named | others), file)


MIDDLE = np.array([[5.0, -10.0]]), np.array([[5.0, -10.0]]), SIGMA[None]


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibrated")
    write(folder / "rows.csv", simulate(6000, 0))
    words = ["calibrate", folder / "rows.csv", "--out", folder / "model", "--theta", "a,b", "--no-bootstrap"]
    with pytest.raises(SystemExit, match="0"):
        main([str(word) for word in words + BOUNDS])
    return folder / "model"


@pytest.fixture(autouse=True)
def folder(calibrated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(calibrated, "model")
    return tmp_path


@pytest.fixture
def calibrations(monkeypatch):
    """The moments of each calibration."""
    seen, calibrate = [], Waldo.calibrate

    def record(theta, mean, variance, *others, **options):
        seen.append((theta, mean, variance))
        return calibrate(theta, mean, variance, *others, **options)

    monkeypatch.setattr(Waldo, "calibrate", record)
    return seen


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_each_parameter_gets_its_columns_and_the_output_reads_back(cli, suffix):
    write("data.csv", MIDDLE, a_lower=["mine"])
    assert cli("intervals", "model", "data.csv", "--out", f"sets.{suffix}").status == 0
    [row] = read_table(f"sets.{suffix}").to_pylist()
    assert " ".join(row) == (
        "a b input_a_lower mean variance lower upper length at_lower_bound at_upper_bound "
        "a_mean a_lower a_upper b_mean b_lower b_upper"
    )
    for name, mean, half in zip("ab", [5, -10], HALF_WIDTHS, strict=True):
        assert row[f"{name}_mean"] == mean
        assert [mean - row[f"{name}_lower"], row[f"{name}_upper"] - mean] == pytest.approx(
            [half] * 2, rel=0.1
        )
    # Without the correlation of 0.8, the ellipse would be two thirds larger.
    assert row["length"] == pytest.approx(np.pi * 0.6 * HALF_WIDTHS.prod(), rel=0.2)
    assert cli("intervals", "model", f"sets.{suffix}", "--out", f"again.{suffix}").status == 0
    assert row.items() <= read_table(f"again.{suffix}").to_pylist()[0].items()
    assert "projections of sets" in cli("diagnose", f"sets.{suffix}", "--theta", "a,b", *BOUNDS).stderr
    swapped = cli("calibrate", f"sets.{suffix}", "--out", "new", "--theta", "b,a", *BOUNDS[3:], *BOUNDS[:3])
    assert "b is parameter 1, but the table's lists and matrices have it in place 2" in swapped.stderr


def test_headers_may_be_words(cli, folder):
    (folder / "data.csv").write_text("A Mean;B Mean;A Variance;B Variance;B A Covariance\n5;-10;0,25;1;0,4\n")
    assert cli("intervals", "model", "data.csv", "--out", "sets.parquet").status == 0
    assert read_table("sets.parquet")["variance"].to_pylist() == [SIGMA.tolist()]


def test_a_model_is_diagnosed_without_options(cli, folder):
    write("test.csv", rows := simulate(600, 1))
    assert cli("diagnose", "model", "test.csv", "--out", "report").status == 0
    coverage = json.loads((folder / "report/diagnosis.json").read_text())["coverage"]
    assert coverage == Waldo.load("model").confidence_sets(*rows[1:]).contains(rows[0]).mean()


def test_a_model_remembers_its_columns(cli, calibrations):
    names = "Mass,GeV w x y vx vy vxy"
    write("rows.csv", rows := simulate(1000, 2), names)
    options = ["--theta", '"Mass,GeV",w', "--mean", "x,y", "--variance", "vx, vy", "--covariance", "vxy"]
    result = cli("calibrate", "rows.csv", "--out", "new", *options, *QUICK)
    assert "(the table's range" in result.stdout
    for given, wanted in zip(calibrations[0], rows, strict=True):
        np.testing.assert_array_equal(given, wanted)
    assert not Waldo.load("new").settings.bounds_given
    write("data.csv", MIDDLE, names)
    assert cli("intervals", "new", "data.csv", "--out", "sets.parquet").status == 0
    [row] = read_table("sets.parquet").to_pylist()
    assert (row["Mass,GeV_mean"], row["variance"]) == (5, SIGMA.tolist())


@pytest.mark.parametrize("file", ["rows.csv", "rows.parquet"])
def test_columns_of_lists_give_unnamed_parameters(cli, calibrations, file):
    rows = simulate(1000, 3)
    write_table(pa.table(list(map(to_column, rows)), ["theta", "mean", "covariance"]), file)
    assert cli("calibrate", file, "--out", "new", "--scale", "theta2=linear", *QUICK).status == 0
    for given, wanted in zip(calibrations[0], rows, strict=True):
        np.testing.assert_array_equal(given, wanted)
    write(
        "data.csv",
        MIDDLE,
        "- - theta1_mean theta2_mean theta1_variance theta2_variance theta2_theta1_covariance",
    )
    assert cli("intervals", "new", "data.csv", "--out", "sets.csv").status == 0
    assert read_table("sets.csv")["theta2_upper"][0].as_py() == pytest.approx(-10 + HALF_WIDTHS[1], abs=0.5)


def test_covariances_of_three_parameters_go_row_by_row(cli, calibrations):
    theta = np.random.default_rng(4).random((1000, 3))
    columns = [*theta.T, *(theta + theta[::-1]).T, *np.tile([1, 2, 3, 0.1, 0.2, 0.3], (1000, 1)).T]
    write_table(pa.table(columns, [*"abcxyzuvw", "ab", "ac", "bc"]), "rows.csv")
    options = ["--theta", "a,b,c", "--mean", "x,y,z", "--variance", "u,v,w", "--covariance", "ab,ac,bc"]
    assert cli("calibrate", "rows.csv", "--out", "new", *options, *QUICK).status == 0
    assert calibrations[0][2][0].tolist() == [[1, 0.1, 0.2], [0.1, 2, 0.3], [0.2, 0.3, 3]]


def test_a_covariance_may_come_in_both_orders_as_in_a_full_matrix(cli, calibrations):
    theta = np.random.default_rng(4).random((1000, 3))
    columns = [*theta.T, *(theta + theta[::-1]).T, *np.tile([1, 2, 3, 0.1, 0.1], (1000, 1)).T]
    names = [name + suffix for suffix in ("", "_mean", "_variance") for name in "abc"]
    write_table(pa.table(columns, [*names, "b_a_covariance", "a_b_covariance"]), "rows.csv")
    result = cli("calibrate", "rows.csv", "--out", "new", "--theta", "a,b,c", *QUICK)
    assert "2 of the 3 pairs of predictions have no covariance" in result.stdout
    assert calibrations[0][2][0].tolist() == [[1, 0.1, 0], [0.1, 2, 0], [0, 0, 3]]


def test_a_calibration_without_covariances_never_uses_any(cli):
    write("rows.csv", simulate(1000, 5), "a b a_mean b_mean a_variance b_variance -", coverage=np.ones(1000))
    result = cli("calibrate", "rows.csv", "--out", "new", "--theta", "a,b", *QUICK)
    assert "count as uncorrelated" in result.stdout
    write("data.csv", MIDDLE)
    result = cli("intervals", "new", "data.csv", "--out", "sets.parquet")
    assert "'a_b_covariance', so they are not used" in result.stdout
    assert read_table("sets.parquet")["variance"].to_pylist() == [[[0.25, 0], [0, 1]]]


def test_a_model_from_python_needs_covariances_or_the_word_that_it_had_none(cli):
    Waldo.load("model").save("new")
    write("data.csv", MIDDLE, "a b a_mean b_mean a_variance b_variance -")
    words = ["intervals", "new", "data.csv", "--out", "sets.csv"]
    assert "or add --no-covariance if" in cli(*words).stderr
    assert cli(*words, "--no-covariance").status == 0


def test_scales_and_values_are_stored(cli):
    rng = np.random.default_rng(6)
    theta = np.column_stack([rng.integers(0, 4, 2000), rng.uniform(1, 3, 2000)])
    write("rows.csv", (theta, rng.normal(theta), np.tile(SIGMA, (2000, 1, 1))))
    options = ["--theta", "a,b", "--values", "a=0..3", "--scale", "B=log", "--bounds", 1, 3]
    assert "logarithmic for b" in cli("calibrate", "rows.csv", "--out", "new", *options, *QUICK).stdout
    assert Waldo.load("new").space.parameters == (
        Parameter("a", values=range(4), scale="linear"),
        Parameter("b", (1, 3), scale="log"),
    )


@pytest.mark.parametrize(("level", "status"), [(0.8, 0), (0.9, 3)])
def test_anyones_boxes_are_judged_jointly(cli, level, status):
    """Two independent intervals at 90% cover together at 81%."""
    rng = np.random.default_rng(7)
    theta = rng.uniform([0, -20], [10, 0], (3000, 2))
    x = rng.normal(theta)
    names = ["a", "b", "a_lower", "b_lower", "a_upper", "b_upper"]
    write_table(pa.table([*theta.T, *(x - 1.645).T, *(x + 1.645).T], names), "boxes.csv")
    for words in (["boxes.csv", "--theta", "a,b"], ["model", "boxes.csv"]):
        assert cli("diagnose", *words, "--level", level).status == status


def test_true_values_named_as_results_are_found_beside_them(cli):
    names = "mean length mean_mean length_mean mean_variance length_variance mean_length_covariance"
    write("rows.csv", simulate(1000, 8), names)
    write("test.csv", simulate(200, 9), names)
    cli("calibrate", "rows.csv", "--out", "new", "--theta", "mean,length", *BOUNDS, *QUICK)
    cli("intervals", "new", "test.csv", "--out", "sets.csv")
    before, after = (cli("diagnose", "new", file).stdout for file in ("test.csv", "sets.csv"))
    assert before == after != ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("calibrate stray.csv --theta a,b", "'cov_ab' may hold covariances, which would be ignored"),
        (
            "calibrate good.csv --theta a,b --mean a_mean",
            "--mean names one column of numbers, but there are 2",
        ),
        ("calibrate good.csv --theta a,b --variance x,y,z", "--covariance names the covariances"),
        ("calibrate good.csv --theta a,b --covariance x,y", "in this order: a with b"),
        ("calibrate good.csv --theta a,b --covariance a_variance", "must all differ"),
        ("calibrate good.csv --theta a --covariance a_b_covariance", "needs several parameters"),
        ("calibrate good.csv --theta a,c", "has no column 'c'"),
        ("calibrate good.csv --theta a,A", "need names that all differ"),
        ("calibrate good.csv --theta a,b,c,d,e,f,g,h,i,j,k", "11 parameters, but the limit is 10"),
        ("calibrate good.csv --theta a,b --bounds 0 10", "once for each of a, b"),
        ("calibrate good.csv --theta a,b --scale log", "needs NAME="),
        ("calibrate good.csv --theta a,b --scale b=log", "must be positive"),
        ("calibrate good.csv --theta a,b --values a=0..10", "not among the values of a"),
        ("calibrate good.csv --theta a,b --values a=0-10", "needs numbers"),
        ("intervals model stray.csv", "has no column 'a_b_covariance', and the model needs"),
        ("intervals model both.csv", "'a_b_covariance' and 'b_a_covariance' hold the same covariance"),
        ("calibrate both.csv --theta a,b", "hold the same covariance, but differ"),
        ("intervals model good.csv --mean b_mean,a_mean", "must follow the order of the parameters: a, b"),
        ("intervals model good.csv --no-covariance", "was calibrated with covariances"),
        ("intervals model good.csv --variance a,b", "row 1: column 'b' is -"),
        ("intervals model good.csv --covariance b", "the covariance is not positive definite"),
        ("intervals model good.csv --variance matrix", "both hold covariances"),
        ("intervals model good.csv --mean matrix", "holds arrays of shape (2, 2), but there are 2"),
        ("intervals model good.csv --mean ragged", "row 3: column 'ragged' must hold arrays"),
        ("intervals model good.csv --mean broken", "row 2, column 'broken': '[1 2]' is not a list"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(cli, folder, arguments, message):
    rows = simulate(3, 10)
    lists = {
        "matrix": to_column(rows[2]),
        "ragged": [[1, 2], [1, 2], [1]],
        "broken": ["[1, 2]", "[1 2]", None],
    }
    write("good.csv", rows, **lists)
    write("both.csv", rows, b_a_covariance=np.zeros(3))
    write("stray.csv", rows, "a b a_mean b_mean a_variance b_variance cov_ab")
    result = cli(*arguments.split(), "--out", "out.csv")
    assert (result.status, len(result.stderr.splitlines())) == (2, 1)
    assert message in result.stderr
    assert {path.name for path in folder.iterdir()} == {"model", "good.csv", "both.csv", "stray.csv"}
