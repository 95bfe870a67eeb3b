"""What each actor is given, and how many a cluster has room for."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .errors import InputError
from .options import Options

TYPE = "accelerator_type:"  # Ray's resource for a node's kind of GPU
CPU = "CPU"

Node = Mapping[str, float]  # Ray's resources, and `gpu_memory`: the bytes of one GPU, where known


class NoRoom(InputError):
    """No node can hold a worker. `problem` says so without the advice on --wait."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem}, or give --wait SECONDS if such a node will join")
        self.problem = problem


@dataclass(frozen=True)
class Needs:
    """What one worker needs."""

    gpu_memory: int = 0  # bytes; if not 0, it runs on GPUs where the cluster has any
    memory: int = 0  # bytes, when it runs on CPU
    most_per_node: int | None = None  # on CPU; the node's cores are shared out among them
    gpu_counts: Sequence[int] = range(1, 65)  # the numbers of GPUs that it can use, from 1 up
    shards: int | None = None  # of the whole job, if known; with `most_per_node`, no core is kept for idle workers
    short: bool = False  # the whole job would be over before Ray had started a worker
    threads: int = 1  # the workers of an in-process run, if each only waits for a process of its own


class Beginning(NamedTuple):
    """What a run's first shards were computed on. Anything else could round differently."""

    device: str
    cores: int | None = None  # of each worker, on CPUs


@dataclass(frozen=True)
class Placement:
    """Fixed for a whole run, so that every shard is computed alike whichever nodes come and go."""

    cpus: int
    gpus: float = 0
    gpu_type: str | None = None

    @property
    def device(self) -> str:
        return (self.gpu_type or "GPU") if self.gpus else CPU

    @property
    def demand(self) -> dict[str, Any]:
        """As options of a Ray actor."""
        resources = {TYPE + self.gpu_type: 0.001} if self.gpu_type else {}
        return {"num_cpus": self.cpus, "num_gpus": self.gpus, "resources": resources}

    def __str__(self) -> str:
        return f"{self.gpus:g} GPU{f' ({self.gpu_type})' if self.gpu_type else ''}" if self.gpus else f"{self.cpus} CPU"

    def room(self, node: Node) -> int:
        if self.gpu_type and TYPE + self.gpu_type not in node:
            return 0
        gpus = int(node.get("GPU", 0))
        by_gpus = gpus * int(1 / self.gpus) if 0 < self.gpus < 1 else gpus // self.gpus if self.gpus else math.inf
        return int(min(by_gpus, node.get("CPU", 0) // self.cpus if self.cpus else math.inf))


def place(needs: Needs, nodes: Sequence[Node], options: Options, began: Beginning | None = None) -> Placement:
    """A run stays on the device that it `began` on unless the options say otherwise.

    `options.workers` has no say here, since another thread count could round differently.
    """
    began_on = began and began.device
    found: Counter[str] = Counter()
    for node in (node for node in nodes if node.get("GPU")):
        found[next((key.removeprefix(TYPE) for key in node if key.startswith(TYPE)), "GPU")] += int(node["GPU"])
    usual = max(found, key=lambda kind: (kind != "GPU", found[kind], kind), default="GPU")
    if not needs.gpu_memory and not (options.gpus or options.gpu_type):
        device = CPU
    elif options.gpu_type:
        device = next((kind for kind in found if kind.lower() == options.gpu_type.lower()), options.gpu_type)
    elif options.gpus is not None:
        device = CPU if not options.gpus else usual if began_on in (None, CPU) else began_on
    else:
        device = began_on or (usual if found else CPU)
    placement = _on_cpus(needs, nodes, began) if device == CPU else _on_gpus(needs, nodes, options.gpus, device)
    if options.wait is None and not any(map(placement.room, nodes)):
        has = ", ".join(f"{count} {kind}" for kind, count in found.items()) or "no GPU"
        why = f" (this run began on {began_on})" if device == began_on else ""
        raise NoRoom(
            f"no node has room for a worker with {placement}{why}; the cluster has {has} and "
            f"{sum(node.get('CPU', 0) for node in nodes):g} CPU. Change --gpus or --gpu-type"
        )
    return placement


def _on_gpus(needs: Needs, nodes: Sequence[Node], gpus: float | None, device: str) -> Placement:
    kind = None if device == "GPU" else device
    nodes = [node for node in nodes if Placement(0, 1, kind).room(node)]
    smallest = min((node["gpu_memory"] for node in nodes if "gpu_memory" in node), default=math.inf)
    most = max((int(node["GPU"]) for node in nodes), default=1)  # the need is an estimate, so fewer are worth a try
    counts = [count for count in needs.gpu_counts if count <= most]
    gpus = gpus or next((count for count in counts if needs.gpu_memory <= 0.95 * count * smallest), most)
    shares = [node.get("CPU", 0) // room for node in nodes if (room := Placement(0, gpus, kind).room(node))]
    return Placement(int(min(4, min(shares, default=1))), gpus, kind)


def _on_cpus(needs: Needs, nodes: Sequence[Node], began: Beginning | None) -> Placement:
    most = needs.most_per_node or math.inf
    if needs.most_per_node and needs.shards and not began:
        most = min(most, needs.shards)

    def cores_each(node: Node) -> int:
        cores = int(node["CPU"])
        by_memory = int(node.get("memory", 0) // needs.memory) if needs.memory else cores
        return math.ceil(cores / max(1, min(cores, most, by_memory)))

    nodes = [node for node in nodes if node.get("CPU", 0) >= 1]
    cores = min(map(cores_each, nodes), default=1)
    if began and began.cores and any(node["CPU"] >= began.cores for node in nodes):
        cores = max(cores, began.cores)
    return Placement(cores)
