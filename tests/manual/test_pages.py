"""The manual's commands, examples and links. Commands for a cluster run in tests/multinode."""

import json
import re
import shlex
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import typer
import uproot

from calibray.cli.main import app
from calibray.muon.files import write_tables
from calibray.muon.simulation import Simulation
from calibray.runs.jobs import JobFile
from calibray.storage.locations import Location
from calibray.storage.tables import numeric_column, read_table, write_table
from calibray.studies.kinds import job_of

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("datasets/*.md"))]
SIZES = {
    "muon": [
        "simulation={events: 1500, detector: {cells: [10, 8, 8]}}",
        "models.track.training={epochs: 1, epoch_rows: 256}",
    ],
    "segmentation": [
        "simulation.events=500",
        "designs=[{cells: [1, 1, 1]}, {cells: [10, 8, 8]}]",
        "models.track.training.epochs=1",
        "range_edges=[4000]",
        "resamples=10",
    ],
    **{
        job: ["models.equivariant={width: 8, blocks: 1, training: {epochs: 1, epoch_rows: 256}}"]
        for job in ("cicy3", "cicy-search")
    },
}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    """The arguments of each `calibray` line, but for synopses."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    found = [shlex.split(line, comments=True) for line in lines if line.startswith("calibray ")]
    return [words[1:] for words in found if not any(word == "JOB" or word.startswith("[") for word in words)]


def run_python(page):
    names = {}
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), names)
    return names


@each_page
def test_every_command_has_real_options_and_settings(page):
    for words in commands(page):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        given = command.make_context("calibray", words).params
        job = given.get("job", "")
        if job and (not job.endswith(".yaml") or (ROOT / job).exists()):
            # A bucket's address would be looked up on the network.
            overrides = [re.sub(r"\w+://", "/", each) for each in given["overrides"] or ()]
            job_of(JobFile.read(str(ROOT / job) if job.endswith(".yaml") else job, overrides))


@each_page
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (
                target
            )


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


def small(words):
    """A command with options that override its sizes, and with the fast simulator in Geant4's place."""
    if words[:2] == ["data", "simulate"]:
        seed = str(zlib.crc32(" ".join(words).encode()))
        return [*words, "--events", "400", "--engine", "fast", "--cells", "10", "8", "8", "--seed", seed]
    if words[:2] == ["data", "enumerate"]:
        return [*words, "--dimension", "3"]
    sizes = SIZES.get(words[1].removesuffix("-quick").removesuffix("-best"), []) if words[0] == "run" else []
    return [*words, *(f"--set={each}" for each in sizes)]


@pytest.fixture
def follow(cli):
    """Run a page's commands in order, in small, but for those with one of these words."""

    def run(page, without=()):
        for words in commands(page):
            if not set(words) & set(without):
                outcome = cli(*small(words))
                assert outcome.status == 0, (words, outcome.stderr)

    return run


def test_the_readme(follow, no_actors):
    write_predictions("calibration", "test", "data")
    write_events("my-events/a.parquet", 600, seed=1)
    write_events("new-events/a.parquet", 5, seed=2)
    follow("README.md", without=["submit", "cicy3-quick", "cicy-search-quick"])
    assert len(read_table("sets.csv")) == 3000
    assert len(list(Path("runs").glob("*/report.html"))) == 2


def test_the_page_on_tables(cli):
    write_predictions("calibration", "test", "data", "intervals")
    write_fits(**{"fits": 3000, "test-fits": 300, "measured": 300})
    assert [cli(*words).status for words in commands("docs/calibrating.md")] == [0] * 7
    regions = read_table("regions.csv")
    reach = np.subtract(regions["mass_upper"], regions["mass_mean"]) / regions["mass_mean"]
    # The 68.3% contour of two Gaussian parameters lies 1.515 deviations out.
    assert np.nanmedian(reach) == pytest.approx(0.1515, rel=0.15)
    assert np.median(read_table("sets.csv")["length"]) == pytest.approx(2 * 1.645 * 300, rel=0.05)


def test_the_page_on_muons(follow, no_actors, cli):
    [simulate, *_] = (words for words in commands("docs/muons.md") if "simulate" in words)
    cli(*small(simulate))
    write_events("new-events.parquet", 5, seed=2)
    follow("docs/muons.md", without=["segmentation-quick"])
    assert len(read_table("sets.csv")) == 5
    metrics = json.loads(Path("runs/muon-best/metrics.json").read_text())
    assert sum(metrics["data"]["calibration-inputs"]["rows"].values()) == 800


def test_the_page_on_hodge_numbers(follow, no_actors):
    [matrices] = re.findall(r"echo '(.*)' > matrices.json", (ROOT / "docs/hodge-numbers.md").read_text())
    Path("matrices.json").write_text(matrices)
    with zipfile.ZipFile("cicy4list.zip", "w") as archive:
        archive.writestr("cicy4list.txt", "{{1, 1, 1, {{6}}, 2610, False, 1, 0, 426, 1752, True}}")
    follow("docs/hodge-numbers.md")
    assert read_table("hodge.csv")["h21"][0].as_py() == 101
    assert len(read_table("predicted.csv")) == 2


def test_the_page_on_searches(follow, no_actors):
    follow("docs/searches.md")
    assert len(read_table("runs/depth/trials.csv")) == 3
    searched, again = (
        json.loads(Path(f"runs/{name}/metrics.json").read_text())["models"]["equivariant"]["accuracy"]
        for name in ("cicy-search-quick", "winner")
    )
    assert again == pytest.approx(searched, abs=0.01)


def test_calibrating_from_python(capsys):
    names = run_python("docs/calibrating.md")
    # The example's mean is 0.8 x + 1, so 4.2 stands for x = 4.
    assert names["sets"].contains(4.0)[0]
    assert "in every tenth of the range is at least" in capsys.readouterr().out


def test_the_tables_that_read_the_same():
    rows = set()
    for text in blocks("docs/formats.md", "csv"):
        Path("a.csv").write_text(text)
        table = read_table("a.csv")
        rows.add(
            (table[0][0].as_py(), *(numeric_column(table, name)[0] for name in ("theta", "mean", "variance")))
        )
    assert rows == {("007", 1250.5, 1100, 250_000)}


def test_the_page_on_muon_data(follow, no_actors):
    with uproot.recreate("my_events.root") as file:
        file.mktree("B4", {"rechit_energy": np.full((3, 51_200), 1e-3)})
    follow("docs/muon-data.md", without=["install-geant4", "showers.npz"])
    assert len(read_table("datasets/mine")) == 3
    assert Path("runs/compare/report.html").is_file()


def test_importing_and_reading_events(cli):
    np.savez("showers.npz", edep=np.ones((2, 16, 16, 25)), e_true=[100, 200])
    [words] = (words for words in commands("docs/muon-data.md") if "showers.npz" in words)
    assert "Wrote 2 events" in cli(*words).stdout
    Simulation(events=3).write_shard(0, Location.of("datasets/fast"))
    assert run_python("docs/muon-data.md")["rows"].shape == (3, 28)


def test_hodge_numbers_from_python():
    names = run_python("docs/hodge-numbers.md")
    assert (names["manifold"].euler_number, names["batch"].shape) == (-168, (7890, 12, 15))
