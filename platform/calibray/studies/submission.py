"""Sending a job to a cluster."""

import re
import secrets
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from calibray.cluster.shipping import packed
from calibray.cluster.submission import Cluster
from calibray.errors import InputError
from calibray.runs.jobs import JobFile
from calibray.storage.locations import Location, Place
from calibray.studies.loading import job_of
from calibray.studies.running import run_folder


@dataclass(frozen=True)
class Sent:
    """A job that a cluster has accepted, and the paths that it expects to find on the cluster's disks."""

    cluster: Cluster
    id: str
    folder: Location
    paths: list[Location]


def submit_job(
    job: str, address: str, overrides: Sequence[str] = (), out: Place | None = None, redo: bool = False
) -> Sent:
    """Check a job, then start it on the cluster whose Jobs API is at `address`, as `calibray submit` does.

    The resolved job and the code are sent. Data is not: paths mean the same on the cluster as here.
    """
    file = JobFile.read(str(job), overrides)
    # Scripts read the ID from standard output, where a user's code may print too.
    with redirect_stdout(sys.stderr):
        settings, folder, cluster = job_of(file), run_folder(file, out), Cluster(address)
        inputs = [Location.of(path) for path in (*settings.data_paths, settings.reused_run) if path]
        # The checks of `calibray run`, unless they need what only the cluster may have.
        if not settings.needs_installed_simulator and all(map(_is_in_reach, inputs)):
            settings.start()
    name = re.sub(r"[^\w-]+", "-", file.name, flags=re.ASCII).strip("-")[:40] or "job"
    id = f"{name}-{secrets.token_hex(4)}"
    with TemporaryDirectory() as scratch:
        code = packed(Path(scratch), settings.own_module)
        (Path(scratch) / "own" / f"{name}.yaml").write_text(settings.to_yaml(settings.left_open))
        arguments = ["run", f"{name}.yaml", f"--out={folder}", "--address=auto", *["--redo"] * redo]
        cluster.submit(id, arguments, code | {"working_dir": f"{scratch}/own"}, str(folder))
    return Sent(cluster, id, folder, [place for place in (*inputs, folder) if place.is_local])


def _is_in_reach(place: Location) -> bool:
    try:
        return place.exists()
    except (OSError, InputError):
        return False
