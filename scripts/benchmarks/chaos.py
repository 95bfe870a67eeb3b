"""Breaks simulations, captures and studies at random moments, and checks that nothing is lost, redone or left behind.

    python -m rungway.scripts.benchmarks.chaos --faults 200 --seed 1

Everything runs on loopback: a Ray head, two nodes with declared GPUs, an S3 server and a hosted judge. It needs
Linux and moto. The seed fixes the order of the faults and their delays. When a driver exits, the same command
is run again.
"""

import json
import os
import random
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count, cycle
from pathlib import Path
from unittest import mock

import click
import psutil

from ...cluster.partial import PARTIAL
from ...cluster.receipts import RECEIPTS
from ...cluster.scratch import scratch_folder
from ...cluster.storage import Store
from ...jobs import verify
from .hosted_judge import HostedJudge
from .measuring import rungway
from .outages import Relay
from .testbed import MARK, RayCluster, S3Server, end, marked, wait_until

SIMULATION = "kind: simulation\nmodel: model.py:simulate\nseed: 1\ngrid: {mean: [0, 1]}\nkeep_values: true\n"
MODEL = "import time\n\ndef simulate(rng, mean):\n    time.sleep(0.001)\n    return {'x': rng.normal(mean)}\n"
MOST_IN_A_RUN = 40  # faults, so that a long study leaves some for the other runs
JUDGE_CONCURRENCY = 1  # so a fault can cost each of the two workers one reply that was under way
STORED = ("activations", "values", "samples", "verdicts", "checkpoints", "directions")
CACHES = ("torchinductor_",)  # libraries keep these in the temporary folder on purpose


class Trial:
    """One run, driven to its end through whatever is done to it."""

    def __init__(self, config: Path, out: str, cluster: RayCluster, relay: Relay, rng: random.Random) -> None:
        self.config, self.store, self.cluster, self.relay, self.rng = config, Store(out), cluster, relay, rng
        self.store.retry_timeout, self._receipts, self._refusals = 60, {}, 0
        self.driver = self.start()

    def running(self) -> bool:
        """Whether there is still a run to break, after starting again whatever has exited."""
        for mark in [mark for mark, node in self.cluster.nodes.items() if node.poll() is not None]:
            self.cluster.kill_node(mark)
        while len(self.cluster.nodes) < 3:
            self.cluster.add_node()
        self._refusals += self.driver.poll() == 2  # a full disk can cause one
        if self._refusals > 3:
            raise click.ClickException(f"the run was refused:\n{self.config.with_name('log').read_text()[-2000:]}")
        if self.driver.poll():
            self.driver = self.start()
        return self.driver.poll() is None

    def finished_shards(self) -> int:
        now = {entry.key: entry for entry in self.store.list(RECEIPTS)}
        if redone := [key for key, entry in self._receipts.items() if now.get(key) != entry]:
            raise click.ClickException(f"a finished shard was redone: {redone[0]}")
        self._receipts = now
        return len(now)

    def reach_a_random_moment(self) -> None:
        """Mostly while shards are finishing, and sometimes while a driver or an actor is starting."""
        before, settle, delay = self.finished_shards(), self.rng.random() < 0.7, self.rng.uniform(0, 0.5)
        wait_until(
            lambda: not self.running() or (self.cluster.actors() and (not settle or self.finished_shards() > before)),
            300,
        )
        time.sleep(delay)

    def an_actor(self) -> psutil.Process:
        """Raises NoSuchProcess if there is none just now; that fault is then tried again."""
        if not (actors := self.cluster.actors()):
            raise psutil.NoSuchProcess(0)
        return actors[int(self.rng.random() * len(actors))]

    def start(self) -> psutil.Popen:
        command = rungway("run", self.config, f"--out={self.store}", f"--address={self.cluster.address}", "--stall=4")
        environment = {**os.environ, **self.cluster.client, MARK: f"{self.cluster.mark}driver/"}
        with self.config.with_name("log").open("a") as log:
            return psutil.Popen(command, env=environment, stdout=log, stderr=log)


def _signal_driver(number: int) -> Callable[[Trial], None]:
    def fault(trial: Trial) -> None:
        trial.driver.send_signal(number)
        trial.driver.wait(60)

    return fault


def _lose_node(trial: Trial) -> None:
    trial.cluster.kill_node(trial.rng.choice(list(trial.cluster.nodes)[1:]))


def _lose_head(trial: Trial) -> None:
    trial.cluster.kill_all()
    trial.cluster.start_head()
    trial.driver.wait(180)


def _exhaust_memory(trial: Trial) -> None:
    """Real allocations fail for a moment; then the kernel's killer would have come."""
    actor = trial.an_actor()
    actor.rlimit(psutil.RLIMIT_AS, (1, -1))
    time.sleep(1.5)
    end([actor])


def _fill_disk(trial: Trial) -> None:
    writer = trial.an_actor() if trial.rng.random() < 0.5 else trial.driver
    writer.rlimit(psutil.RLIMIT_FSIZE, (50, -1))
    time.sleep(1.5)
    with suppress(psutil.NoSuchProcess):
        writer.rlimit(psutil.RLIMIT_FSIZE, (-1, -1))


def _stall(trial: Trial) -> None:
    actor = trial.an_actor()
    actor.suspend()
    if not wait_until(lambda: not actor.is_running(), 15):
        actor.resume()


def _cut_storage(trial: Trial) -> None:
    trial.relay.down.set()
    time.sleep(trial.rng.uniform(1, 4))
    trial.relay.down.clear()


def _wake_the_dead(trial: Trial) -> None:
    """A node freezes until Ray gives it up and its shards go elsewhere. Then its actor alone wakes."""
    actor = trial.an_actor()
    mark = next(mark for mark in trial.cluster.nodes if actor in trial.cluster.actors(mark))
    for process in (actor.parent() or actor, actor):
        process.suspend()
    time.sleep(7)
    with suppress(psutil.NoSuchProcess):
        actor.resume()
    time.sleep(1)
    trial.cluster.kill_node(mark)


FAULTS: dict[str, Callable[[Trial], None]] = {
    "actor": lambda trial: trial.an_actor().kill(),
    "node": _lose_node,
    "head": _lose_head,
    "driver": _signal_driver(signal.SIGKILL),
    "ctrl-c": _signal_driver(signal.SIGINT),
    "sigterm": _signal_driver(signal.SIGTERM),
    "memory": _exhaust_memory,
    "disk": _fill_disk,
    "stall": _stall,
    "outage": _cut_storage,
    "zombie": _wake_the_dead,
}


def _write_job(kind: str, folder: Path, shards: int, judge: HostedJudge) -> Path:
    folder.mkdir()
    if kind == "simulation":
        (folder / "model.py").write_text(MODEL)
        (folder / "config.yaml").write_text(SIMULATION + f"shard_size: 100\nreplications: {50 * shards}\n")
    elif kind == "study":
        from .synthetic import write_study

        write_study(folder, {"server": {"url": judge.url, "model": "judge", "concurrency": JUDGE_CONCURRENCY}})
    else:
        from .synthetic import TINY, build_model, write_config
        from .workload import study_workload

        build_model(folder, TINY)
        write_config(
            folder, study_workload(vocab=1000)[: 2 * shards // 3], rungs=["bf16", "rtn-w4"], layers=[0], shard_size=3
        )
    return folder / "config.yaml"


def _outputs(store: Store, kind: str) -> dict[str, bytes | None]:
    keys = ["results.json", *(entry.key for top in STORED for entry in store.list(top))]
    outputs = dict(zip(keys, store.map(store.get, keys), strict=True))
    if kind == "study":  # its results also say when it was frozen
        results = json.loads(outputs["results.json"] or b"")
        outputs["results.json"] = json.dumps([results["contrasts"], results["hypotheses"]]).encode()
    return outputs


def _check_nothing_is_left(trial: Trial, temporary: Path) -> None:
    def processes() -> list[psutil.Process]:
        of_workers = [x for x in marked(trial.cluster.mark) if "rungway.sim" in " ".join(_command_of(x))]
        return [*trial.cluster.actors(), *marked(f"{trial.cluster.mark}driver/"), *of_workers]

    def files() -> list[str]:
        """The driver's, and those of the nodes that are still there."""
        found = [path for folder in (temporary, *map(Path, trial.cluster.nodes)) for path in folder.iterdir()]
        left = [str(path) for path in found if not path.name.startswith(CACHES)]
        return left + [entry.key for entry in trial.store.list(PARTIAL)]

    if not wait_until(lambda: not processes(), 60):
        raise click.ClickException(f"processes were left behind: {processes()}")
    if not wait_until(lambda: not files(), 10):
        raise click.ClickException(f"temporary files were left behind: {files()}")


def _command_of(process: psutil.Process) -> list[str]:
    with suppress(psutil.Error):
        return process.cmdline()
    return []


def _break(trial: Trial, waiting: list[str], injected: Counter[str], wanted: int) -> None:
    while injected.total() < wanted:
        name = next((x for x in waiting if x != ("outage" if trial.store.folder else "disk")), None)
        trial.reach_a_random_moment()
        if name is None or not trial.running():
            break
        with suppress(psutil.NoSuchProcess):
            FAULTS[name](trial)
            waiting.remove(name)
            injected[name] += 1
    if not wait_until(lambda: not trial.running(), 600):
        raise click.ClickException(f"the run hangs:\n{trial.config.with_name('log').read_text()[-2000:]}")
    trial.finished_shards()


def _trials(folder: Path, kinds: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each kind on a folder, then each on S3, and round again."""
    for number, (place, kind) in zip(count(), cycle([(x, y) for x in (folder, "s3://runs") for y in kinds])):
        yield kind, f"{place}/run-{number}"


@click.command(help=__doc__)
@click.option("--faults", default=200)
@click.option("--seed", default=1)
@click.option("--shards", default=200, help="About this many in a simulation or a capture.")
@click.option("--kind", "kinds", multiple=True, default=("simulation", "capture", "study"))
def main(faults: int, seed: int, shards: int, kinds: tuple[str, ...]) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # started in the background, drivers would ignore Ctrl-C
    rng, injected = random.Random(seed), Counter[str]()
    waiting = [name for _ in range(-(-faults // len(FAULTS))) for name in rng.sample(list(FAULTS), len(FAULTS))]
    with scratch_folder() as folder, S3Server() as s3, Relay(s3.port) as relay, HostedJudge(0, 0.05) as judge:
        configs = {kind: _write_job(kind, folder / kind, shards, judge) for kind in kinds}
        for kind, config in configs.items():
            subprocess.run(rungway("run", config, "--out", folder / kind / "unbroken"), check=True, capture_output=True)
        needed = judge.replies.total()
        (temporary := folder / "temporary").mkdir()
        variables = {**s3.environment, "AWS_ENDPOINT_URL": relay.url, "TMPDIR": str(temporary)}
        with mock.patch.dict(os.environ, s3.environment), RayCluster(variables, jobs_api=False) as cluster:
            cluster.add_node()
            for kind, out in _trials(folder, kinds):
                judge.replies.clear()
                before, trial = injected.total(), Trial(configs[kind], out, cluster, relay, rng)
                try:
                    _break(trial, waiting, injected, min(faults, before + MOST_IN_A_RUN))
                finally:
                    end([trial.driver])
                if verify(out) or _outputs(trial.store, kind) != _outputs(Store(folder / kind / "unbroken"), kind):
                    raise click.ClickException(f"the {kind} in {out} differs from an unbroken one")
                _check_nothing_is_left(trial, temporary)
                count, again = injected.total() - before, judge.replies.total() - needed
                if again > 2 * JUDGE_CONCURRENCY * count:
                    raise click.ClickException(f"{again} of the judge's replies were asked for again")
                paid = f", with {again} of the judge's {needed} replies lost under way" if kind == "study" else ""
                click.echo(f"{kind} in {out}: the same bytes after {count} faults{paid}")
                if injected.total() >= faults:
                    break
    if not wait_until(lambda: not marked(cluster.mark), 10) or folder.exists() or Path(cluster.mark).exists():
        raise click.ClickException("the cluster left a process or a folder behind")
    click.echo(f"{injected.total()} faults: {', '.join(f'{name} {n}' for name, n in sorted(injected.items()))}")


if __name__ == "__main__":
    main()
