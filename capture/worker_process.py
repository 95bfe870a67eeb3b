"""Settings of the whole process that a model's work needs. They are put back, since it may be a user's own."""

import ctypes
import gc
import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from transformers import logging

from .devices import release_memory

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # mallopt's numbers for them


@contextmanager
def as_a_worker() -> Iterator[None]:
    """With the threads that Ray would give it, and transformers silenced. At the end, memory is handed back."""
    with ExitStack() as stack:
        gc.freeze()  # so that letting go of a model does not search every object of the libraries
        stack.callback(gc.unfreeze)
        if platform.libc_ver()[0] == "glibc":
            stack.enter_context(_reusing_memory())
        stack.callback(release_memory)
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        if threads := os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]:
            torch.set_num_threads(int(threads))
        stack.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        if logging.is_progress_bar_enabled():
            stack.callback(logging.enable_progress_bar)
            logging.disable_progress_bar()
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
