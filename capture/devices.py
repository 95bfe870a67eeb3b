"""What a device can do, and how work gets onto it."""

import gc
import math
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

_proven: set[tuple] = set()


def visible_devices() -> list[torch.device]:
    """The GPUs that this worker was given, or else the CPU."""
    return [torch.device("cuda", n) for n in range(gpu_count())] or [torch.device("cpu")]


def gpu_count() -> int:
    """A worker in its caller's process may see more than it was given."""
    given = os.environ.get("RUNGWAY_GPUS")
    return torch.cuda.device_count() if given is None else min(math.ceil(float(given)), torch.cuda.device_count())


def gpu_share() -> float:
    """How much of each of them is this worker's. Others may have the rest."""
    return min(1.0, float(os.environ.get("RUNGWAY_GPUS", 1)))


def free_memory(gpu: torch.device) -> int:
    """The bytes that are free and within this worker's share."""
    free, total = torch.cuda.mem_get_info(gpu)
    return max(0, min(free, int(gpu_share() * total) - torch.cuda.memory_reserved(gpu)))


def device_name(on_gpu: bool) -> str:
    cpu = f"CPU ({platform.machine()}, {torch.backends.cpu.get_cpu_capability()})"
    return torch.cuda.get_device_name() if on_gpu else cpu


def release_memory() -> None:
    """Hand back what dropped models held, so that the next one has room even in another process."""
    gc.collect()
    torch.cuda.empty_cache()


def upload(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Copy to the device without waiting for the work queued on it."""
    host = torch.from_numpy(values) if isinstance(values, np.ndarray) else values
    return host.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else host


def wait_for(device: torch.device) -> None:
    """Until its work is done, and its results are on the host."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def has_kernels(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether Triton can serve: half precision on an NVIDIA GPU, Ampere or later."""
    return (
        device.type == "cuda"
        and not torch.version.hip  # AMD's cards report Hopper's capability, and have far less shared memory
        and dtype in (torch.bfloat16, torch.float16)
        and torch.cuda.get_device_capability(device) >= (8, 0)
        and find_spec("triton") is not None
    )


@contextmanager
def without_tf32() -> Iterator[None]:
    """TF32 has the precision of fp16. Convolutions use it by default, and some containers turn it on for products."""
    products = torch.get_float32_matmul_precision()
    convolutions = torch.backends.cudnn.allow_tf32
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = convolutions
        torch.set_float32_matmul_precision(products)


@contextmanager
def bf16_products() -> Iterator[None]:
    """For float32 matrices that hold bf16 values: a CPU's bf16 instructions multiply them exactly, and faster."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium" if torch.cpu._is_avx512_bf16_supported() else before)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


def prove_once(form: tuple, found: Tensor, plainly: Callable[[], Tensor]) -> None:
    """Triton compiles for whatever GPU it meets, so each form of a kernel is first checked against PyTorch."""
    if form not in _proven:
        expected = plainly()
        if (found - expected).norm() > 0.02 * expected.norm():
            raise RuntimeError(f"the {form[0]} kernel disagrees with PyTorch on this GPU and version of Triton")
        _proven.add(form)
