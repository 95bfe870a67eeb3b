"""Reaching Ray: the user's cluster, or a private one that listens on loopback and contacts nothing."""

import logging
import os
import secrets
import signal
import site
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import ray
import ray.exceptions
from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader  # pyright: ignore[reportAttributeAccessIssue]

from .errors import InputError

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",  # a head sends one report even when they are off
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, each worker would rebuild the environment
}
_REAL_HOME = "RUNGWAY_REAL_HOME"


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Ray, for the length of the block. A connection that the caller has already made is used and left open."""
    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        on_sigterm = signal.getsignal(signal.SIGTERM)
        stack.enter_context(_constants(RAY_ENABLE_UV_RUN_RUNTIME_ENV=False))
        stack.enter_context(_private() if address is None else _joined(address))
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)  # ray.init has put its own in place
        yield


def restore_home() -> None:
    """Give a worker of a private Ray the user's home back, with its model cache and tokens."""
    if _REAL_HOME in os.environ:
        os.environ["HOME"] = os.environ[_REAL_HOME]


def private_environment(home: Path) -> Mapping[str, str]:
    """The variables that keep a Ray head on loopback and silent, given an empty folder to be its home."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # without it, the head asks cloud metadata servers
    return {
        **_QUIET,
        "HOME": str(home),
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        _REAL_HOME: str(Path.home()),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }


@contextmanager
def _private() -> Iterator[None]:
    tokens = AuthenticationTokenLoader.instance()  # it remembers one token for the life of the process
    # Ray's sockets live in this folder, and a socket's whole path may have only about 100 characters.
    parent = None if len(tempfile.gettempdir()) <= 20 else "/tmp"
    with (
        tempfile.TemporaryDirectory(prefix="rungway", dir=parent, ignore_cleanup_errors=True) as home,
        _constants(ENABLE_RAY_CLUSTER=False),
    ):
        try:
            with mock.patch.dict(os.environ, private_environment(Path(home))):
                tokens.reset_cache()
                ray.init(
                    "local",
                    include_dashboard=False,
                    log_to_driver=False,
                    logging_level=logging.ERROR,
                    object_store_memory=200 * 2**20,  # output goes straight to storage, not through Ray
                    _temp_dir=home,
                )
            yield
        finally:
            ray.shutdown()
            tokens.reset_cache()


@contextmanager
def _joined(address: str) -> Iterator[None]:
    try:
        with mock.patch.dict(os.environ, _QUIET):
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"--address {address}: cannot join a Ray cluster there: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _constants(**values: bool) -> Iterator[None]:
    """Ray reads these from the environment when it is first imported, which may have been long ago."""
    with mock.patch.multiple(ray_constants, **values):  # pyright: ignore[reportArgumentType, reportCallIssue]
        yield
