"""Settings of the whole process that a model's work needs. They are put back, since it may be a user's own."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from transformers import logging

from .devices import release_memory

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # mallopt's numbers for them


@contextmanager
def as_a_worker(threads: int | None) -> Iterator[None]:
    """With torch as a new process has it, and transformers silenced. At the end, memory is handed back."""
    with ExitStack() as stack:
        stack.enter_context(_default_arithmetic())
        if gc.get_freeze_count() < 10_000:  # unless the caller has frozen its own; Python 3.12 starts with a few
            gc.freeze()  # so that letting go of a model does not search every object of the libraries
            stack.callback(gc.unfreeze)
        if platform.libc_ver()[0] == "glibc":
            stack.enter_context(_reusing_memory())
        stack.callback(release_memory)
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads or torch.get_num_threads())
        stack.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        if logging.is_progress_bar_enabled():
            stack.callback(logging.enable_progress_bar)
            logging.disable_progress_bar()
        yield


@contextmanager
def _default_arithmetic() -> Iterator[None]:
    """A caller's autocast, TF32 or default dtype would change the stored numbers without a trace."""
    with ExitStack() as stack:
        for device in ("cpu", "cuda"):
            stack.callback(torch.set_autocast_enabled, device, torch.is_autocast_enabled(device))
            torch.set_autocast_enabled(device, False)
        stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        yield


@contextmanager
def _reusing_memory() -> Iterator[None]:
    """By default each layer's tensors go back to the system and are faulted in again, at a tenth of a CPU's time."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_THRESHOLD, 2**25)
    libc.mallopt(_TRIM_THRESHOLD, 2**29)
    libc.mallopt(_TOP_PAD, 2**26)
    try:
        yield
    finally:
        libc.mallopt(_TRIM_THRESHOLD, 2**26)  # where glibc's own adjustment ends up
        libc.mallopt(_TOP_PAD, 2**17)
        libc.malloc_trim(0)
