"""The Ray Jobs API: sending a command to a cluster, and following it."""

import logging
import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlsplit

import ray
import requests
from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobStatus

from calibray.cluster import internals
from calibray.cluster.session import bad_token
from calibray.cluster.shipping import store_variables
from calibray.errors import CalibrayError, InputError

POLL_SECONDS = 1.0
# A tunnel or a network may drop for a while during a long job.
OUTAGE_SECONDS = 60.0
_FOLDER = "calibray_folder"


@dataclass(frozen=True)
class Submitted:
    """A job on a cluster.

    Attributes:
        state: pending, running, succeeded, failed or stopped.
        exit_status: as `calibray run` would have given it; None until the job ends.
        cause: what the cluster says of a job that failed with no status of its own.
    """

    id: str
    state: str
    folder: str
    started: datetime | None
    ended: datetime | None
    exit_status: int | None
    cause: str

    @staticmethod
    def of(details: JobDetails) -> "Submitted":
        started, ended = (
            datetime.fromtimestamp(each / 1000, UTC) if each else None
            for each in (details.start_time, details.end_time)
        )
        code = details.driver_exit_code
        failure = 1 if not code else code if code > 0 else 128 - code
        status = {JobStatus.SUCCEEDED: 0, JobStatus.STOPPED: 130, JobStatus.FAILED: failure}.get(
            details.status
        )
        cause = (details.message or "") if details.status == JobStatus.FAILED and code is None else ""
        folder = (details.metadata or {}).get(_FOLDER, "")
        state = details.status.value.lower()
        return Submitted(details.submission_id or "", state, folder, started, ended, status, cause)


class Cluster:
    """The Jobs API at a URL. The token is read as Ray reads it, and is sent nowhere else."""

    def __init__(self, address: str) -> None:
        self.address = address if "://" in address else f"http://{address}"
        if "@" in address or "?" in address:
            raise InputError("--address may hold no password or token: set RAY_AUTH_TOKEN")
        # Ray's logs are not for the terminal.
        logging.getLogger("ray").setLevel(logging.ERROR)
        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.ERROR)
        try:
            if urlsplit(self.address).scheme not in ("http", "https"):
                raise InputError(f"{address}: expected a URL such as http://127.0.0.1:8265")
            self._client, self._ray_version = internals.jobs_client(self.address, OUTAGE_SECONDS)
        except InputError:
            raise
        except AuthenticationError:
            raise bad_token(address) from None
        except (OSError, RuntimeError, ValueError, KeyError, TypeError):
            raise InputError(
                f"{address}: no Ray Jobs API answers there; it is on the head node, usually at port 8265"
            ) from None

    def submit(self, id: str, arguments: Sequence[str], runtime_env: dict[str, Any], folder: str) -> None:
        """Start `calibray ARGUMENTS` on the head node. A shell runs it there, so every word is quoted."""
        if self._ray_version.split(".")[:2] != ray.__version__.split(".")[:2]:
            raise InputError(
                f"{self.address}: runs Ray {self._ray_version}, and calibray needs {ray.__version__}; "
                "install calibray's dependencies on every node"
            )
        entrypoint = "exec " + shlex.join(["python", "-m", "calibray", *arguments])
        # Ray's 3 s are too few to save the log and free the run folder.
        environment = runtime_env | {"env_vars": {"RAY_JOB_STOP_WAIT_TIME_S": "30"} | store_variables()}
        with self._answering():
            self._client.submit_job(
                submission_id=id, entrypoint=entrypoint, runtime_env=environment, metadata={_FOLDER: folder}
            )

    def status(self, id: str) -> Submitted:
        with self._answering(id):
            return Submitted.of(self._client.get_job_info(quote(id, safe="")))

    def jobs(self) -> list[Submitted]:
        """The jobs that calibray submitted, oldest first."""
        with self._answering():
            listed = sorted(self._client.list_jobs(), key=lambda each: each.start_time or 0)
        return [job for job in map(Submitted.of, listed) if job.folder]

    def log(self, id: str) -> str:
        with self._answering(id):
            return self._client.get_job_logs(quote(id, safe=""))

    def stop(self, id: str) -> Submitted:
        """End the job as Ctrl-C would, and wait until it has ended."""
        with self._answering(id):
            self._client.stop_job(quote(id, safe=""))
        while (job := self.status(id)).exit_status is None:
            time.sleep(POLL_SECONDS)
        return job

    def follow(self, id: str, write: Callable[[str], object]) -> Submitted:
        """Pass on the log as it grows, until the job ends."""
        written, answered = 0, time.monotonic()
        while True:
            try:
                job, log = self.status(id), self.log(id)
            except InputError:
                raise
            except CalibrayError as error:
                if time.monotonic() - answered > OUTAGE_SECONDS:
                    raise CalibrayError(f"{error}; job {id} may still be running") from None
            else:
                write(log[written:])
                written, answered = max(written, len(log)), time.monotonic()
                if job.exit_status is not None:
                    return job
            time.sleep(POLL_SECONDS)

    @contextmanager
    def _answering(self, id: str = "") -> Iterator[None]:
        try:
            yield
        except AuthenticationError:
            raise bad_token(self.address) from None
        except requests.RequestException:
            raise CalibrayError(f"{self.address}: has stopped answering") from None
        except RuntimeError as error:
            if id and "status code 404" in str(error):
                raise InputError(f"{self.address}: has no job {id}") from None
            raise CalibrayError(f"{self.address}: {error}") from None
