"""A laptop's view of the machines that `cluster.sh` starts. Without them, nothing here is collected."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import requests

from calibray.storage.locations import Location

HERE = Path(__file__).parent
collect_ignore = (
    ["own", "orders.py"] if "TEST_CLUSTER" in os.environ else [path.name for path in HERE.iterdir()]
)
PATIENCE_SECONDS = 900


class Lab:
    """The cluster, and a project folder on the laptop from which commands are given."""

    url, head = "http://10.77.0.1:8265", "10.77.0.1:6379"

    def __init__(self, project):
        self.project, self.bucket = project, Location.of(f"s3://lab/{time.time_ns()}")

    def calibray(self, *arguments, on=None, status=0, **environment):
        """Run a command on the laptop or on a machine, and require its exit status."""
        command = [sys.executable, "-m", "calibray", *map(str, arguments)]
        start = time.monotonic()
        done = subprocess.run(
            command if on is None else [HERE / "cluster.sh", "--on", str(on), *command],
            cwd=self.project,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        done.seconds, done.output = time.monotonic() - start, done.stdout + done.stderr
        assert done.returncode == status, done.output
        assert "Traceback" not in done.output, done.output
        return done

    def submit(self, job, out, *options):
        return self.calibray("submit", job, "--address", self.url, "--out", out, *options).stdout.split()[0]

    def finish(self, id, status=0):
        """The log of a job, once it has ended with this status."""
        return self.calibray("logs", id, "--address", self.url, "--wait", status=status).stdout

    def machines(self, *arguments):
        subprocess.run([HERE / "cluster.sh", *map(str, arguments)], check=True)

    def ask(self, path, **query):
        headers = {"Authorization": f"Bearer {os.environ['RAY_AUTH_TOKEN']}"}
        return requests.get(f"{self.url}/api/{path}", query, headers=headers, timeout=60).json()

    def log(self, id):
        return self.ask(f"jobs/{id}/logs")["logs"]

    def actors(self, id):
        """What Ray knows of each actor that a submitted job has had."""
        job = self.ask(f"jobs/{id}")["job_id"]
        query = {"filter_keys": "job_id", "filter_predicates": "=", "filter_values": job}
        return self.ask("v0/actors", detail=1, limit=10_000, **query)["data"]["result"]["result"]

    def nodes_used(self, id, kind):
        return {actor["node_id"] for actor in self.actors(id) if kind in actor["class_name"]} - {None}

    def processes(self, machine, title):
        """The processes on a machine with this in their command line. Ray puts a worker's task there."""
        pid = int(Path(os.environ["TEST_CLUSTER"], f"machine{machine}.pid").read_text())
        return [each for each in psutil.Process(pid).children(recursive=True) if title in self.title(each)]

    @staticmethod
    def title(process):
        with suppress(psutil.Error):
            return " ".join(process.cmdline())
        return ""

    def freeze_at_work(self, title, *machines):
        """A process that is now frozen in the middle of this task, if there was one."""
        for process in (each for machine in machines for each in self.processes(machine, title)):
            process.suspend()
            self.until(lambda process=process: process.status() == psutil.STATUS_STOPPED, every=0.001)
            if title in self.title(process):
                return process
            process.resume()
        return None

    def until(self, condition, id=None, every=0.05):
        """The condition's value, once it has one. The job, if one is named, must not end first."""
        start = asked = time.monotonic()
        while not (found := condition()):
            assert time.monotonic() - start < PATIENCE_SECONDS, id and self.log(id)
            if id and time.monotonic() - asked > 5:
                assert self.ask(f"jobs/{id}")["status"] in ("PENDING", "RUNNING"), self.log(id)
                asked = time.monotonic()
            time.sleep(every)
        return found

    def kill_driver(self, id):
        """SIGKILL, after which the job must leave the cluster with no worker and nothing held."""
        [driver] = self.processes(1, "-m calibray run")
        driver.kill()
        self.finish(id, status=137)

        def is_left():
            # The detached actors are Ray's own, which serve every job, whichever first asked for them.
            alive = [each for each in self.actors(id) if each["state"] != "DEAD" and not each["is_detached"]]
            groups = self.ask("v0/placement_groups")["data"]["result"]["result"]
            titles = (
                "ray::_Worker",
                "ray::RayTrainWorker",
                "ray::TrainController",
                "ray::Map",
                "ray::ResourceTrainable",
            )
            workers = [each for node in (1, 2, 3) for title in titles for each in self.processes(node, title)]
            return alive or workers or any(group["state"] != "REMOVED" for group in groups)

        deadline = time.monotonic() + 60
        while left := is_left():
            assert time.monotonic() < deadline, left
            time.sleep(1)

    def alone(self, job, seed):
        """The folder of this job, run on the laptop's private Ray. Each is run once."""
        folder = Path(os.environ["TEST_CLUSTER"], "alone", f"{job}-{seed}")
        if not (folder / "report.html").is_file():
            self.calibray("run", job, "--out", folder, f"--set=seed={seed}")
        return Location.of(folder)


@pytest.fixture
def lab(tmp_path):
    lab = Lab(shutil.copytree(HERE / "own", tmp_path / "project"))
    yield lab
    for job in lab.ask("jobs/"):
        if str(lab.bucket) in job["entrypoint"] and job["status"] in ("PENDING", "RUNNING"):
            lab.calibray("stop", job["submission_id"], "--address", lab.url)
