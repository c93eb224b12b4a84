"""Submission against a stand-in for the Jobs API, and what a job checks before it starts.

tests/multinode does the same on real clusters.
"""

import io
import json
import os
import shlex
import socket
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise
from pathlib import Path

import pytest
from ray.autoscaler._private.util import prepare_config, validate_config
from ruamel.yaml import YAML

from calibray.cluster import submission
from calibray.cluster.shipping import own_sources
from calibray.errors import InputError
from calibray.runs.jobs import JobFile
from calibray.storage.locations import Location
from calibray.studies.loading import job_of

CONFIGS = Path(__file__).parents[2] / "cluster_configs"
VERSION = "2.61.0"


@pytest.fixture
def api(monkeypatch):
    """Keeps what it is sent, and answers that the job ran for a while and then failed with status 2."""
    kept, logs = {}, iter(["one\n", "one\ntwo\n"])
    states = iter([{"status": "RUNNING"}, {"status": "FAILED", "driver_exit_code": 2}])

    class Api(BaseHTTPRequestHandler):
        def answer(self, content, status=200):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        def do_GET(self):
            if self.path == "/api/version":
                self.answer(
                    {"ray_version": VERSION},
                    200 if self.headers["Authorization"] == "right" or not token["Authorization"] else 403,
                )
            elif self.path.startswith(("/api/packages", "/api/jobs/other")):
                self.answer({}, 404)
            elif self.path.endswith("/logs"):
                self.answer({"logs": next(logs)})
            else:
                self.answer({"type": "SUBMISSION", "entrypoint": "", "submission_id": "id"} | next(states))

        def do_PUT(self):
            archive = zipfile.ZipFile(io.BytesIO(self.rfile.read(int(self.headers["Content-Length"]))))
            kept.update({name: archive.read(name) for name in archive.namelist()})
            self.answer({})

        def do_POST(self):
            kept["request"] = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.answer({"job_id": "id", "submission_id": "id"})

        def log_message(self, *_):
            pass

    # Ray reads its token once in a process, and the shared Ray of these tests has one of its own.
    token = {"Authorization": "right"}
    monkeypatch.setattr(
        "ray.dashboard.modules.dashboard_sdk.get_auth_headers_if_auth_enabled", lambda _: token
    )
    monkeypatch.setattr(submission, "POLL_SECONDS", 0)
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", kept, token
        server.shutdown()


def test_a_job_is_sent_as_text_with_its_code_and_followed_to_its_status(cli, api, tmp_path):
    url, kept, _ = api
    out = tmp_path / "it's; $(touch ran) --set"
    done = cli(
        "submit", "muon-quick", "--address", url, "--out", out, "--set=data.path=/on/the/cluster", "--wait"
    )
    assert done.status == 2
    assert done.stdout == kept["request"]["submission_id"] + "\none\ntwo\n"
    assert shlex.split(kept["request"]["entrypoint"])[4:] == [
        "run",
        "muon-quick.yaml",
        f"--out={out}",
        "--address=auto",
    ]
    assert b"/on/the/cluster" in kept["muon-quick.yaml"]
    assert "calibray/muon/fast/showers.parquet" in kept
    assert not any(name.endswith(".pyc") for name in kept)


def test_a_users_problem_is_sent_with_its_settings(cli, api, monkeypatch):
    url, kept, _ = api
    monkeypatch.chdir(Path(__file__).parents[1] / "jobs/outside")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "decays", raising=False)
    assert cli("submit", "decays/job.yaml", "--address", url, "--set=models.net.width=5").status == 0
    assert kept["decays/__init__.py"] == Path("decays/__init__.py").read_bytes()
    assert job_of(JobFile("", "", YAML(typ="safe").load(kept["job.yaml"]))).models["net"].width == 5


def test_a_bad_job_token_or_address_sends_nothing(cli, api, tmp_path):
    url, kept, token = api
    assert "did you mean seed" in cli("submit", "muon-quick", "--address", url, "--set=sed=1").stderr
    token["Authorization"] = "wrong"
    assert "token is missing or wrong" in cli("submit", "muon-quick", "--address", url).stderr
    assert kept == {}
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        refusal = cli("status", "--address", "{}:{}".format(*reserved.getsockname()))
    assert refusal.status == 2
    assert "no Ray Jobs API answers" in refusal.stderr


def test_a_cluster_of_another_ray_gets_no_job_but_still_answers_questions(cli, api, monkeypatch):
    url, kept, _ = api
    monkeypatch.setitem(globals(), "VERSION", "2.58.0")
    refusal = cli("submit", "muon-quick", "--address", url, "--set=data.path=/on/the/cluster")
    assert (refusal.status, kept) == (2, {})
    assert "runs Ray 2.58.0, and calibray needs 2.61" in refusal.stderr
    assert "running" in cli("status", "id", "--address", url).stdout
    assert "has no job other" in cli("status", "other", "--address", url).stderr


def test_the_advice_for_a_cluster_without_authentication_works(api, tmp_path):
    """In processes of their own, since Ray reads these variables once."""
    url, _, token = api
    token["Authorization"] = None
    others = {name: value for name, value in os.environ.items() if not name.startswith("RAY_AUTH")}

    def status(**variables):
        command = [sys.executable, "-m", "calibray", "status", "id", "--address", url]
        return subprocess.run(
            command, env=others | {"HOME": str(tmp_path)} | variables, capture_output=True, text=True
        )

    assert "set RAY_AUTH_MODE=disabled" in status().stderr
    assert "running" in status(RAY_AUTH_MODE="disabled").stdout


@pytest.mark.parametrize(
    ("endpoint", "travels"), [("https://s3.test", True), ("http://localhost:9000", False)]
)
def test_the_stores_address_travels_unless_it_is_a_tunnels_and_its_key_never(
    api, monkeypatch, endpoint, travels
):
    url, kept, _ = api
    store = {"AWS_ENDPOINT_URL": endpoint, "AWS_REGION": "here"}
    for name, value in (store | {"AWS_SECRET_ACCESS_KEY": "hunter2"}).items():
        monkeypatch.setenv(name, value)
    submission.Cluster(url).submit("id", [], {}, "run")
    sent = kept["request"]["runtime_env"]["env_vars"]
    assert (store.items() <= sent.items()) == travels
    assert "hunter2" not in sent.values()


def test_a_users_modules_travel_and_their_other_files_do_not(tmp_path, monkeypatch):
    files = {
        "sent_lab/problem.py": "import numpy, calibray\ndef simulate():\n    from sent_noise import smear",
        "sent_lab/detector/cells.py": "import missing_module",
        "sent_noise.py": "import sent_lab",
    }
    others = ["unused.py", "sent_lab/events.parquet", "sent_lab/.venv/site.py", "runs/old/job.yaml"]
    for name, text in (files | dict.fromkeys(others, "")).items():
        (Location.of(tmp_path) / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    assert own_sources("sent_lab.problem") == {Path(name): tmp_path / name for name in files}


def test_a_writer_with_another_disk_is_refused(tmp_path):
    with Location.of(tmp_path / "run").witnessed() as folder:
        (folder / "stage" / "one").write_text("")
        (tmp_path / "run").rename(tmp_path / "elsewhere")
        with pytest.raises(InputError, match=r"run: node .* does not see this folder"):
            (folder / "stage" / "two").write_text("")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("place", ["mock://key:hunter/2@bucket/run", "mock://bucket/run?secret_key=hunter"])
def test_no_address_may_hold_a_secret(place):
    with pytest.raises(InputError, match="in the environment") as refusal:
        Location.of(place)
    assert "hunter" not in str(refusal.value)


def test_the_cluster_files_fit_rays_schema_and_name_real_jobs():
    validate_config(prepare_config(YAML(typ="safe").load(CONFIGS / "aws.yaml")))
    words = shlex.split(YAML(typ="safe").load(CONFIGS / "kuberay.yaml")["spec"]["entrypoint"])
    settings = [value for option, value in pairwise(words) if option == "--set"]
    assert job_of(JobFile.read(words[2], settings)).models.cnn.training.device == "gpu"
