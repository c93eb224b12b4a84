"""The manual's commands, examples and links. The jobs that it names run in tests/jobs."""

import re
import shlex
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import typer

from calibray.cli.main import app
from calibray.muon.simulation import Simulation
from calibray.runs.jobs import JobFile
from calibray.storage.locations import Location
from calibray.storage.tables import numeric_column, read_table, write_table
from calibray.studies.kinds import job_of

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("datasets/*.md"))]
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


def test_the_table_commands(cli):
    rng = np.random.default_rng(0)
    for name in ("calibration", "test", "data", "intervals"):
        theta = rng.uniform(50, 8000, 3000)
        mean = rng.normal(theta, 300)
        columns = {
            "lower": mean - 500,
            "upper": mean + 500,
            "mean": mean,
            "variance": np.full(3000, 300.0**2),
        }
        write_table(pa.table({"theta": theta} | columns), f"{name}.csv")
    assert [cli(*words).status for words in commands("docs/calibrating.md")] == [0] * 4
    assert np.median(read_table("sets.csv")["length"]) == pytest.approx(2 * 1.645 * 300, rel=0.05)


def test_calibrating_from_python(capsys):
    names = run_python("docs/calibrating.md")
    # The example's mean is 0.8 x + 1, so 4.2 stands for x = 4.
    assert names["sets"].contains(4.0)[0]
    assert "nowhere significantly below" in capsys.readouterr().out


def test_the_tables_that_read_the_same():
    rows = set()
    for text in blocks("docs/formats.md", "csv"):
        Path("a.csv").write_text(text)
        table = read_table("a.csv")
        rows.add(
            (table[0][0].as_py(), *(numeric_column(table, name)[0] for name in ("theta", "mean", "variance")))
        )
    assert rows == {("007", 1250.5, 1100, 250_000)}


def test_importing_and_reading_events(cli):
    np.savez("showers.npz", edep=np.ones((2, 16, 16, 25)), e_true=[100, 200])
    [words] = (words for words in commands("docs/muon-data.md") if "showers.npz" in words)
    assert "Wrote 2 events" in cli(*words).stdout
    Simulation(events=3).write_shard(0, Location.of("datasets/fast"))
    assert run_python("docs/muon-data.md")["rows"].shape == (3, 28)


def test_hodge_numbers_from_python():
    names = run_python("docs/hodge-numbers.md")
    assert (names["manifold"].euler_number, names["batch"].shape) == (-168, (7890, 12, 15))
