"""Runs on a cluster that outlive the process that submitted them. A run is named by its `out`."""

import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from ..cluster.errors import InputError, WorkFailed
from ..cluster.options import Options
from ..cluster.status import SUBMIT_SECONDS
from ..cluster.storage import Store
from ..cluster.submission import Cluster, Submission
from .kinds import configured

CONFIG = "config.yaml"


def submit(config: str | Path, out: str | Path, address: str, *, in_place: bool = False, **options: Any) -> Submission:
    """Start or resume a run as a Ray job, shipping the config, its files and rungway itself.

    Returns once the run has its workers, so that a refusal is raised here; or after 90 seconds. With `in_place`,
    the config is a path on the cluster and only rungway is shipped. The options are those of `run`.
    """
    out = _location(out)
    if Options(**options).in_process is not None:
        raise InputError("in_process is an option of `run`; a submitted job uses the cluster's Ray")
    config, files = _shipped(Path(config), in_place)
    cluster = Cluster(address)
    if (earlier := cluster.latest(out)) and not earlier.ended:
        raise InputError(f"{earlier.id} is still working in {out}; wait for it, or `rungway cancel` it first")
    name = cluster.start(out, ["run", str(config), f"--out={out}", "--address=auto", *_flags(options)], files)
    # This machine may not see the run's status, so a second job waits for it to show the workers.
    waiter = cluster.start("status", ["await-start", out, name], {})
    deadline = time.monotonic() + SUBMIT_SECONDS
    try:
        for (run, _), (waiting, _) in zip(cluster.follow(name), cluster.follow(waiter), strict=False):
            if run.ended or waiting.ended or time.monotonic() > deadline:
                break
    finally:
        cluster.discard(waiter)
    return _checked(*next(cluster.follow(name)))


def remote_logs(out: str | Path, address: str, follow: bool) -> Iterator[str]:
    cluster = Cluster(address)
    shown = 0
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
    return _answer(address, ["status", _location(out)], {})


def remote_doctor(
    config: str | Path | None, address: str, out: str | Path | None, in_place: bool, options: Mapping[str, Any]
) -> dict[str, Any]:
    flags = _flags({"address": "auto", "out": out and _location(out), **options})
    if config is None:
        return _answer(address, ["doctor", *flags], {})
    config, files = _shipped(Path(config), in_place)
    return _answer(address, ["doctor", config, *flags], files)


def _answer(address: str, arguments: Sequence[str], files: Mapping[str, Path | bytes]) -> dict[str, Any]:
    """The JSON of a command that the cluster runs. One that finds a fault prints it too, and exits 1."""
    cluster = Cluster(address)
    name = cluster.start(arguments[0], [*arguments, "--json"], files)
    try:
        found, log = next(x for x in cluster.follow(name) if x[0].ended)
    finally:
        cluster.discard(name)
    start = re.search(r"^\{$", log, re.MULTILINE)
    if not start:
        _checked(found, log)
        raise WorkFailed(f"on the cluster, `rungway {arguments[0]}` was stopped before it answered")
    return json.JSONDecoder().raw_decode(log, start.start())[0]


def _shipped(config: Path, in_place: bool) -> tuple[str, dict[str, Path | bytes]]:
    """The config's path on the cluster, and the files to put there."""
    if in_place and not config.is_absolute():
        raise InputError(f"{config}: with --in-place, give the config's absolute path on the cluster")
    if in_place:
        return str(config), {}
    bundle = configured(config).bundle(config)
    return CONFIG, bundle.files | {CONFIG: yaml.safe_dump(bundle.document, sort_keys=False).encode()}


def _flags(options: Mapping[str, Any]) -> list[str]:
    return [f"--{key.replace('_', '-')}={x}" for key, x in options.items() if x is not None and key != "progress"]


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
