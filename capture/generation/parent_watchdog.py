"""Imported only by vLLM's workers, as their extension, to end them when the process that started vLLM is killed.

vLLM's engine process does not watch its parent, and would hold the GPU for ever. It does end when a worker does.
"""

import os
import threading
import time
from contextlib import suppress

import psutil


class ParentWatchdog:
    """vLLM asks for a class; importing it is what starts the watch."""


def _watch(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        owner = psutil.Process(pid)
        while owner.is_running() and owner.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)


if _owner := os.environ.get("RUNGWAY_VLLM_OWNER"):
    threading.Thread(target=_watch, args=(int(_owner),), daemon=True).start()
