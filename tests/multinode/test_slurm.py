"""The Slurm script under a real Slurm, on two more machines."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SCRIPT = HERE.parents[1] / "cluster_configs" / "slurm.sbatch"

pytestmark = pytest.mark.skipif(
    not shutil.which("slurmd") or Path("/proc/self/setgroups").read_text().strip() == "deny",
    reason="needs Slurm's daemons, which need the real root",
)


@pytest.fixture
def sbatch(lab, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", str(HERE / "slurm.conf"))
    lab.machines("--boot", 5, "sh", "-c", "mkdir /tmp/state; slurmctld -D & slurmd -D")
    lab.machines("--boot", 6, "slurmd", "-D")
    shared = Path(shutil.copytree(lab.project, tempfile.mkdtemp(dir="/run"), dirs_exist_ok=True))
    idle = ["sinfo", "--noheader", "--responding", "--states=idle", "--format=%D"]
    lab.until(lambda: subprocess.run(idle, capture_output=True).stdout.strip() == b"2", every=1)

    def run(nodes, *arguments, options=()):
        size = f"--nodes={nodes}", "--cpus-per-task=1", "--gres=none"
        environment = {name: value for name, value in os.environ.items() if name != "RAY_AUTH_TOKEN"}
        command = ["sbatch", "--wait", "--output=log", *size, *options, SCRIPT, *arguments]
        status = subprocess.run(command, cwd=shared, env=environment, timeout=900).returncode
        for machine in (5, 6):
            lab.until(lambda machine=machine: not lab.processes(machine, "raylet"), every=1)
            lab.machines("--on", machine, "sh", "-c", "! ls -d /tmp/calibray-* 2>/dev/null")
        return status, (shared / "log").read_text(), shared

    yield run
    lab.machines("--cut", 5)
    lab.machines("--cut", 6)


def test_a_job_runs_on_its_allocation_and_passes_on_its_status(sbatch):
    status, log, shared = sbatch(1, "trees.yaml", "--out", "the run")
    assert status == 0, log
    assert json.loads((shared / "the run/metrics.json").read_text())["models"]["trees"]["rmse"] < 0.7
    network = "trees.yaml", "--set=models=[neural]", "--set=training.epochs=1"
    status, log, _ = sbatch(2, *network, "--set=training.workers=3")
    assert status == 2, log
    assert "the cluster has 2 CPUs" in log
    status, log, _ = sbatch(2, *network, "--set=training.workers=2")
    assert status == 0, log


def test_a_job_that_meets_its_time_limit_is_requeued_and_goes_on(sbatch):
    """Its fit outlasts the first allocation."""
    status, log, shared = sbatch(
        1, "waiting.yaml", "--out", "run", options=["--time=3", "--signal=B:USR1@40"]
    )
    assert status == 0, log
    _, after = log.split("is requeued", 1)
    assert "already done" in after
    assert json.loads((shared / "run/metrics.json").read_text())["models"]["line"]["rmse"] < 0.7
