"""A Ray cluster and an S3 server on this machine's loopback, for the tests and the chaos script to use and to break."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Self

import psutil

from ...cluster.connection import private_environment
from ...cluster.scratch import scratch_folder

MARK = "RUNGWAY_TESTBED"  # in the environment of every process that a testbed starts, orphaned or not
QUICK_TO_NOTICE = {
    "RAY_health_check_initial_delay_ms": "1000",
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_timeout_ms": "3000",
    "RAY_health_check_failure_threshold": "3",
    "RAY_gcs_rpc_server_reconnect_timeout_s": "10",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition: Callable[[], object], seconds: float = 120) -> bool:
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return bool(met)


def marked(mark: str) -> list[psutil.Process]:
    """The live processes whose mark starts with this one."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK, "").startswith(mark) and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def end(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


class S3Server:
    """moto's server, holding the bucket `runs`."""

    def __init__(self) -> None:
        self.port = free_port()
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(self.port)]
        self.process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "TESTBEDKEYID",
            "AWS_SECRET_ACCESS_KEY": "testbed-secret-key",
        }

    def __enter__(self) -> Self:
        def create_bucket() -> bool:
            with suppress(OSError):
                request = urllib.request.Request(f"http://127.0.0.1:{self.port}/runs", method="PUT")
                return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).status == 200
            return False

        wait_until(create_bucket)
        return self

    def __exit__(self, *_error: object) -> None:
        self.process.kill()
        self.process.wait()


class RayCluster:
    """A head that takes no work, and nodes with one core and one declared GPU each.

    A node's mark is also its own temporary folder.
    """

    def __init__(self, environment: Mapping[str, str], jobs_api: bool) -> None:
        self._stack = ExitStack()
        self._home = self._stack.enter_context(scratch_folder(for_sockets=True))
        self._jobs_api = jobs_api
        self.mark, self._numbers = f"{self._home}/", count(1)
        self._server = {**QUICK_TO_NOTICE, **private_environment(self._home), **environment}
        self.client = {name: value for name, value in self._server.items() if name != "HOME"}
        self.nodes: dict[str, psutil.Popen] = {}  # by mark; the head is first
        self.address = self.url = ""

    def __enter__(self) -> Self:
        self.start_head()
        return self

    def __exit__(self, *_error: object) -> None:
        self.kill_all()
        self._stack.close()

    def start_head(self) -> None:
        port, dashboard = free_port(), free_port()
        self.address, self.url = f"127.0.0.1:{port}", f"http://127.0.0.1:{dashboard}"
        api = {"include_dashboard": self._jobs_api, "dashboard_host": "127.0.0.1", "dashboard_port": dashboard}
        self._start({}, gcs_server_port=port, num_cpus=0, num_gpus=0, temp_dir=str(self._home), no_monitor=True, **api)

    def add_node(self, gpu_type: str = "A100", environment: Mapping[str, str] | None = None) -> str:
        resources = {f"accelerator_type:{gpu_type}": 1}
        return self._start(environment or {}, gcs_address=self.address, num_cpus=1, num_gpus=1, resources=resources)

    def kill_node(self, mark: str) -> None:
        node = self.nodes.pop(mark)
        with suppress(psutil.NoSuchProcess):
            end([node, *node.children(recursive=True)])
        node.wait()
        end(marked(mark))

    def kill_all(self) -> None:
        for mark in list(self.nodes):
            self.kill_node(mark)

    def actors(self, mark: str | None = None) -> list[psutil.Process]:
        found = []
        for node in self.nodes.values() if mark is None else [self.nodes[mark]]:
            with suppress(psutil.Error):
                found += [child for child in node.children(recursive=True) if child.name().startswith("ray::Actor")]
        return [actor for actor in found if actor.is_running()]

    def _start(self, environment: Mapping[str, str], **settings: object) -> str:
        mark = f"{self.mark}node{next(self._numbers)}/"
        log = Path(f"{mark[:-1]}.log")
        Path(mark).mkdir()
        variables = {**os.environ, **self._server, "TMPDIR": mark, **environment, MARK: mark}
        settings |= {
            "object_store_memory": 10**8,
            "include_log_monitor": False,
            "dashboard_agent_listen_port": free_port(),
        }
        command = [sys.executable, "-m", "rungway.cluster.loopback_node", json.dumps(settings)]
        with log.open("w") as output:
            node = self.nodes[mark] = psutil.Popen(command, env=variables, stdout=output, stderr=output)
        wait_until(lambda: "Node is up" in log.read_text() or node.poll() is not None)
        if "Node is up" not in log.read_text():
            self.kill_all()
            raise RuntimeError(f"a Ray node did not start:\n{log.read_text()}")
        return mark
