"""A report as its reader gets it: in a browser, with no network, and with names of any spelling."""

import html
import json
import re
import shutil
import subprocess

import numpy as np
import pytest

from calibray import Parameter, diagnose_intervals
from calibray.inference.critical_values.precision import Precision
from calibray.runs.report import Picture, as_text, panels
from calibray.studies.assessment import Assessment, Errors
from calibray.studies.diagnosis_report import write_diagnosis
from calibray.studies.inputs import Origin
from calibray.studies.job_report import job_report
from calibray.studies.job_settings import CalibratingJob
from calibray.studies.outcomes import ModelOutcome, Outcome, SetsOutcome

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


def test_a_model_that_fails_is_not_called_the_best():
    theta = np.linspace(0, 1, 1000)
    mass = Parameter("mass", (0, 1), "GeV")

    def model(lower, upper):
        assessment = Assessment(diagnosis=diagnose_intervals(theta, lower, upper), binned=None)
        errors = {"theta": [[0]], "standard_error": [0.01], "band": [0.02], "typical_error": 0.01}
        precision = Precision(level=0.683, rows=1000, resamples=10, thin_ends=[], **errors)
        sets = {"waldo": SetsOutcome(precision, assessment)}
        return ModelOutcome([], Errors(rmse=[1], intervals=assessment), sets)

    rows = {"train": 1, "calibration": 1, "test": 1}
    origin = Origin(paths=[], fingerprint="", file_digests=[], simulators=["mine"], rows=rows)
    models = {"narrow": model(theta + 0.1, theta + 0.2), "wide": model(theta - 1, theta + 1)}
    report = job_report("", Outcome(CalibratingJob(problem="any"), [mass], {"inputs": origin}, models), [])
    assert report.answer[0].startswith("Do not publish the sets of narrow:")
    assert report.answer[0].endswith("are those of wide, with a mean length of 1 ± 0 GeV.")
