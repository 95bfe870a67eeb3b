"""Detached commands on a cluster, through the Ray Jobs API."""

import logging
import shlex
import shutil
import sys
import time
import uuid
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit

import ray.exceptions
from ray.job_submission import JobDetails, JobSubmissionClient

from .connection import require_listener
from .errors import InputError, WorkFailed
from .job import SUBMISSION
from .machine import environment
from .package import FOLDERS, ROOT
from .scratch import scratch_folder

MOST_BYTES = 100_000_000  # Ray's dashboard takes 100 MiB, and rungway itself goes too
ARCHIVE = "submitted.zip"
LABEL = "rungway"
SETTLING_SECONDS = 1  # Ray may still write the status of a job that has just ended, which would list it again


@dataclass(frozen=True)
class Submission:
    id: str
    state: str  # Ray's: pending, running, succeeded, stopped or failed
    ended: bool
    exit_code: int | None
    message: str | None


class Cluster:
    """A Jobs API. Its token is read where Ray reads it: RAY_AUTH_TOKEN, RAY_AUTH_TOKEN_PATH or ~/.ray/auth_token."""

    def __init__(self, address: str) -> None:
        self._address = address if "://" in address else f"http://{address}"
        if not self._address.startswith(("http://", "https://")) or "@" in urlsplit(self._address).netloc:
            raise InputError("--address: give the Jobs API, as in http://HOST:8265, with any token in RAY_AUTH_TOKEN")
        for chatty in ("ray.dashboard.modules.dashboard_sdk", "ray._private.runtime_env.packaging"):
            logging.getLogger(chatty).setLevel(logging.ERROR)
        # Either variable would override the address that the user gave.
        overridden = environment({"RAY_ADDRESS": "", "RAY_API_SERVER_ADDRESS": ""})
        try:
            with overridden, self._asking(InputError):
                self._client = JobSubmissionClient(self._address)
        except InputError:
            require_listener(self._address)
            raise

    def start(self, label: str, arguments: Sequence[str], files: Mapping[str, Path | bytes]) -> str:
        """Run `rungway ARGUMENTS` in a folder that holds these files and this very rungway."""
        # A head that was started without activating its environment has no `python` that can import Ray.
        fallback = f'PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"'
        name = f"rungway-{uuid.uuid4().hex[:16]}"
        command = shlex.join(
            ["exec", "env", f"{SUBMISSION}={name}", "python", "-m", "rungway.scripts.launch", *arguments]
        )
        with scratch_folder() as folder:
            modules = _copy_rungway(folder)
            _archive(folder / "rungway" / ARCHIVE, files)
            with self._asking():
                return self._client.submit_job(
                    entrypoint=f"python -c 'import ray' 2>/dev/null || {fallback}; {command}",
                    # Not `working_dir`: nodes that share a disk each unpack that over the others' copy.
                    runtime_env={"py_modules": list(map(str, modules))},
                    submission_id=name,
                    metadata={LABEL: label},
                )

    def latest(self, label: str) -> Submission | None:
        """The last submission with this label, or the one with this id."""
        with self._asking():
            listed = self._client.list_jobs()
        ours = [
            job for job in listed if job.submission_id and label in (job.submission_id, (job.metadata or {}).get(LABEL))
        ]
        return _submission(max(ours, key=lambda job: job.start_time or 0)) if ours else None

    def follow(self, name: str) -> Iterator[tuple[Submission, str]]:
        """A submission and its whole log, every second until it ends."""
        while True:
            with self._asking():
                found = _submission(self._client.get_job_info(name))
                log = self._client.get_job_logs(name)
            yield found, log
            if found.ended:
                return
            time.sleep(1)

    def stop(self, name: str) -> None:
        with self._asking():
            self._client.stop_job(name)

    def discard(self, name: str) -> None:
        """End a job that only served this command, or take it off the cluster's list if it has ended."""
        if not next(self.follow(name))[0].ended:
            self.stop(name)
            return
        time.sleep(SETTLING_SECONDS)
        with self._asking():
            self._client.delete_job(name)

    @contextmanager
    def _asking(self, failure: type[Exception] = WorkFailed) -> Iterator[None]:
        try:
            yield
        except ray.exceptions.AuthenticationError:
            raise InputError(f"{self._address} refused the token; set RAY_AUTH_TOKEN to the cluster's") from None
        except (OSError, RuntimeError) as error:
            raise failure(f"the Ray Jobs API at {self._address} failed: {error}") from None


def _submission(job: JobDetails) -> Submission:
    return Submission(
        str(job.submission_id), job.status.lower(), job.status.is_terminal(), job.driver_exit_code, job.message
    )


def _copy_rungway(into: Path) -> list[Path]:
    """This very package, and the record of its version and needs."""
    installed = distribution("rungway")
    package = into / "rungway"
    about = into / f"rungway-{installed.version}.dist-info"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, package / folder, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "__init__.py").touch()  # so that no part of an installed rungway is mixed in
    headers = [("Metadata-Version", "2.1"), ("Name", "rungway"), ("Version", installed.version)]
    headers += [("Requires-Dist", requirement) for requirement in installed.requires or ()]
    about.mkdir()
    (about / "METADATA").write_text("".join(f"{name}: {value}\n" for name, value in headers))
    return [package, about]


def _archive(path: Path, files: Mapping[str, Path | bytes]) -> None:
    """One archive, since Ray would leave out of a folder whatever git ignores."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name, source in files.items():
            fits = isinstance(source, bytes) or source.stat().st_size < 20 * MOST_BYTES
            if isinstance(source, bytes):
                archive.writestr(name, source)
            elif fits:
                archive.write(source, name)
            if not fits or path.stat().st_size > MOST_BYTES:
                raise InputError(
                    f"with {Path(name).name}, the inputs pass Ray's limit of 100 MB compressed; "
                    "put the config and its files on a folder that the cluster shares, and give --in-place"
                )
