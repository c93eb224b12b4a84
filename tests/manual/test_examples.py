"""The manual's commands and examples give the right answers. Those for a cluster run in tests/multinode."""

import json
import re
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import uproot
from scipy import optimize, stats

import calibray
from calibray.muon.files import write_tables
from calibray.muon.simulation import Simulation
from calibray.runs.jobs import JobFile
from calibray.runs.yaml_text import parse_yaml
from calibray.storage.locations import Location
from calibray.storage.tables import numeric_column, read_table, write_table
from calibray.studies.loading import job_of

NEW_EVENTS = 200
SIZES = {
    "muon": [
        "simulation={events: 1500, detector: {cells: [10, 8, 8]}}",
        "models.track.training={epochs: 1, epoch_rows: 256}",
    ],
    **{
        job: ["models.equivariant={width: 8, blocks: 1, training: {epochs: 1, epoch_rows: 256}}"]
        for job in ("cicy3", "cicy-search")
    },
}


def write_predictions(*names):
    rng = np.random.default_rng(0)
    for name in names:
        theta = rng.uniform(50, 8000, 3000)
        mean = rng.normal(theta, 300)
        columns = {"lower": mean - 500, "upper": mean + 500, "variance": np.full(3000, 300.0**2)}
        write_table(pa.table({"theta": theta, "mean": mean} | columns), f"{name}.csv")


def write_fits(**rows_by_name):
    rng = np.random.default_rng(1)
    for name, rows in rows_by_name.items():
        mass, width = 1000 ** rng.random(rows), rng.uniform(0, 5, rows)
        fit = rng.lognormal(np.log(mass), 0.1)
        means = {"mass_mean": fit, "width_mean": rng.normal(width, 0.3)}
        variances = {"mass_variance": (0.1 * fit) ** 2, "width_variance": np.full(rows, 0.09)}
        write_table(pa.table({"mass": mass, "width": width} | means | variances), f"{name}.csv")


def write_events(place, events, seed):
    simulation = Simulation(events=events, seed=seed, detector={"cells": (10, 8, 8)})
    write_tables((each.to_table("mine") for each in simulation.batches()), Location.of(place))


def with_options(words, **options):
    """The command with these options' values in place of any that it has."""
    for name, values in options.items():
        at = words.index(f"--{name}") if f"--{name}" in words else len(words)
        words = [*words[:at], f"--{name}", *values, *words[at + 1 + len(values) :]]
    return words


def small(words):
    """A command with options that override its sizes, and with the fast simulator in Geant4's place."""
    if words[:2] == ["data", "simulate"]:
        seed = str(zlib.crc32(" ".join(words).encode()))
        return with_options(words, events=["800"], engine=["fast"], cells=["10", "8", "8"], seed=[seed])
    if words[:2] == ["data", "enumerate"]:
        return with_options(words, dimension=["3"])
    sizes = SIZES.get(words[1].removesuffix("-quick").removesuffix("-best"), []) if words[0] == "run" else []
    return [*words, *(f"--set={each}" for each in sizes)]


@pytest.fixture
def follow(cli, manual):
    """Run a page's commands in order, in small, but for those with one of these words."""

    def run(name, without=()):
        for words in manual[name].commands:
            if not set(words) & set(without):
                outcome = cli(*small(words))
                assert outcome.status == 0, (words, outcome.stderr)

    return run


def check_gaussian_sets(file, level):
    """Away from the bounds, the set of a Gaussian estimate reaches as far as its quantile on each side."""
    sets, reach = read_table(file).to_pandas(), 300 * stats.norm.ppf((1 + level) / 2)
    assert sets.theta.between(sets.lower, sets.upper).mean() == pytest.approx(level, abs=0.03)
    inner = sets[sets["mean"].between(2000, 6000)]
    assert np.abs([inner["mean"] - inner.lower, inner.upper - inner["mean"]]) == pytest.approx(reach, rel=0.1)


def check_muon_sets(model, level):
    """The sets in `sets.csv` are the model's at this level, they cover, and they rule energies out."""
    sets = read_table("sets.csv").to_pandas()
    assert len(sets) == NEW_EVENTS
    expected = calibray.load(model).confidence_sets(sets["mean"], sets.variance, level)
    assert sets.length.to_numpy() == pytest.approx(expected.length)
    # With so few events to calibrate on, sets err on the long side, but they are not the whole range.
    assert expected.contains(sets.energy).mean() > level - 3 * np.sqrt(level * (1 - level) / NEW_EVENTS)
    assert sets.length.quantile(0.1) < level * (8000 - 50)


def test_the_readme(follow, no_actors):
    write_predictions("calibration", "test", "data")
    write_events("my-events/a.parquet", 600, seed=1)
    write_events("new-events/a.parquet", NEW_EVENTS, seed=2)
    tables = ["calibrate", "diagnose", "intervals"]
    follow(
        "README",
        without=[*tables, "submit", "muon-real", "segmentation-scan", "cicy3-quick", "cicy-search-quick"],
    )
    check_muon_sets("runs/mine/models/track", 0.683)
    assert Path("runs/mine/report.html").is_file()
    follow("README", without=["run", "predict", "submit"])
    assert len(read_table("sets.csv")) == 3000
    check_gaussian_sets("sets.csv", 0.683)


def test_the_page_on_tables(follow):
    write_predictions("calibration", "test", "data", "intervals")
    write_fits(**{"fits": 3000, "test-fits": 300, "measured": 300})
    follow("calibrating")
    regions = read_table("regions.csv")
    reach = np.subtract(regions["mass_upper"], regions["mass_mean"]) / regions["mass_mean"]
    # The 68.3% contour of two Gaussian parameters lies 1.515 deviations out.
    assert np.nanmedian(reach) == pytest.approx(0.1515, rel=0.15)
    assert np.median(read_table("sets.csv")["length"]) == pytest.approx(2 * 1.645 * 300, rel=0.05)
    check_gaussian_sets("sets.csv", 0.9)
    assert json.loads(Path("report/diagnosis.json").read_text())["rows"] == 3000


def test_the_page_on_systematics(follow, manual, capsys):
    names = manual["systematics"].run_python()[-1]
    assert re.match(r"tilt adds [3-6]\d% .*\ngain adds \d+%", capsys.readouterr().out)
    for name in "calibration", "test", "data":
        rows, nu = names["simulate"](3000)
        write_table(pa.table([*rows, *nu.T], ["theta", "mean", "variance", "tilt", "gain"]), f"{name}.csv")
    follow("systematics")
    # At the worst tilt, the error is N(1, 1).
    exact = 2 * stats.foldnorm.ppf(0.683, 1)
    assert 0.97 * exact < names["waldo"].confidence_sets([50.0], [1.0]).length[0] < 1.1 * exact
    assert 0.95 * exact < np.median(read_table("sets.csv")["length"]) < 1.3 * exact


def test_the_page_on_muons(follow, no_actors, cli, manual):
    [simulate, *_] = (words for words in manual["muons"].commands if "simulate" in words)
    cli(*small(simulate))
    write_events("new-events.parquet", NEW_EVENTS, seed=2)
    follow("muons")
    check_muon_sets("runs/geant4/models/track", 0.9)
    metrics = json.loads(Path("runs/muon-best/metrics.json").read_text())
    assert sum(metrics["data"]["calibration-inputs"]["rows"].values()) == 1600


def test_the_page_on_segmentation_lists_designs_that_can_be_built(manual):
    [designs] = re.findall(r"```yaml\ndesigns:(.*?)```", manual["segmentation"].text, re.DOTALL)
    file = JobFile.read("segmentation-quick").with_values(parse_yaml(f"designs:{designs}"))
    assert [(each.channels, each.grid) for each in job_of(file).designs] == [
        (3200, (25, 32, 4)),
        (18, (5, 16, 1)),
        (324, (50, 32, 1)),
    ]


def test_the_page_on_hodge_numbers(follow, no_actors, manual):
    [matrices] = re.findall(r"echo '(.*)' > matrices.json", manual["hodge-numbers"].text)
    Path("matrices.json").write_text(matrices)
    with zipfile.ZipFile("cicy4list.zip", "w") as archive:
        archive.writestr("cicy4list.txt", "{{1, 1, 1, {{6}}, 2610, False, 1, 0, 426, 1752, True}}")
    follow("hodge-numbers")
    assert read_table("hodge.csv")["h21"][0].as_py() == 101
    assert len(read_table("predicted.csv")) == 2


def test_the_page_on_searches(follow, no_actors):
    follow("searches")
    assert len(read_table("runs/depth/trials.csv")) == 3
    searched, again = (
        json.loads(Path(f"runs/{name}/metrics.json").read_text())["models"]["equivariant"]["accuracy"]
        for name in ("cicy-search-quick", "winner")
    )
    assert again == pytest.approx(searched, abs=0.01)


def test_the_page_on_comparisons(cli, no_actors, manual):
    [job] = manual["comparisons"].blocks("yaml")
    Path("depth.yaml").write_text(job)
    sizes = "--set=simulation={events: 600, detector: {cells: [10, 8, 8]}}", "--set=resamples=10"
    first, second = (cli(*words, *sizes) for words in manual["comparisons"].commands if words[0] == "run")
    assert ("4 of 4 to run" in first.stderr, "2 of 6 to run" in second.stderr) == (True, True)
    found = json.loads(Path("runs/depth/metrics.json").read_text())
    assert (list(found["variants"]), len(found["differences"])) == (["shallow", "deep", "deeper"], 3)


def test_calibrating_from_python(manual, capsys):
    after = manual["calibrating"].run_python()
    assert "in every tenth of the range is at least" in capsys.readouterr().out
    [biased, *_], [regressor, *_], [median, *_] = (
        [names for names in after if name in names] for name in ("sets", "model", "neyman")
    )

    def excess(theta):
        """The example's mean less θ is N(1 − 0.2 θ, 0.8²). This is 0 at each end of the set for 4.2."""
        return stats.foldnorm.cdf(abs(4.2 - theta), abs(1 - 0.2 * theta) / 0.8, scale=0.8) - 0.9

    ends = [optimize.brentq(excess, *side) for side in ((0, 4.2), (4.2, 10))]
    assert np.ravel(biased["sets"].pieces[0]) == pytest.approx(ends, abs=0.06)
    # The mean of three unit Gaussians has a deviation of 1 / √3.
    sets = regressor["model"].confidence_sets(np.full((1, 3), 5.0), level=0.9)
    assert np.ravel(sets.pieces[0]) == pytest.approx(5 + np.array([-1.645, 1.645]) / np.sqrt(3), abs=0.25)
    # The median of five draws is their distribution's quantile at a Beta(3, 3) variate.
    reach = stats.cauchy.ppf(stats.beta.ppf(0.95, 3, 3))
    sets = median["neyman"].confidence_sets(np.full((1, 5), 5.0), level=0.9)
    # A floor that chance has raised may add a sliver elsewhere.
    [central] = [piece for piece in sets.pieces[0] if piece[0] < 5 < piece[1]]
    assert np.ravel(central) == pytest.approx([5 - reach, 5 + reach], abs=0.15)
    assert sets.length[0] == pytest.approx(2 * reach, abs=0.3)


def test_the_tables_that_read_the_same(manual):
    rows = set()
    for text in manual["formats"].blocks("csv"):
        Path("a.csv").write_text(text)
        table = read_table("a.csv")
        rows.add(
            (table[0][0].as_py(), *(numeric_column(table, name)[0] for name in ("theta", "mean", "variance")))
        )
    assert rows == {("007", 1250.5, 1100, 250_000)}


def test_the_page_on_muon_data(follow, no_actors):
    with uproot.recreate("my_events.root") as file:
        file.mktree("B4", {"rechit_energy": np.full((3, 51_200), 1e-3)})
    follow("muon-data", without=["install-geant4", "showers.npz"])
    assert len(read_table("datasets/mine")) == 3
    assert Path("runs/compare/report.html").is_file()


def test_importing_and_reading_events(cli, manual):
    np.savez("showers.npz", edep=np.ones((2, 16, 16, 25)), e_true=[100, 200])
    [words] = (words for words in manual["muon-data"].commands if "showers.npz" in words)
    assert "Wrote 2 events" in cli(*words).stdout
    Simulation(events=3).write_shard(0, Location.of("datasets/fast"))
    assert manual["muon-data"].run_python()[-1]["rows"].shape == (3, 28)


def test_hodge_numbers_from_python(manual):
    names = manual["hodge-numbers"].run_python()[-1]
    assert (names["manifold"].euler_number, names["batch"].shape) == (-168, (7890, 12, 15))


def test_the_page_on_python(manual, no_actors):
    sets = manual["python"].run_python()[-1]["sets"]
    # The mean of four draws, here 5, has a deviation of 1.
    assert np.ravel(sets.pieces[0]) == pytest.approx([5 - 1.645, 5 + 1.645], abs=0.15)
