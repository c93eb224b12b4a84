"""Tables as others hand them over: each is calibrated and used with no option and no preparation."""

import numpy as np
import pyarrow as pa
import pytest
import uproot

from calibray import InputError
from calibray.storage.tables import read_table, write_table

RNG = np.random.default_rng(0)
THETA, SD = RNG.uniform(0, 1000, 3000), RNG.uniform(1, 3, 3000)
MEAN = RNG.normal(THETA, SD)
NOISE = np.quantile(np.abs(MEAN - THETA), 0.683)
SPREADS = {
    "deviation": (lambda mean, sd: {"std": sd}, [2, 6]),
    "quantiles": (lambda mean, sd: {"q95": mean + 2 * sd, "q50": mean, "q05": mean - sd}, [2, 6]),
    "ends": (lambda mean, sd: {"lower": mean - sd, "upper": mean + sd}, [2, 6]),
    "none": (lambda mean, sd: {}, [2 * NOISE] * 2),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("kind", SPREADS)
def test_whatever_stands_for_the_variance_is_found_and_remembered(cli, kind):
    (spread, lengths), mean = SPREADS[kind], np.array([400.0, 600])
    write_table(pa.table({"theta": THETA, "mean": MEAN} | spread(MEAN, SD)), "rows.csv")
    write_table(
        pa.table({"theta": [400.9, 604], "mean": mean} | spread(mean, np.array([1.0, 3]))), "data.csv"
    )
    assert cli("calibrate", "rows.csv", "--out", "model", "--no-bootstrap").status == 0
    assert cli("intervals", "model", "data.csv", "--out", "sets.csv").status == 0
    assert read_table("sets.csv")["length"].to_numpy() == pytest.approx(lengths, rel=0.1)
    assert "50.0% ± " in cli("diagnose", "model", "sets.csv").stdout


def test_a_model_takes_no_other_kind_of_spread(cli):
    write_table(
        pa.table({"theta": THETA, "mean": MEAN, "lo": MEAN - SD, "hi": MEAN + SD, "err": SD}), "rows.csv"
    )
    write_table(
        pa.table({"mean": [500.0, 600], "variance": [1.0, 1], "a": [4.0, 7], "b": [6.0, 7]}), "data.csv"
    )
    cli("calibrate", "rows.csv", "--out", "model", "--no-bootstrap", "--quantiles", "lo,hi")
    use = "intervals", "model", "data.csv", "--out", "sets.csv"
    assert "has no column 'lo'" in cli(*use).stderr
    assert "calibrated with --quantiles" in cli(*use, "--variance", "variance").stderr
    assert cli(*use, "--quantiles", "a,b").status == 0
    cli("calibrate", "rows.csv", "--out", "model", "--no-bootstrap", "--replace", "--sd", "err")
    assert "calibrated on variances or deviations" in cli(*use, "--quantiles", "a,b").stderr
    assert cli(*use).status == 0
    assert read_table("sets.csv")["length"].to_numpy() == pytest.approx([2, 2], rel=0.1)


def test_several_parameters_in_different_units_need_no_variances(cli):
    theta = RNG.uniform(0, 1, (3000, 2)) * [100, 1e-3]
    mean = RNG.normal(theta, [1, 1e-5])
    write_table(pa.table([*theta.T, *mean.T], ["mass", "width", "mass_mean", "width_mean"]), "rows.csv")
    write_table(pa.table({"width_mean": [5e-4], "mass_mean": [50.0]}), "data.csv")
    cli("calibrate", "rows.csv", "--out", "model", "--no-bootstrap")
    cli("intervals", "model", "data.csv", "--out", "sets.csv")
    (found,) = read_table("sets.csv").to_pylist()
    radii = found["mass_upper"] - 50, (found["width_upper"] - 5e-4) * 1e5
    assert radii == pytest.approx([1.55] * 2, rel=0.12)


@pytest.mark.parametrize("make", ["mktree", "mkrntuple"])
def test_a_root_tree_is_a_table(make):
    columns = {"theta": THETA.astype("f4"), "mean": MEAN, "hits": np.ones((3000, 2))}
    with uproot.recreate("fits.root") as file:
        getattr(file, make)("runs/fits", columns)
    found = read_table("fits.root")
    assert found.to_pydict() == {name: columns[name].tolist() for name in ("theta", "mean")}
    assert read_table("fits.root:runs/fits", ["hits"])["hits"][0].as_py() == [1, 1]


def test_a_root_file_with_two_trees_or_damage_is_refused(tmp_path):
    with uproot.recreate("fits.root") as file:
        file.mktree("a", {"x": THETA})
        file.mktree("b", {"x": MEAN})
    assert read_table("fits.root:b")["x"][0].as_py() == MEAN[0]
    with pytest.raises(InputError, match=r"FILE.root:TREE; it has a, b"):
        read_table("fits.root")
    (tmp_path / "cut.root").write_bytes((tmp_path / "fits.root").read_bytes()[:5000])
    with pytest.raises(InputError, match=r"cut.root: cannot be read as a ROOT file"):
        read_table("cut.root:a")
