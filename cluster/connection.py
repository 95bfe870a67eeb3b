"""Reaching Ray: the user's cluster, or a private one that listens on loopback and contacts nothing."""

import logging
import os
import secrets
import signal
import site
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import ray
import ray.exceptions
from ray._private import ray_constants, services
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader  # pyright: ignore[reportAttributeAccessIssue]

from .errors import InputError
from .machine import environment
from .scratch import scratch_folder, sweep

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",  # a head sends one report even when they are off
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, each worker would rebuild the environment
}
_REAL_HOME = "RUNGWAY_REAL_HOME"


@dataclass
class _Connection:
    """A process can have one connection to Ray, so its threads share it, and the last to leave closes it."""

    address: str | None = None
    users: int = 0
    stack: ExitStack = field(default_factory=ExitStack)
    changing: threading.Lock = field(default_factory=threading.Lock)


_connection = _Connection()


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Ray, for the length of the block. A connection that the caller has already made is used and left open."""
    with _connection.changing:
        if _connection.users and _connection.address != address:
            current = f"the cluster at {_connection.address}" if _connection.address else "a private Ray"
            raise InputError(
                f"another run in this process is using {current}, and a process can use only one Ray; "
                "give both runs the same address, or start this one when that has ended"
            )
        if not _connection.users:
            _connection.address = address
            if not ray.is_initialized():
                _connection.stack = _connect(address)
        _connection.users += 1
    try:
        yield
    finally:
        with _connection.changing:
            _connection.users -= 1
            if not _connection.users:
                _connection.stack.close()


def interruptibly[R](call: Callable[[], R], seconds: float | None = None) -> R:
    """For a call to the head. While that is gone, Ray blocks for a minute, and no signal is handled on its thread.

    Give it one call of Ray's only: a second, made after the connection has closed, would start a new Ray.
    """
    future: Future[R] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future.result(seconds)


def require_listener(address: str) -> None:
    """After a failure to connect, since Ray blames the token even where nothing listens."""
    try:
        with suppress(ValueError):  # it is no host and port
            parts = urlsplit(address if "://" in address else f"//{address}")
            if parts.port:
                socket.create_connection((parts.hostname, parts.port), timeout=5).close()
    except OSError as error:
        raise InputError(f"nothing answers at {address} ({error}); check it, and any port-forward") from None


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


def _connect(address: str | None) -> ExitStack:
    with ExitStack() as stack:
        # Its handler would print a stack on SIGTERM, which is an orderly stop here.
        stack.enter_context(_constants(RAY_ENABLE_UV_RUN_RUNTIME_ENV=False, RAY_DISABLE_FAILURE_SIGNAL_HANDLER=True))
        stack.enter_context(_private() if address is None else _joined(address))
        return stack.pop_all()


@contextmanager
def _private() -> Iterator[None]:
    tokens = AuthenticationTokenLoader.instance()  # it remembers one token for the life of the process
    with ExitStack() as stack:
        stack.callback(sweep)  # actors are killed, so they leave their own temporary folders
        home = stack.enter_context(scratch_folder(for_sockets=True))
        stack.enter_context(_constants(ENABLE_RAY_CLUSTER=False))
        stack.callback(tokens.reset_cache)
        tokens.reset_cache()
        # Linux kills Ray's processes when the thread that started them ends, so they get a thread of their own.
        parent = stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(lambda: parent.submit(_stop_private).result())
        parent.submit(_start_private, home).result()
        yield


def _start_private(home: Path) -> None:
    """Only Ray's own processes get the new HOME: this one's other threads may be looking for the model cache."""
    variables = private_environment(home)
    start_process = services.start_ray_process

    def start_at_home(*arguments: Any, env_updates: Mapping[str, str] | None = None, **options: Any) -> Any:
        return start_process(*arguments, env_updates={**(env_updates or {}), **variables}, **options)

    own = {name: value for name, value in variables.items() if name.startswith("RAY_")}
    with environment(own), mock.patch.object(services, "start_ray_process", start_at_home), _without_monitoring():
        ray.init(
            "local",
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
            object_store_memory=200 * 2**20,  # output goes straight to storage, not through Ray
            _temp_dir=str(home),
        )


def _without_monitoring() -> AbstractContextManager[object]:
    """`ray.init` has no option to leave out the processes that one machine has no use for, which cost CPU seconds."""
    unused = dict.fromkeys(("start_monitor", "start_log_monitor", "start_api_server"), mock.DEFAULT)
    return mock.patch.multiple(Node, **unused)


def _stop_private() -> None:
    """Ray would wait a second for each of its processes, though they hold nothing that is kept."""
    kill_all = Node.kill_all_processes
    with mock.patch.object(Node, "kill_all_processes", lambda node, **_: kill_all(node, check_alive=False)):
        ray.shutdown()


@contextmanager
def _joined(address: str) -> Iterator[None]:
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        with environment(_QUIET):
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        require_listener(address)
        raise InputError(f"--address {address}: cannot join a Ray cluster there: {error}") from None
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)  # ray.init has put its own in place
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _constants(**values: bool) -> Iterator[None]:
    """Ray reads these from the environment when it is first imported, which may have been long ago."""
    with mock.patch.multiple(ray_constants, **values):  # pyright: ignore[reportArgumentType, reportCallIssue]
        yield
