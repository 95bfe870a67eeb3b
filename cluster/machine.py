"""This machine's cores, GPUs and environment variables, as they are without Ray."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from threadpoolctl import threadpool_limits

_allotment: ContextVar[tuple[int, float] | None] = ContextVar("allotment", default=None)


@contextmanager
def allotted(cpus: int, gpus: float) -> Iterator[None]:
    """Hold this thread's work to what Ray would give an actor, without hiding a GPU from the rest of the process."""
    threads = _threads(cpus)
    token = _allotment.set((threads, gpus))
    try:
        with environment({"RUNGWAY_GPUS": str(gpus)}), threadpool_limits(threads):
            yield
    finally:
        _allotment.reset(token)


def worker_threads() -> int | None:
    """None in an actor, whose libraries have read it from the environment."""
    allotment = _allotment.get()
    return allotment and allotment[0]


def child_environment() -> dict[str, str]:
    """What a worker's child process would inherit in an actor."""
    allotment = _allotment.get()
    return {"OMP_NUM_THREADS": str(allotment[0]), **gpu_environment(allotment[1])} if allotment else {}


def actor_environment() -> dict[str, str]:
    """The same for an actor with one core and no GPU, before there is any worker."""
    return {"OMP_NUM_THREADS": str(_threads(1)), **gpu_environment(0)}


def usable_cores() -> int:
    import joblib  # it heeds a container's limit, and is slow to import

    return joblib.cpu_count()


def _threads(cpus: int) -> int:
    return int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or cpus)  # Ray heeds it too


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    """Set these variables for the block. `mock.patch.dict` would empty the environment under other threads."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def local_gpu_memory() -> dict[str, float]:
    sizes = _nvidia("memory.total")
    return {"gpu_memory": min(map(int, sizes)) * 2.0**20} if sizes and all(map(str.isdecimal, sizes)) else {}


def local_gpus() -> list[str]:
    """The name of each GPU that this process may use. Of AMD's, only that there is one is known."""
    names = _nvidia("name") or ["AMD"] * Path("/dev/kfd").exists()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return names if visible is None else names[: len([x for x in visible.split(",") if x not in ("", "-1")])]


def gpu_environment(gpus: float) -> dict[str, str]:
    """What holds a worker to its GPUs. Ray hides none from one that has none, and does not enforce a fraction."""
    hidden = {} if gpus else {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}
    return {"RUNGWAY_GPUS": str(gpus), **hidden}


def _nvidia(field: str) -> list[str]:
    query = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    if not shutil.which(query[0]):
        return []
    answer = subprocess.run(query, capture_output=True, text=True)
    return [] if answer.returncode else answer.stdout.strip().splitlines()
