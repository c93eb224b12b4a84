"""`calibray run` as a process of its own: what it listens on, what it sends, and what it leaves behind."""

import ipaddress
import json
import os
import signal
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil
import pytest

SETTINGS = [
    "simulation.events=600",
    "simulation.detector.cells=[10, 8, 8]",
    "models.features=null",
    "models.track.training.epochs=40",
]


@pytest.fixture
def proxy():
    """A web proxy that only takes notes, so that a request to a metadata address would end here."""
    requests = []

    class Notes(socketserver.StreamRequestHandler):
        def handle(self):
            requests.append(self.rfile.readline())

    with socketserver.TCPServer(("127.0.0.1", 0), Notes) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}", requests
        server.shutdown()


class Job:
    """A running job, with every process and listening address that it has been seen to have."""

    def __init__(self, folder, proxy):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        environment |= {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "127.0.0.1,localhost"}
        command = [sys.executable, "-m", "calibray", "run", "muon-quick", "--out", folder]
        command += [f"--set={setting}" for setting in SETTINGS]
        self.process = psutil.Popen(
            command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        self.family, self.addresses, self.modes = set(), set(), set()

    def watch(self, until=lambda: False, seconds=400):
        deadline = time.monotonic() + seconds
        while self.process.poll() is None and not until() and time.monotonic() < deadline:
            with suppress(psutil.Error):
                self.family |= set(self.process.children(recursive=True))
            for member in (self.process, *self.family):
                with suppress(psutil.Error):
                    self.addresses |= {
                        each.laddr.ip for each in member.net_connections("tcp") if each.status == "LISTEN"
                    }
                    if member.name() == "raylet" and (environment := member.environ()):
                        self.modes.add(
                            (environment.get("RAY_AUTH_MODE"), len(environment.get("RAY_AUTH_TOKEN", "")))
                        )
            time.sleep(0.2)

    def end(self, stop, once):
        """The job's output, if it gets this signal once the condition holds."""
        try:
            self.watch(once)
            if stop:
                self.process.send_signal(stop)
            self.watch(seconds=55)
            return self.process.communicate(timeout=5)[0]
        finally:
            if self.process.poll() is None:
                self.process.kill()

    def survivors(self):
        _, alive = psutil.wait_procs(self.family, timeout=20)
        return [member for member in alive if member.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.skipif(not psutil.LINUX, reason="reads other processes' sockets")
def test_a_job_stays_private_and_resumes_after_a_crash_and_ctrl_c(tmp_path, proxy, terminal):
    address, requests = proxy
    stages, jobs = tmp_path / "run" / "stages", []
    for stop, stage in ((signal.SIGKILL, "inputs"), (signal.SIGINT, "train-track"), (None, None)):
        jobs.append(job := Job(tmp_path / "run", address))
        output = job.end(stop, once=lambda stage=stage: stage and (stages / stage).exists())
        assert job.process.returncode == {signal.SIGKILL: -9, signal.SIGINT: 130, None: 0}[stop], output
        assert "Traceback" not in output
        assert len(job.family) > 5
        assert job.survivors() == []
    assert "simulate: already done" in output
    assert "train-sum: already done" in output
    assert "train-track: done" in output
    assert set(json.loads((tmp_path / "run" / "metrics.json").read_text())["models"]) == {"sum", "track"}
    assert "ray" in (tmp_path / "run" / "ray.log").read_text()
    listening = [ipaddress.ip_address(each.removeprefix("::ffff:")) for job in jobs for each in job.addresses]
    assert listening
    assert all(each.is_loopback for each in listening), listening
    assert job.modes == {("token", 64)}
    assert requests == []


@pytest.mark.skipif(not psutil.LINUX, reason="reads other processes' sockets")
def test_ctrl_c_while_ray_starts_leaves_no_process(tmp_path, proxy, terminal):
    job = Job(tmp_path / "run", proxy[0])
    output = job.end(signal.SIGINT, once=lambda: job.modes)
    assert (job.process.returncode, "Traceback" in output) == (130, False), output
    assert job.survivors() == []


def test_help_loads_no_heavy_library():
    heavy = "{'ray', 'torch', 'numpy', 'pyarrow', 'pydantic'}"
    script = f"import sys, calibray, calibray.cli.main; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
