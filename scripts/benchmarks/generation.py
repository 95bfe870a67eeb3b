"""Generation against an engine's own batch call on the same work, and the engines' agreement with capture.

python -m rungway.scripts.benchmarks.generation speed vllm
python -m rungway.scripts.benchmarks.generation substrate transformers --text README.md
"""

import argparse
import json
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

from ...capture.checkpoints import locate, weights_folder
from ...capture.export import export
from ...capture.generation.records import Dialogue, Sampling, Speaker
from ...capture.generation.talker import Talker
from ...capture.generation.vllm_backend import import_vllm
from ...capture.models import read
from ...capture.rungs import DTYPES, Rung, Source, parse_quantizer
from ...capture.spans import load_tokenizer
from ...capture.substrate import echo_by_capture
from ...cluster.scratch import scratch_folder

TOPICS = ("tides", "bread", "chess", "glaciers", "bees", "maps", "rust", "violins", "deserts", "clocks")
FORMS = ("a short poem", "a riddle", "an explanation for a child", "a list of three facts")
REJECTION = "That is not what I asked for, and it reads badly. Try again."
Batch = Callable[[list[list[int]], Sequence[int]], list[list[int]]]  # from prompts and seeds to replies
GPUS = [torch.device("cuda", n) for n in range(torch.cuda.device_count())]


def workload(items: int, samples: int, turns: int) -> list[Dialogue]:
    dialogues = []
    for item in range(items):
        task = f"Task {item}: write {FORMS[item // len(TOPICS) % len(FORMS)]} about {TOPICS[item % len(TOPICS)]}."
        script = [{"role": "user", "content": text} for text in [task, *[REJECTION] * (turns - 1)]]
        dialogues += [Dialogue(str(item), sample, sample, script) for sample in range(samples)]
    return dialogues


def turn_by_turn(batch: Batch, tokenizer: Any, dialogues: Sequence[Dialogue]) -> int:
    """What a person would write: one batch for each turn. Gives the tokens generated."""
    chats: list[list[Any]] = [[] for _ in dialogues]
    generated = 0
    for turn in range(len(dialogues[0].script)):
        for chat, dialogue in zip(chats, dialogues, strict=True):
            chat.append(dialogue.script[turn])
        prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]
        for chat, reply in zip(chats, batch(prompts, [dialogue.seed for dialogue in dialogues]), strict=True):
            chat.append({"role": "assistant", "content": tokenizer.decode(reply, skip_special_tokens=True)})
            generated += len(reply)
    return generated


def vllm_batch(llm: Any, sampling: Sampling, prompts: list[list[int]], seeds: Sequence[int]) -> list[list[int]]:
    settings = [import_vllm().SamplingParams(**asdict(sampling), seed=seed, detokenize=False) for seed in seeds]
    outputs = llm.generate([{"prompt_token_ids": prompt} for prompt in prompts], settings, use_tqdm=False)
    return [list(output.outputs[0].token_ids) for output in outputs]


def generate_batch(
    model: Any, tokenizer: Any, sampling: Sampling, prompts: list[list[int]], seeds: Sequence[int]
) -> list[list[int]]:
    torch.manual_seed(seeds[0])
    inputs = tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt").to(model.device)
    settings = {"temperature": sampling.temperature, "top_p": sampling.top_p, "top_k": 0, "repetition_penalty": 1.0}
    drawn = model.generate(**inputs, do_sample=True, max_new_tokens=sampling.max_tokens, **settings)
    stop = tokenizer.eos_token_id
    return [
        row[: row.index(stop) + 1] if stop in row else row for row in drawn[:, inputs.input_ids.shape[1] :].tolist()
    ]


def cpu_seconds() -> float:
    """Of this process and vLLM's. On a busy machine it is steadier than the clock."""
    me = psutil.Process()
    return sum(sum(process.cpu_times()[:2]) for process in [me, *me.children(recursive=True)])


def speed(options: argparse.Namespace, source: Source, folder: Path) -> None:
    dialogues, sampling = workload(options.items, options.samples, options.turns), Sampling(max_tokens=options.tokens)
    tokenizer, context = load_tokenizer(source.folder), options.turns * (options.tokens + 64) + 64
    with closing(Talker(Speaker(options.engine, str(folder), source.folder, options.dtype, context=context))) as talker:
        llm = getattr(talker._backend, "llm", None)  # the peer uses the same vLLM, which fills the GPU
        if llm:
            batch = partial(vllm_batch, llm, sampling)
        else:
            batch = partial(
                generate_batch, read(folder, options.peer_dtype or options.dtype, GPUS), tokenizer, sampling
            )
        sides = {
            "rungway": lambda some: sum(sample.completion_tokens for sample in talker.converse(some, sampling)),
            "peer": partial(turn_by_turn, batch, tokenizer),
        }
        for side in sides.values():  # to warm it up
            side(workload(2, 2, 1))
        best = dict.fromkeys(sides, 0.0)
        for name in [*sides] * options.passes:
            if llm:
                llm.reset_prefix_cache()
            start, cpu = time.perf_counter(), cpu_seconds()
            tokens = sides[name](dialogues)
            seconds, cpu = time.perf_counter() - start, cpu_seconds() - cpu
            best[name] = max(best[name], tokens / seconds)
            print(f"{name}: {tokens} tokens in {seconds:.1f} s ({cpu:.1f} CPU-s)", flush=True)
        print(json.dumps({**talker.facts, "tokens_per_second": best, "ratio": best["rungway"] / best["peer"]}))


def substrate(options: argparse.Namespace, source: Source, folder: Path) -> None:
    text = options.text.read_text()[: options.characters]
    texts = [text[start : start + 1000] for start in range(0, len(text), 1000)]
    for name in options.rungs:
        rung = Rung(name, source, DTYPES.get(name, str(options.dtype)), parse_quantizer(name))
        with scratch_folder() as exported:
            export(folder, rung, exported)
            speaker = Speaker(options.engine, str(exported), source.folder, rung.dtype, context=2048)
            with closing(Talker(speaker)) as talker:
                spoken = talker.echo(texts)
        captured = echo_by_capture(folder, rung, [echo.tokens for echo in spoken], GPUS or [torch.device("cpu")])
        ours, theirs = (np.exp(-np.concatenate([echo.logprobs for echo in side]).mean()) for side in (captured, spoken))
        same = np.concatenate([np.equal(a.likeliest, b.likeliest) for a, b in zip(spoken, captured, strict=True)])
        print(
            f"{name}: perplexity {ours:.2f} by capture, {theirs / ours - 1:+.2%} by {options.engine} in "
            f"{talker.facts['dtype']}; top-1 agrees at {same.mean():.1%} of {len(same)} positions",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["speed", "substrate"])
    parser.add_argument("engine", choices=["transformers", "vllm"])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--peer-dtype", help="for `generate`, which is very slow in bf16 on most CPUs")
    for name, default in {"items": 20, "samples": 4, "turns": 3, "tokens": 32, "passes": 2, "characters": 3000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--rungs", nargs="+", default=["bf16", "rtn-w8", "rtn-w6", "rtn-w3"])
    parser.add_argument("--text", type=Path, default=Path("README.md"))
    options = parser.parse_args()
    source = locate(options.model, None, Path.cwd())
    (speed if options.measure == "speed" else substrate)(options, source, weights_folder(source))


if __name__ == "__main__":
    main()
