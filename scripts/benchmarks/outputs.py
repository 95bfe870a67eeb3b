"""`outputs` beside two transformers models and beside llama-perplexity, and a scan beside its rungs one by one."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch
from transformers import AutoModelForCausalLM

from ...capture.capturer import Capturer
from ...capture.checkpoints import weights_digest
from ...capture.packing import TokenSequence
from ...capture.quantize import quantize
from ...capture.rtn import Rtn
from ...capture.rungs import Rung, Source
from ...capture.self_checks import save_with_tokenizer
from ...capture.shards import SERIES, Tokenized
from ...capture.store import StoreLayout, output_rows
from ...capture.task import CaptureTask, Outputs
from ...jobs import open_run
from . import llama_cpp
from .measuring import fastest, rungway, usage
from .peers import two_models
from .rows import BenchmarkRow
from .synthetic import DEVICE, ON_GPU, build_model, write_config
from .workload import QWEN3_4B, SMOL, TokenizedChat, study_workload

SHAPE = QWEN3_4B if ON_GPU else {**QWEN3_4B, **SMOL, "vocab_size": 49_152, "num_hidden_layers": 30}
DTYPE = "bfloat16" if ON_GPU else "float32"
REFERENCE = "bf16" if ON_GPU else "fp32"
LONG_REPLY = 16_000


def _chats(every_on_a_gpu: int) -> list[TokenizedChat]:
    if ON_GPU:
        return study_workload(every_on_a_gpu)
    return study_workload(222, vocab=SHAPE["vocab_size"])[:4]


def _work(chats: Sequence[TokenizedChat]) -> str:
    tokens = sum(len(chat.tokens) for chat in chats)
    return f"{tokens:,} tokens, {SHAPE['num_hidden_layers']} layers of width {SHAPE['hidden_size']:,}, {DTYPE}"


def _require_same_kl(ours: float, theirs: float) -> None:
    if not abs(ours / theirs - 1) < 0.03:
        raise ArithmeticError(f"rungway's KL is {ours:.5g}, and the peer's {theirs:.5g}")


def _shard_runner(folder: Path, chats: Sequence[TokenizedChat], capturers: Sequence[Capturer]) -> Callable[[], float]:
    """Runs one shard through the reference and through rtn-w4 as workers do, and gives the mean of the turns' KL."""
    replays = sorted(
        (TokenSequence(np.array(x.tokens, np.int32), x.spans) for x in chats), key=lambda x: x[0].tobytes()
    )
    files = Tokenized(replays, {}, {group: [] for group in SERIES}, {}).files("inputs/0")
    turns = sum(len(chat.spans) for chat in chats)
    rows = output_rows([Tokenized.count_scored(files["inputs/0.json"])])
    layout = StoreLayout(
        "store", turns, turns, [SHAPE["num_hidden_layers"] // 2], SHAPE["hidden_size"], token_rows=rows
    )
    source = Source(str(folder / "model"))
    digest = weights_digest(folder / "model")
    rungs = [Rung(REFERENCE, source, DTYPE), Rung("rtn-w4", source, DTYPE, Rtn(4))]
    outputs = Outputs(rungs[0], digest, "states")

    def run() -> float:
        for capturer, rung in zip(capturers, rungs, strict=True):
            task = CaptureTask(rung, digest, "inputs", layout, {}, True, ON_GPU, outputs=outputs)
            files.update(capturer.run(task, 0, 0, files.__getitem__)[0])
        return float(np.frombuffer(files["store/kl/c/0"], np.float32, turns).mean())

    return run


def transformers(folder: Path) -> Iterator[BenchmarkRow]:
    """Both sides hold both models, and are timed on their second pass."""
    chats = _chats(8)
    build_model(folder, SHAPE)
    capturers = [Capturer(), Capturer()]
    run = _shard_runner(folder, chats, capturers)
    kl = run()
    ours = fastest(run, 1)
    if ON_GPU:
        held = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        _shard_runner(folder, [TokenizedChat(list(range(LONG_REPLY)), [(1, LONG_REPLY)])], capturers)()
        peak = torch.cuda.max_memory_allocated() - held
        logits = 2 * 2 * LONG_REPLY * SHAPE["vocab_size"]
        work = f"Memory beyond the weights for one reply of {LONG_REPLY:,} tokens"
        yield BenchmarkRow(
            work, f"{peak / 1e9:.1f} GB", f"both models' bf16 logits, {logits / 1e9:.1f} GB", logits / peak
        )
    for capturer in capturers:
        capturer.release()
    reference, rung = (
        AutoModelForCausalLM.from_pretrained(folder / "model", dtype=DTYPE, device_map=DEVICE) for _ in "ab"
    )
    quantize(rung.model.layers, Rtn(4))
    _require_same_kl(kl, float(two_models(reference, rung, chats).mean()))
    theirs = fastest(lambda: two_models(reference, rung, chats), 1)
    against = f"two transformers models, {theirs:.2f} s"
    yield BenchmarkRow(
        f"The reference and one rung: {_work(chats)}", f"{ours:.2f} s", against, theirs / ours, 2 if ON_GPU else None
    )


def _timed_run(folder: Path, chats: Sequence[TokenizedChat], **keys: Any) -> tuple[float, Path]:
    write_config(folder, chats, **keys)
    out = Path(tempfile.mkdtemp(dir=folder))
    return usage(rungway("run", "config.yaml", "--out", out, "--in-process"), cwd=folder).seconds, out


def llama_perplexity(folder: Path) -> Iterator[BenchmarkRow]:
    """A rung's time is from the difference between runs with one and with three copies of it."""
    if not shutil.which("llama-perplexity"):
        click.echo("outputs/llama-perplexity needs llama.cpp's programs on the PATH", err=True)
        return
    peer = llama_cpp.measure(folder)
    save_with_tokenizer(AutoModelForCausalLM.from_pretrained(llama_cpp.MODEL), folder / "model")
    copies = [{"name": f"q4_0-{number}", "checkpoint": str(peer.file)} for number in range(3)]
    three, _ = _timed_run(folder, peer.chats, rungs=["bf16", *copies], outputs=True)
    one, out = _timed_run(folder, peer.chats, rungs=["bf16", copies[0]], outputs=True)
    (found,) = open_run(out).results["outputs"]
    _require_same_kl(found["kl"], peer.kl)
    work = f"Each rung: SmolLM2-135M in Q4_0, {llama_cpp.CHUNKS} texts of {llama_cpp.CONTEXT} tokens"
    ours = (three - one) / 2
    target = 2 if torch.cpu._is_avx512_bf16_supported() else 1
    yield BenchmarkRow(work, f"{ours:.1f} s", f"llama-perplexity, {peer.seconds:.1f} s", peer.seconds / ours, target)
    both = peer.seconds + peer.reference_seconds
    yield BenchmarkRow("The reference and that rung, whole commands", f"{one:.1f} s", f"{both:.1f} s", both / one, None)
    disk = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    against = f"its logits, {peer.stored_bytes / 1e6:.0f} MB"
    yield BenchmarkRow("The run's folder", f"{disk / 1e6:.1f} MB", against, peer.stored_bytes / disk, 20)
    own = f"{found['kl']:.4f}, {found['flip_rate']:.1%}"
    against = f"{peer.kl:.4f}, {peer.flip_rate:.1%}"
    yield BenchmarkRow("KL, which may differ by 3%, and flips", own, against, 0.03 / abs(found["kl"] / peer.kl - 1))


def scan(folder: Path) -> Iterator[BenchmarkRow]:
    chats = _chats(32)
    build_model(folder, SHAPE)
    layers = range(SHAPE["num_hidden_layers"])
    listed = [{"name": f"layer-{layer}", "rung": "rtn-w4", "layers": [layer]} for layer in layers]
    ours, scanned = _timed_run(folder, chats, rungs=["fp32"], layers=[-1], scan="rtn-w4")
    theirs, one_by_one = _timed_run(folder, chats, rungs=["fp32", *listed], layers=[-1], outputs=True)
    for part, rung in zip(open_run(scanned).results["scan"], open_run(one_by_one).results["outputs"], strict=True):
        _require_same_kl(part["kl"], rung["kl"])
    against = f"its {len(listed)} rungs listed, {theirs:.1f} s"
    yield BenchmarkRow(f"A scan by layer, whole command: {_work(chats)}", f"{ours:.1f} s", against, theirs / ours, 1.7)


PARTS = {"transformers": transformers, "llama-perplexity": llama_perplexity, "scan": scan}
