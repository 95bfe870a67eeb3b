"""The shipped slurm.sbatch and ray-start.sh on two hosts of a real Slurm. Run with `pytest -m slurm -n0`."""

import json
import secrets
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from slurm_cluster import NODES, SlurmCluster, unavailable
from workspace import Workspace, contents

from rungway import configs, jobs
from rungway.cluster.lock import LOCKS
from rungway.cluster.receipts import RECEIPTS
from rungway.scripts.benchmarks.testbed import wait_until

pytestmark = pytest.mark.slurm

SHIPPED = Path(configs.__file__).with_name("cluster")
MODEL = "import time\n\ndef simulate(rng):\n    time.sleep(0.002)\n    return {'x': rng.normal()}\n"
SIMULATION = "kind: simulation\nmodel: model.py:simulate\nseed: 1\nkeep_values: true\n"
ENDED = ("COMPLETED", "FAILED", "NODE_FAIL", "CANCELLED")
both_kinds = pytest.mark.parametrize("kind", ["simulation", "capture"])


@pytest.fixture(scope="module", autouse=True)
def needs_slurm():
    if reason := unavailable():
        pytest.skip(reason)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, rungway):
    """For a kind of job, a folder with its config and, in `out`, a local run."""
    folders = {}

    def prepare(kind):
        if kind not in folders:
            folder = tmp_path_factory.mktemp(kind)
            if kind == "capture":
                Workspace(folder, items=200, shard_size=2)
            else:
                (folder / "model.py").write_text(MODEL)
                (folder / "config.yaml").write_text(SIMULATION + "replications: 6000\nshard_size: 20\n")
            rungway("run", folder / "config.yaml", "--out", folder / "out")
            folders[kind] = folder
        return folders[kind]

    return prepare


@pytest.fixture
def cluster(tmp_path):
    with SlurmCluster(tmp_path) as cluster:
        yield cluster


class Run:
    """A run's folder on the cluster's shared disk."""

    def __init__(self, cluster, local, name="out"):
        self.cluster, self.local, self.config = cluster, local / "out", local / "config.yaml"
        self.out, self.log = cluster.folder / name, cluster.folder / f"{name}.log"
        self.number, self._hosts, self._finished = None, {}, {}

    def sbatch(self, *options):
        gpus = int((self.local / "activations").exists())
        size = [f"--gpus-per-node={gpus}", "--cpus-per-task=1", "--mem=3G"]
        command = ["sbatch", "--parsable", f"--output={self.log}", *size, SHIPPED / "slurm.sbatch"]
        self.number = self.cluster.login.run(*command, self.config, self.out, *options)
        return self

    def shards_by_host(self):
        for path in set((self.out / RECEIPTS).rglob("*.json")) - set(self._hosts):
            self._hosts[path] = read_record(path)["facts"].get("host")
        return Counter(filter(None, self._hosts.values()))

    @contextmanager
    def paused(self, host):
        """Tiny shards are so quick that one host would finish them all while the other was starting."""
        actors, over = set(), threading.Event()

        def hold():  # again and again, since an actor that is silent for a minute may be replaced
            while not over.is_set():
                for actor in set(self.cluster.hosts[host].processes("ray::Actor")) - actors:
                    actors.add(actor)
                    with suppress(psutil.NoSuchProcess):
                        actor.suspend()
                over.wait(0.3)

        holder = threading.Thread(target=hold)
        holder.start()
        try:
            yield
        finally:
            over.set()
            holder.join()
            for actor in actors:
                with suppress(psutil.NoSuchProcess):
                    actor.resume()

    def await_shards(self, *hosts):
        """Until one of these hosts, which is returned, has finished a few more."""
        before = self.shards_by_host()

        def advanced():
            return [host for host in hosts if self.shards_by_host()[host] >= before[host] + 5]

        wait_until(lambda: advanced() or self._has_ended(), 150)
        assert advanced(), self.log.read_text()
        return advanced()[0]

    def await_both_hosts(self):
        first = self.await_shards(*NODES)
        with self.paused(first):
            self.await_shards(*(set(NODES) - {first}))

    def assert_midway(self):
        """Called just after a fault. It also notes the finished shards, whose files must never be written again."""
        self.shards_by_host()
        assert 0 < len(self._hosts) < len(list((self.local / RECEIPTS).rglob("*.json"))) - 20
        files = [key for receipt in self._hosts for key in read_record(receipt)["files"]]
        self._finished = stamps_of([*self._hosts, *(self.out / key for key in files)]) | self._finished

    def await_state(self, *states):
        assert wait_until(lambda: self.cluster.job(self.number)["JobState"] in states, 240), self.log.read_text()
        return self.cluster.job(self.number)

    def assert_completes(self, restarts=0):
        job = self.await_state(*ENDED)
        ending = job["JobState"], job["ExitCode"], int(job["Restarts"])
        assert ending == ("COMPLETED", "0:0", restarts), self.log.read_text()
        self.assert_equals_local()

    def assert_equals_local(self):
        assert stamps_of(self._finished) == self._finished
        assert jobs.verify(self.out) == []
        assert outputs(self.out) == outputs(self.local)

    def _has_ended(self):
        return self.number and self.cluster.job(self.number)["JobState"] in ENDED


def read_record(path):
    return json.loads(path.read_text())["record"]


def stamps_of(paths):
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}


def outputs(folder):
    arrays = contents(folder / "activations") | contents(folder / "values")
    assert len(arrays) > 100
    return arrays | {"results.json": (folder / "results.json").read_bytes()}


def assert_nothing_left(cluster, *names):
    for host in (cluster.hosts[name] for name in names):
        assert wait_until(lambda host=host: not host.processes("ray") and not host.processes("gcs_server"), 30)
        wait_until(lambda host=host: not host.temporary_files(), 10)
        assert host.temporary_files() == set()


@both_kinds
def test_a_requeued_job_resumes(cluster, unbroken, kind):
    run = Run(cluster, unbroken(kind)).sbatch()
    run.await_both_hosts()
    cluster.login.run("scontrol", "requeue", run.number)
    run.await_state("PENDING")
    run.assert_midway()
    (claim,) = (run.out / LOCKS).glob("*.json")
    assert read_record(claim)["released"], run.log.read_text()  # or the next host would wait a minute
    assert_nothing_left(cluster, *NODES)
    run.await_both_hosts()
    run.assert_completes(restarts=1)
    assert_nothing_left(cluster, *NODES)


@both_kinds
def test_a_job_goes_on_without_a_lost_node(cluster, unbroken, kind):
    run = Run(cluster, unbroken(kind)).sbatch()
    run.await_both_hosts()
    cluster.lose("n2")
    run.assert_midway()
    run.assert_completes()
    assert_nothing_left(cluster, "n1")


@both_kinds
def test_a_node_that_was_cut_off_rejoins(cluster, unbroken, kind):
    run = Run(cluster, unbroken(kind)).sbatch()
    run.await_both_hosts()
    cluster.set_link("n2", "down")
    run.await_shards("n1")
    with run.paused("n1"):
        run.assert_midway()
        (log,) = cluster.hosts["n1"].tmp.glob("ray*/**/session_2*/logs/gcs_server.out")
        assert wait_until(lambda: "health check failed" in log.read_text())
        cluster.set_link("n2", "up")
        run.await_shards("n2")
    run.assert_completes()
    assert_nothing_left(cluster, *NODES)


def test_a_job_that_loses_its_first_node_is_requeued_and_takes_over_the_lock(cluster, unbroken):
    run = Run(cluster, unbroken("simulation")).sbatch()
    run.await_both_hosts()
    cluster.lose("n1")
    run.assert_midway()
    cluster.boot("n1")
    run.assert_completes(restarts=1)
    assert [read_record(claim)["released"] for claim in sorted((run.out / LOCKS).iterdir())] == [False, True]


def test_two_jobs_share_nodes_and_each_keeps_to_its_memory(cluster, unbroken):
    runs = [Run(cluster, unbroken("simulation"), name).sbatch() for name in ("first", "second")]
    assert wait_until(lambda: all(len(cluster.hosts[name].processes("raylet")) == 2 for name in NODES))
    for raylet in (raylet for name in NODES for raylet in cluster.hosts[name].processes("raylet")):
        assert f",memory,{3 * 2**30}," in " ".join(raylet.cmdline())
    for run in runs:
        run.assert_completes()
    assert_nothing_left(cluster, *NODES)


def test_a_refusal_is_the_jobs_exit_code(cluster, unbroken):
    run = Run(cluster, unbroken("simulation")).sbatch("--workers", "0")
    assert run.await_state(*ENDED)["ExitCode"] == "2:0"
    assert "give 1 or more" in run.log.read_text()
    assert_nothing_left(cluster, *NODES)


def test_ray_start_makes_a_cluster_that_takes_a_submission(cluster, unbroken):
    run, token = Run(cluster, unbroken("simulation")), {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    head, worker = (cluster.hosts[name] for name in NODES)
    with run.log.open("w") as log:
        options = {"environment": token, "stdout": log, "stderr": log}
        head.start("bash", SHIPPED / "ray-start.sh", "head", "--num-cpus=1", **options)
        assert wait_until(lambda: "Ray runtime started" in run.log.read_text())
        worker.start("bash", SHIPPED / "ray-start.sh", "worker", "n1", "--num-cpus=1", **options)
        assert wait_until(lambda: run.log.read_text().count("Ray runtime started") == 2)
    address = "--address=http://127.0.0.1:8265"
    head.run("rungway", "submit", run.config, "--out", run.out, address, environment=token)
    run.await_both_hosts()
    head.run("rungway", "status", run.out, "--watch")
    run.assert_equals_local()
