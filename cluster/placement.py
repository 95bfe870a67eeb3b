"""How many actors a cluster has room for, and what each is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .errors import InputError


@dataclass(frozen=True)
class Needs:
    """What one worker needs."""

    gpu: bool = False  # one GPU each, where the cluster has any
    memory: int = 0  # bytes, when it runs on CPU
    most_per_node: int | None = None  # on CPU; the node's cores are shared out among them


@dataclass(frozen=True)
class Placement:
    actors: int
    cpus: int
    gpus: int


def place(needs: Needs, nodes: Sequence[Mapping[str, float]], workers: int | None) -> Placement:
    """`workers` caps the count and leaves each actor's cores alone, since a thread count can change rounding."""
    gpu_nodes = [node for node in nodes if node.get("GPU", 0) >= 1]
    if needs.gpu and gpu_nodes:
        room = sum(int(node["GPU"]) for node in gpu_nodes)
        cpus = min(4, *(int(node.get("CPU", 0) // node["GPU"]) for node in gpu_nodes))
        return Placement(min(room, workers or room), cpus, 1)
    fits = [
        (int(node["CPU"]), _fit(needs, int(node["CPU"]), node.get("memory", 0)))
        for node in nodes
        if node.get("CPU", 0) >= 1
    ]
    if not fits:
        raise InputError("the Ray cluster has no CPU or GPU to run a worker on; add a node")
    room = sum(count for _, count in fits)
    return Placement(min(room, workers or room), min(cores // count for cores, count in fits), 0)


def _fit(needs: Needs, cores: int, memory: float) -> int:
    return max(1, min(cores, needs.most_per_node or cores, int(memory // max(needs.memory, 1))))
