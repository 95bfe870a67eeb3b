"""A real vLLM server on loopback."""

import os
import socket
import sys
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec

import psutil
import pytest

from rungway.capture.generation.records import Server

needs_vllm = pytest.mark.skipif(not find_spec("vllm"), reason="needs vLLM")


@contextmanager
def vllm_serve(folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --served-model-name tiny --dtype float32 --enforce-eager"
    options += ' --structured-outputs-config {"backend":"xgrammar","disable_any_whitespace":true}'
    options += " --gpu-memory-utilization 0.1"
    quiet = {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1", "VLLM_API_KEY": "tiny-key"}
    command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", str(folder), *options.split()]
    with psutil.Popen(command, env=os.environ | quiet) as process, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TINY_KEY", "tiny-key")
        try:
            while process.poll() is None:
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.5)
            yield Server(f"http://127.0.0.1:{port}/v1", "tiny", "TINY_KEY")
        finally:
            process.terminate()
