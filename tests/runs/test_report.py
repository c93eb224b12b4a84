"""A report as its reader gets it: in a browser, with no network, and with names of any spelling."""

import html
import json
import re
import shutil
import subprocess

import numpy as np
import pytest

from calibray import Diagnosis, Parameter, diagnose_intervals
from calibray.inference.critical_values.design import Plan
from calibray.inference.critical_values.precision import Precision
from calibray.inference.space import Space
from calibray.pipeline.assessment import Assessment, Errors
from calibray.pipeline.inputs import Origin
from calibray.pipeline.jobs import CalibratingJob
from calibray.reports.page import Picture, as_text, panels
from calibray.storage.locations import Location
from calibray.studies.diagnosis_report import write_diagnosis
from calibray.studies.single.outcomes import ModelOutcome, Outcome, SetsOutcome
from calibray.studies.single.report import job_report
from calibray.studies.single.sets_report import sets_section

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
# A report allows no script, so a page around it takes the measurements.
FRAME = """<iframe src="report/report.html" width="420" height="700" onload="
  const page = this.contentDocument;
  document.body.textContent = JSON.stringify({
    title: page.querySelector('h1').innerText,
    verdict: page.querySelector('.answer strong').innerText,
    answer_is_in_view: page.querySelector('.answer').getBoundingClientRect().bottom < 700,
    fits: page.documentElement.scrollWidth <= 420,
    pictures: [...page.images].map(image => image.naturalWidth > 0),
    fetched: this.contentWindow.performance.getEntriesByType('resource').length,
  })"></iframe>"""


@pytest.mark.skipif(not BROWSER, reason="needs chromium")
def test_a_browser_shows_the_answer_first_and_every_picture_even_on_a_phone(tmp_path):
    theta, title = np.linspace(0, 1, 2000), "<img src=x onerror=alert(1)> é" + "long" * 20
    write_diagnosis(diagnose_intervals(theta, theta + 0.1, theta + 0.2), tmp_path / "report", title)
    (tmp_path / "frame.html").write_text(FRAME)
    options = [*OFFLINE, "--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"]
    command = [BROWSER, *options, "--dump-dom", (tmp_path / "frame.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True).stdout
    assert json.loads(html.unescape(re.search("<body>(.*)</body>", page)[1])) == {
        "title": title,
        "verdict": "Verdict: fail",
        "answer_is_in_view": True,
        "fits": True,
        "pictures": [True],
        "fetched": 0,
    }


def test_a_figure_for_a_paper_has_outline_fonts_and_takes_any_name():
    figure, [axes] = panels()
    axes.set_xlabel(as_text(r"cost ($) per $\nothing$"))
    document = Picture("a", figure, "").render("pdf")
    assert b"/CIDFontType2" in document
    assert b"/Type3" not in document


def outcome_of(parameters, diagnoses, level=0.683):
    def model(diagnosis):
        assessment = Assessment(diagnosis=diagnosis, binned=None)
        errors = {"standard_error": [0.01], "band": [0.02], "typical_error": 0.01}
        theta = [[parameter.bounds[0] for parameter in parameters]]
        precision = Precision(level=level, rows=1000, resamples=10, thin_ends=[], theta=theta, **errors)
        middle = np.full((1, len(parameters)), 0.5)
        plan = Plan(Space(tuple(parameters)), precision, middle, middle, np.array([1000]), middle[:0])
        sets = {"waldo": SetsOutcome(precision, assessment, plan, None)}
        return ModelOutcome([], Errors(rmse=[1] * len(parameters), intervals=assessment), sets)

    rows = {"train": 1, "calibration": 1, "test": 1}
    origin = Origin(paths=[], fingerprint="", file_digests=[], simulators=["mine"], rows=rows)
    models = {name: model(diagnosis) for name, diagnosis in diagnoses.items()}
    job = CalibratingJob(problem="any", level=level)
    return Outcome(job, parameters, {"inputs": origin}, models, [], Location.of("run"), {})


def test_a_model_that_fails_is_not_called_the_best():
    theta = np.linspace(0, 1, 1000)
    found = {
        "narrow": diagnose_intervals(theta, theta + 0.1, theta + 0.2),
        "wide": diagnose_intervals(theta, theta - 1, theta + 1),
    }
    report = job_report("", outcome_of([Parameter("mass", (0, 1), "GeV")], found), [])
    assert report.answer[0].startswith("Do not publish the sets of narrow:")
    assert report.answer[0].endswith("are those of wide, with a mean length of 1 ± 0 GeV.")


def test_a_job_shows_every_parameter_on_its_own_scale_and_no_colour_beyond_100_per_cent():
    parameters = [
        Parameter("mass", (1, 1e4), "GeV", scale="log"),
        Parameter("planets", values=[0, 1, 2, 20]),
        Parameter(r"$\nothing$ <b>", (0, 1)),
    ]
    theta = Space(tuple(parameters)).draw(3000, np.random.default_rng(0))
    diagnosis = diagnose_intervals(theta, theta - 1, theta + 1, parameters, 0.95)
    outcome = outcome_of(parameters, {"net": diagnosis}, 0.95)
    section = sets_section(outcome)
    along, maps = (picture.figure.axes for picture in section.content[:2])
    assert [axes.get_xlabel() for axes in along] == ["mass (GeV)", "planets", r"\$\nothing\$ <b>"]
    assert along[0].lines[0].get_xdata()[0] == pytest.approx(10 ** (4 / 30))
    assert along[0].get_xscale() == "log"
    steps = np.diff(along[1].xaxis.get_transform().transform(along[1].lines[0].get_xdata()))
    assert steps == pytest.approx([1, 1, 1])
    bar = maps[0].collections[0].colorbar
    assert (bar.vmax, bar.extend) == (100, "min")
    report = job_report("", outcome, [section])
    assert "too few rows to look at either bound of mass" in report.answer[0]
    assert "<b>" not in report.html()


def test_a_stored_diagnosis_with_bins_alone_is_drawn_under_the_jobs_names():
    theta = np.random.default_rng(1).random((4000, 2))
    stored = diagnose_intervals(
        theta, theta - np.where(theta[:, 1:] < 0.25, -0.1, 1), theta + 1, [(0, 1)] * 2
    )
    left_out = {"parameters", "views", "faces", "corners", "unseen", "measured_rows"}
    diagnosis = Diagnosis.model_validate_json(stored.model_dump_json(exclude=left_out))
    section = sets_section(
        outcome_of([Parameter("a", (0, 1)), Parameter("b", (0, 1), "m")], {"net": diagnosis})
    )
    second = section.content[0].figure.axes[1]
    assert (second.get_xlabel(), second.lines[0].get_ydata().tolist()) == ("b (m)", [0, 100, 100, 100])
