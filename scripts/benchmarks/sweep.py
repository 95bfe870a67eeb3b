"""Times whole capture runs, from the command's start to its report.

python -m rungway.scripts.benchmarks.sweep speed     four rungs beside a peer script; for a GPU
python -m rungway.scripts.benchmarks.sweep memory    the driver's peak memory as the corpus grows
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import psutil
import safetensors.numpy
import torch
from transformers import AutoModelForCausalLM

from ...capture.quantize import quantize
from ...capture.rungs import parse_rounding
from .peers import tuned_transformers
from .synthetic import DEVICE, TINY, build_model, write_config
from .workload import QWEN3_4B, study_workload

RUNGS = ["bf16", "rtn-w8", "rtn-w4", "rtn-w3"]
LAYER = 18


def _watch(folder: Path, *arguments: str) -> tuple[float, int]:
    """The seconds and peak memory of a Python process, which starts with empty compiler and digest caches."""
    caches = tempfile.mkdtemp(dir=folder)
    cold = dict.fromkeys(("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "XDG_CACHE_HOME"), caches)
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *arguments], cwd=folder, env=os.environ | cold, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.05)
    if process.returncode:
        raise click.ClickException(f"{' '.join(arguments)} failed")
    return time.perf_counter() - start, peak


def _rungway(folder: Path, out: str) -> tuple[float, int]:
    return _watch(folder, "-c", "from rungway.scripts.cli import main; main()", "run", "config.yaml", "--out", out)


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.option("--every", default=1, help="Keep every Nth item of the study.")
def speed(every: int) -> None:
    from ...jobs import open_run

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        build_model(folder, QWEN3_4B)
        write_config(folder, study_workload(every), rungs=RUNGS)
        ours, _ = _rungway(folder, "out")
        click.echo(f"rungway run: {ours:.1f} s; resumed with nothing to do: {_rungway(folder, 'out')[0]:.1f} s")
        theirs, _ = _watch(folder, "-m", f"{__package__}.sweep", "peer", str(every))
        click.echo(f"peer script: {theirs:.1f} s; rungway is {theirs / ours:.2f}x as fast")
        for rung in RUNGS:
            store, expected = open_run(folder / "out").activations(rung=rung), np.load(folder / f"{rung}.npy")
            found = store.pooled.values[np.lexsort((store.message_index, store.conversation_id.values.astype(int))), 0]
            click.echo(f"{rung}: {np.linalg.norm(found - expected) / np.linalg.norm(expected):.2%} from the peer's")


@main.command(hidden=True)
@click.argument("every", type=int)
def peer(every: int) -> None:
    """Loads, quantizes, captures and saves each rung. It is handed tokens, and makes no report."""
    conversations = study_workload(every)
    for rung in RUNGS:
        model = AutoModelForCausalLM.from_pretrained("model", dtype=torch.bfloat16, device_map=DEVICE)
        if rounding := parse_rounding(rung):
            quantize(model.model.layers[: LAYER + 1], rounding)
        np.save(rung, tuned_transformers(model, conversations, LAYER))


@main.command()
@click.argument("sizes", nargs=-1, type=int)
def memory(sizes: tuple[int, ...]) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder, study = Path(temporary), study_workload(vocab=1000)
        build_model(folder, TINY)
        safetensors.numpy.save_file({"d": np.ones(TINY["hidden_size"])}, folder / "d.safetensors")
        for size in sizes or (1_000, 10_000):
            conversations = (study[number * 7 % len(study)] for number in range(size))
            write_config(folder, conversations, rungs=RUNGS[:2], layers=[0], directions={"d": "d.safetensors"})
            seconds, peak = _rungway(folder, f"out-{size}")
            click.echo(f"{size:,} conversations: driver's peak memory {peak / 1e6:,.0f} MB, {seconds:.0f} s")


if __name__ == "__main__":
    main()
