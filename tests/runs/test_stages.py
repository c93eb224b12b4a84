from contextlib import contextmanager

import pytest
from pydantic import BaseModel

from calibray.errors import InputError
from calibray.reports.page import Report, Section, Table
from calibray.runs.jobs import Job
from calibray.runs.progress import progress_bars
from calibray.runs.stages import running
from calibray.storage.locations import Location
from calibray.storage.locks import locked

JOB = Job(problem="any")


class Count(BaseModel):
    value: int


def attempt(folder, calls, fail_in=None, error=KeyboardInterrupt, job=JOB):
    """Run a cheap stage and a costly one, and note which of them work."""

    def work(name, stage_folder, advance):
        calls.append((name, stage_folder.files()))
        (stage_folder / "half").write_text("done")
        if name == fail_in:
            raise error("stop")
        return Count(value=len(name))

    with progress_bars() as bars, running(job, Location.of(folder), bars) as run:
        first = run.stage("check", Count, lambda *given: work("check", *given), costly=False)
        second = run.stage("training", Count, lambda *given: work("training", *given))
    return first.value, second.value, list(run.seconds)


def test_a_run_resumes_inside_the_stage_that_broke(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        attempt(tmp_path / "run", [], fail_in="training")
    calls = []
    assert attempt(tmp_path / "run", calls) == (5, 8, ["check", "training"])
    assert calls == [("training", ["_unfinished.json", "half"])]
    assert attempt(tmp_path / "run", calls) == (5, 8, ["check", "training"])
    assert len(calls) == 1


def test_another_job_and_a_users_folder_are_refused(tmp_path):
    attempt(tmp_path / "run", [])
    with pytest.raises(InputError, match="different job"):
        attempt(tmp_path / "run", [], job=Job(problem="any", seed=1))
    with pytest.raises(InputError, match="other files"):
        attempt(tmp_path, [])
    assert "seed: 0" in (tmp_path / "run" / "job.yaml").read_text()


def test_bad_input_removes_a_new_run_only_while_it_has_cost_nothing(tmp_path):
    for name, is_kept in (("check", False), ("training", True)):
        with pytest.raises(InputError, match="stop"):
            attempt(tmp_path / name, [], fail_in=name, error=InputError)
        assert (tmp_path / name).exists() == is_kept


def test_a_run_that_starts_as_a_refused_one_lets_go_keeps_its_files(tmp_path, monkeypatch):
    @contextmanager
    def followed_at_once(folder):
        try:
            with locked(folder):
                yield
        finally:
            monkeypatch.undo()
            attempt(folder, [])

    monkeypatch.setattr("calibray.runs.stages.locked", followed_at_once)
    with pytest.raises(InputError, match="stop"):
        attempt(tmp_path / "run", [], fail_in="check", error=InputError)
    attempt(tmp_path / "run", calls := [])
    assert calls == []


def test_users_text_stays_text_in_a_report():
    text = "<script>alert(1)</script>"
    page = Report(text, [text], [Section(text, [text, Table([text], [[text]])])]).html()
    assert "<script" not in page
    assert page.count("&lt;script&gt;") == 7
