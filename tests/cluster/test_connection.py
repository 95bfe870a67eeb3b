import subprocess
import sys

# In a process of its own, since other tests hold this one's Ray open.
THREADS = """
import os, threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil, ray
from rungway.cluster.connection import connected
from rungway.cluster.errors import InputError

home, init, homes = os.environ["HOME"], ray.init, []
ray.init = lambda *arguments, **options: (homes.append(os.environ["HOME"]), init(*arguments, **options))
first_in, second_in = threading.Event(), threading.Event()

def first():
    with connected(None):
        first_in.set()
        second_in.wait()

starter = threading.Thread(target=first)
starter.start()
first_in.wait(120)
with connected(None):
    second_in.set()
    starter.join()
    processes = psutil.Process().children(recursive=True)
    rays_home = ray.get(ray.remote(lambda: os.environ["HOME"]).remote(), timeout=120)
    assert Path(rays_home, "ray_bootstrap_config.yaml").exists()
    assert {process.environ()["HOME"] for process in psutil.Process().children()} == {rays_home}
    try:
        with connected("127.0.0.1:1"):
            raise SystemExit("the address was ignored")
    except InputError as error:
        assert "only one Ray" in str(error)
assert homes == [home]
assert not ray.is_initialized() and not Path(rays_home).parent.exists()
assert not [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
"""


def test_threads_share_one_private_ray_that_outlives_its_starter_and_leaves_home_alone():
    done = subprocess.run([sys.executable, "-c", THREADS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
