"""Runs checks on chosen nodes, each group in a fresh actor, and turns whatever happens into a verdict."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
import ray
import ray.exceptions
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from .connection import interruptibly, restore_home
from .logs import last_output
from .machine import gpu_environment

START_SECONDS = 90
CHECK_SECONDS = 420


@dataclass(frozen=True)
class NodeCheck:
    """`run` returns what it found, or raises with the fix. `fix` is for an error that it does not know of."""

    name: str
    run: Callable[[], str]
    fix: str
    shows_output: bool = False  # with such an error, since its cause is a child process's to print


@dataclass(frozen=True)
class Visit:
    node: str  # Ray's id
    probes: Sequence[NodeCheck]
    gpus: int = 0


@dataclass(frozen=True)
class CheckResult:
    node: str
    name: str
    passed: bool
    detail: str


class _Visitor:
    def __init__(self, gpus: int, known: tuple[type[Exception], ...]) -> None:
        restore_home()
        os.environ.update(gpu_environment(gpus))
        self._known = known

    def started(self) -> bool:
        return True

    def run(self, pickled: bytes, fix: str, shows_output: bool) -> tuple[bool, str]:
        try:
            return True, cloudpickle.loads(pickled)()
        except self._known as error:
            return False, str(error)
        except Exception as error:
            cause = " ".join(str(error).split())[:600]
            return False, f"{type(error).__name__}: {cause}; {fix}{last_output() if shows_output else ''}"


def node_names() -> dict[str, str]:
    """Each live node's host name, with the start of its id where hosts share one."""
    hosts = {node["NodeID"]: node["NodeManagerHostname"] for node in interruptibly(ray.nodes) if node["Alive"]}
    names = list(hosts.values())
    return {node: host if names.count(host) == 1 else f"{host}/{node[:6]}" for node, host in hosts.items()}


def make_visits(visits: Sequence[Visit], known: tuple[type[Exception], ...]) -> list[CheckResult]:
    """All at once, so that visits that ask for a GPU each get another. `known` errors name their own fix."""
    names = node_names()
    visitor = ray.remote(_Visitor)
    actors: list[Any] = [
        visitor.options(
            num_cpus=0, num_gpus=visit.gpus, scheduling_strategy=NodeAffinitySchedulingStrategy(visit.node, False)
        ).remote(visit.gpus, known)
        for visit in visits
    ]
    try:
        began = time.monotonic()
        starts = [actor.started.remote() for actor in actors]
        calls = [
            [actor.run.remote(cloudpickle.dumps(probe.run), probe.fix, probe.shows_output) for probe in visit.probes]
            for actor, visit in zip(actors, visits, strict=True)
        ]
        _, unstarted = ray.wait(starts, num_returns=len(starts), timeout=START_SECONDS)
        checks = []
        for visit, start, answers in zip(visits, starts, calls, strict=True):
            for probe, answer in zip(visit.probes, answers, strict=True):
                verdict = _unstarted(visit) if start in unstarted else _verdict(probe, answer, began + CHECK_SECONDS)
                checks.append(CheckResult(names.get(visit.node, visit.node), probe.name, *verdict))
        return checks
    finally:
        for actor in actors:
            ray.kill(actor)


def _unstarted(visit: Visit) -> tuple[bool, str]:
    fix = "another job holds this GPU; end it, or check again later" if visit.gpus else "see Ray's logs on this node"
    return False, f"no worker started in {START_SECONDS} seconds: {fix}"


def _verdict(probe: NodeCheck, answer: ray.ObjectRef, deadline: float) -> tuple[bool, str]:
    try:
        verdict: Any = ray.get(answer, timeout=max(0.1, deadline - time.monotonic()))
    except ray.exceptions.GetTimeoutError:
        return False, f"it had not ended after {CHECK_SECONDS} seconds; {probe.fix}"
    except ray.exceptions.RayError as error:
        return False, f"its process died ({' '.join(str(error).split())[-300:]}); {probe.fix}"
    return verdict
