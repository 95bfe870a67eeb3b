"""Runs on a cluster that outlive the process that submitted them. A run is named by its `out`."""

import json
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from ..cluster.errors import InputError, WorkFailed
from ..cluster.job import STARTED
from ..cluster.options import Options
from ..cluster.storage import Store
from ..cluster.submission import Cluster, Submission
from .kinds import configured

START_SECONDS = 90


def submit(config: str | Path, out: str | Path, address: str, *, in_place: bool = False, **options: Any) -> Submission:
    """Start or resume a run as a Ray job, shipping the config, its files and rungway itself.

    Returns once the run has its workers, so that a refusal is raised here; or after 90 seconds. With `in_place`,
    the config is a path on the cluster and only rungway is shipped. The options are those of `run`.
    """
    out, chosen = _location(out), asdict(Options(**options))
    flags = [
        f"--{key.replace('_', '-')}={chosen[key]}" for key in options if chosen[key] is not None and key != "progress"
    ]
    files: dict[str, Path | bytes] = {}
    if not in_place:
        document, files = configured(Path(config)).portable(Path(config))
        files[config := "config.yaml"] = yaml.safe_dump(document, sort_keys=False).encode()
    elif not Path(config).is_absolute():
        raise InputError(f"{config}: with --in-place, give the config's absolute path on the cluster")
    cluster = Cluster(address)
    if (earlier := cluster.latest(out)) and not earlier.ended:
        raise InputError(f"{earlier.id} is still working in {out}; wait for it, or `rungway cancel` it first")
    name = cluster.start(out, ["run", str(config), f"--out={out}", "--address=auto", *flags], files)
    deadline = time.monotonic() + START_SECONDS
    return _checked(
        *next(x for x in cluster.follow(name) if x[0].ended or STARTED in x[1] or time.monotonic() > deadline)
    )


def logs(out: str | Path, address: str, *, follow: bool = False) -> Iterator[str]:
    """The log of the latest submission to `out`, in pieces. `out` may also be a submission's id."""
    cluster, shown = Cluster(address), 0
    for _, log in cluster.follow(_latest(cluster, out).id):
        yield log[shown:]
        shown = len(log)
        if not follow:
            return


def cancel(out: str | Path, address: str) -> Submission:
    """Stop the latest submission to `out`, and wait until it has. Finished shards are kept."""
    cluster = Cluster(address)
    cluster.stop(name := _latest(cluster, out).id)
    return next(found for found, _ in cluster.follow(name) if found.ended)


def remote_status(out: str | Path, address: str) -> dict[str, Any]:
    cluster = Cluster(address)
    name = cluster.start("status", ["status", _location(out), "--json"], {})
    found, log = next(x for x in cluster.follow(name) if x[0].ended)
    cluster.forget(name)
    _checked(found, log)
    return json.JSONDecoder().raw_decode(log, log.index("{\n"))[0]


def _location(out: str | Path) -> str:
    if Store(out).folder and not Path(out).is_absolute():
        raise InputError(f"{out}: on a cluster a relative path lands in a temporary folder; give a full path or s3://")
    return str(Store(out))


def _latest(cluster: Cluster, out: str | Path) -> Submission:
    found = cluster.latest(str(out)) or cluster.latest(str(Store(out)))
    if found is None:
        raise InputError(f"this cluster knows of no submission to {out}; `rungway submit` starts or resumes one")
    return found


def _checked(found: Submission, log: str) -> Submission:
    if found.state == "failed":
        cause = log.partition("\nError: ")[2].strip() or found.message
        raise (InputError if found.exit_code == 2 else WorkFailed)(f"on the cluster: {cause}")
    return found
