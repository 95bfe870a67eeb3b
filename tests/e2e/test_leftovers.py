"""A killed run leaves nothing behind."""

import subprocess
import sys
from pathlib import Path

import psutil

from rungway.cluster.scratch import sweep
from rungway.scripts.benchmarks.testbed import wait_until

DRIVER = """
import psutil, time
from rungway.cluster.connection import connected

with connected(None):
    while sum(child.name().endswith("Agent") for child in psutil.Process().children(recursive=True)) < 2:
        time.sleep(0.1)
    print(psutil.Process().children()[0].environ()["HOME"], flush=True)
    input()
"""


def test_the_agents_and_the_folder_of_a_killed_private_ray():
    command = [sys.executable, "-c", DRIVER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as driver:
        home = Path(driver.stdout.readline().strip())
        processes = psutil.Process(driver.pid).children(recursive=True)
        agents = [process for process in processes if process.name().endswith("Agent")]
        sweep()
        assert (home / "ray_bootstrap_config.yaml").exists()
        driver.kill()
    assert wait_until(lambda: not home.parent.exists(), 30)
    assert [agent.is_running() and agent.status() != psutil.STATUS_ZOMBIE for agent in agents] == [False, False]
