"""What the cluster's nodes have, and whether they can take part in a run."""

import hashlib
from dataclasses import dataclass
from functools import cache, partial

import ray
import ray.exceptions
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from .connection import interruptibly, restore_home
from .errors import InputError, WorkFailed
from .machine import local_gpu_memory
from .package import ROOT, WORKER_FOLDERS
from .placement import Node
from .storage import Store

SURVEY_SECONDS = 120
OTHER_VERSION = "has another version of rungway; install the same one, or use `rungway submit`, which ships it"


@cache
def code_digest() -> str:
    """Names the rungway that this process runs."""
    digest = hashlib.sha256()
    for path in sorted(path for folder in WORKER_FOLDERS for path in (ROOT / folder).rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


@dataclass(frozen=True)
class Admission:
    """What a node must show before it is given work: the driver's own claim on the folder, and the driver's code."""

    store: Store
    landmark: str
    code: str | None

    def objection(self) -> str | None:
        """Run on the node."""
        if self.code not in (None, code_digest()):
            return OTHER_VERSION
        try:
            seen = self.store.get(self.landmark) is not None
        except (InputError, WorkFailed) as error:
            return f"cannot use {self.store}: {error}"
        return None if seen else f"does not see the driver's {self.store}; put --out on a shared folder or on S3"


def live_nodes() -> dict[str, Node]:
    return {node["NodeID"]: node["Resources"] for node in interruptibly(ray.nodes) if node["Alive"]}


def survey(admission: Admission | None) -> dict[str, tuple[Node, str | None]]:
    """By id, each node with its GPUs' memory, and any objection to it. One that dies meanwhile is left out."""
    nodes = live_nodes()
    calls = {}
    for name in nodes:
        there = NodeAffinitySchedulingStrategy(name, soft=False)
        visit = ray.remote(_visit).options(num_cpus=0, scheduling_strategy=there)
        calls[name] = interruptibly(partial(visit.remote, admission))
    ray.wait(list(calls.values()), num_returns=len(calls), timeout=SURVEY_SECONDS)
    surveyed = {}
    for name, call in calls.items():
        try:
            found, objection = ray.get(call, timeout=0.1)
        except ray.exceptions.RayError as error:
            if not isinstance(error, ImportError):
                continue
            found = {}
            objection = "cannot import rungway; install it, or use `rungway submit`, which ships it"
        address = next((key[5:] for key in nodes[name] if key.startswith("node:") and "__" not in key), name)
        surveyed[name] = {**nodes[name], **found}, objection and f"the node at {address} {objection}"
    return surveyed


def _visit(admission: Admission | None) -> tuple[dict[str, float], str | None]:
    if admission is None:
        return local_gpu_memory(), None
    restore_home()
    admission.store.retry_timeout = SURVEY_SECONDS / 4  # on this node's own copy, so that it answers in time
    return local_gpu_memory(), admission.objection()
