import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

RUNGWAY = str(Path(sys.executable).with_name("rungway"))

# Tiny models gain nothing from threads, which wait for each other while another test has the other core.
os.environ["OMP_NUM_THREADS"] = "1"

if not shutil.which("nvidia-smi"):
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is first imported


@pytest.fixture(scope="session")
def shared_ray():
    """One private Ray for every job that a test runs in this process."""
    from rungway.cluster.connection import connected

    with connected(None):
        yield


@pytest.fixture(scope="session")
def rungway():
    """Runs the installed command and checks its exit code."""

    def command(*arguments, code=0, **options):
        done = subprocess.run([RUNGWAY, *map(str, arguments)], capture_output=True, text=True, **options)
        assert done.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return command


@pytest.fixture(scope="session")
def s3():
    """A real S3 server on loopback, with the bucket `runs`, that this process and its children are pointed at."""
    from rungway.scripts.benchmarks.testbed import S3Server

    with S3Server() as server, mock.patch.dict(os.environ, server.environment):
        yield server
