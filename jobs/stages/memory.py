"""How much memory a worker needs."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...capture.rungs import Rung
from ...cluster.messages import byte_size

CPU_WORKERS_PER_NODE = 8  # each holds a copy of the model, so a larger node gives each more threads
RUNTIME_BYTES = 1.5e9  # torch, transformers and one pack's activations on a CPU
GPU_BYTES_PER_CHANNEL = 1.5e6  # one pack's activations, for each channel of the residual stream


def weight_bytes(rungs: Sequence[Rung], shape: Mapping[str, Any]) -> int:
    dtypes = {shape["dtype"] if rung.dtype == "auto" else rung.dtype for rung in rungs}
    return shape["parameters"] * (4 if "float32" in dtypes else 2)


def worker_memory(rungs: Sequence[Rung], shape: Mapping[str, Any]) -> int:
    """On a CPU. Loading can hold two copies of the weights."""
    return int(2 * weight_bytes(rungs, shape) + RUNTIME_BYTES)


def gpu_memory(rungs: Sequence[Rung], shape: Mapping[str, Any]) -> int:
    return int(weight_bytes(rungs, shape) + GPU_BYTES_PER_CHANNEL * shape["hidden"])


def room_lines(totals: Mapping[str, Any]) -> list[str]:
    gpu, cpu, disk = (byte_size(totals[f"{kind}_bytes"]) for kind in ("gpu", "cpu", "disk"))
    return [f"Memory per worker: about {gpu} on a GPU, or {cpu} on a CPU", f"Disk: about {disk}"]
