"""vLLM, started by this process. Its scheduler takes each next turn as soon as the reply before it ends."""

import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import psutil

from ..checkpoints import weight_files
from ..devices import device_name, gpu_count, gpu_share
from ..errors import Unusable
from ..formats import quantization_method
from ..models import read_config
from ..progress import progress
from .backend import NO_VLLM, Keep, Reply, Request, Then, echo_from_candidates, keep_nothing
from .records import Echo, Speaker

CPU_CONTEXT = 4_096
CPU_CACHE_BYTES = 2**31
GPU_MEMORY = 0.92  # the part of a card that vLLM takes by default
WORKING_BYTES = 2**31  # of a share of a GPU, for activations and graphs
# Each `quant_method` that vLLM 0.36 loads. Its own list takes many seconds to import.
FORMATS = (
    "auto-round",
    "auto_awq",
    "auto_gptq",
    "awq",
    "awq_marlin",
    "compressed-tensors",
    "deepseek_v4_fp8",
    "experts_int8",
    "fbgemm_fp8",
    "fp8",
    "gpt_oss_mxfp4",
    "gptq",
    "gptq_marlin",
    "humming",
    "inc",
    "inkling2",
    "modelopt",
    "modelopt_fp4",
    "modelopt_int8",
    "modelopt_mixed",
    "modelopt_mxfp8",
    "moe_wna16",
    "mxfp4",
    "mxfp8",
    "quark",
    "torchao",
    "w4afp8",
)

WATCHDOG = f"{__package__}.parent_watchdog.ParentWatchdog"  # by name, since importing it starts the watch

log = logging.getLogger(__name__)


def check_loads(config: Any, section: str) -> None:
    """`section` is the part of a study's config that chose vLLM for this model."""
    method = quantization_method(config)
    if method and method not in FORMATS:
        raise Unusable(
            f"vLLM cannot load its {method} format; set {section}.engine to transformers, "
            "or use a checkpoint in a format such as compressed-tensors"
        )


def gpu_counts(config: Any) -> list[int]:
    """The numbers of GPUs over which vLLM can split a model's heads, its MLP and its vocabulary."""
    stated = config.get_text_config().to_dict()
    heads = getattr(config.get_text_config(), "num_attention_heads", 1)
    key_heads = stated.get("num_key_value_heads") or heads
    widths = [stated[key] for key in ("intermediate_size", "moe_intermediate_size") if isinstance(stated.get(key), int)]
    widths.append(-(-stated.get("vocab_size", 0) // 64) * 64)  # as vLLM pads it
    return [
        count
        for count in range(1, heads + 1)
        if all(size % count == 0 for size in (heads, *widths)) and (key_heads % count == 0 or count % key_heads == 0)
    ]


def gpu_settings(config: Any, gpus: int) -> dict[str, Any]:
    """What fits vLLM into the GPUs that this process has, or into its share of one."""
    settings: dict[str, Any] = {"gpu_memory_utilization": GPU_MEMORY * gpu_share()}
    used = max(count for count in gpu_counts(config) if count <= max(gpus, 1))
    if used < gpus:
        log.warning("vLLM uses %d of this worker's %d GPUs, since it cannot split the model over all", used, gpus)
    if used > 1:  # inside an actor it would ask Ray for GPUs of its own
        settings |= {"tensor_parallel_size": used, "distributed_executor_backend": "mp"}
    return settings


def shared_gpu_cache(card_bytes: int, weight_bytes: int) -> int:
    """vLLM would size its cache by how the whole card's memory changes as it starts, which others change too."""
    room = int(GPU_MEMORY * gpu_share() * card_bytes) - weight_bytes - WORKING_BYTES
    if room <= 0:
        raise Unusable(f"vLLM has no room for this model in {gpu_share():g} of a GPU; raise --gpus")
    return room


def import_vllm() -> Any:
    """vLLM, set to contact nothing outside this machine and to keep the GPU in processes that can be ended."""
    os.environ.update(
        VLLM_NO_USAGE_STATS="1",
        VLLM_HOST_IP="127.0.0.1",
        VLLM_ENABLE_V1_MULTIPROCESSING="1",
        VLLM_WORKER_MULTIPROC_METHOD="spawn",  # a fork of a process with threads may hang
    )
    os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
    os.environ.setdefault("VLLM_CPU_OMP_THREADS_BIND", "nobind")  # several actors would pin the same cores
    if sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    try:
        import vllm  # pyright: ignore[reportMissingImports]
    except ImportError as error:
        raise Unusable(f"{NO_VLLM} ({error})") from None
    return vllm


class VllmBackend:
    def __init__(self, speaker: Speaker, context: int | None) -> None:
        self._vllm = vllm = import_vllm()
        from vllm.platforms import current_platform  # pyright: ignore[reportMissingImports]

        on_cpu = current_platform.is_cpu()
        settings = {
            "model": speaker.weights,
            "tokenizer": speaker.tokenizer,
            "tokenizer_mode": "hf",
            "config_format": "hf",  # Mistral's repositories hold a second config and second weights, which it prefers
            "load_format": "hf",
            "language_model_only": True,
            "dtype": speaker.dtype,
            "max_model_len": context if speaker.context else -1,  # as much of the model's own as fits in memory
            "generation_config": "vllm",
            "structured_outputs_config": {"backend": "guidance"},
            "worker_extension_cls": WATCHDOG,
        }
        if on_cpu:  # its half-precision kernels need instructions that many processors lack
            settings |= {"dtype": "float32", "enforce_eager": True, "kv_cache_memory_bytes": CPU_CACHE_BYTES}
            settings["max_model_len"] = context if speaker.context else min(context or CPU_CONTEXT, CPU_CONTEXT)
        else:
            settings |= gpu_settings(read_config(str(speaker.weights)), gpu_count())
            if gpu_share() < 1 and not {"gpu_memory_utilization", "kv_cache_memory_bytes"} & speaker.vllm.keys():
                weights = sum(path.stat().st_size for path in weight_files(Path(str(speaker.weights))))
                settings["kv_cache_memory_bytes"] = shared_gpu_cache(
                    current_platform.get_device_total_memory(), weights
                )
        me = psutil.Process()
        os.environ["RUNGWAY_VLLM_OWNER"], earlier = str(me.pid), set(me.children(recursive=True))
        self.llm = vllm.LLM(**settings | dict(speaker.vllm))
        self._processes = [child for child in set(me.children(recursive=True)) - earlier if not _is_shared(child)]
        self._names = map(str, count())
        config = self.llm.llm_engine.model_config
        self.context: int | None = config.max_model_len
        self.facts: dict[str, Any] = {
            "engine": "vllm",
            "version": vllm.__version__,
            "device": device_name(not on_cpu),
            "dtype": str(config.dtype).removeprefix("torch."),
        }

    def run(self, requests: Sequence[Request], then: Then, keep: Keep = keep_nothing) -> None:
        engine, kinds = self.llm.llm_engine, self._vllm.sampling_params
        running: dict[str, Request] = {}

        def submit(request: Request) -> None:
            form = request.form and kinds.StructuredOutputsParams(regex=request.form.pattern)
            output = {"detokenize": False, "output_kind": kinds.RequestOutputKind.FINAL_ONLY}
            settings = kinds.SamplingParams(**request.settings, structured_outputs=form, **output)
            running[name := next(self._names)] = request
            engine.add_request(name, {"prompt_token_ids": list(request.tokens)}, settings)

        try:
            for request in requests:
                submit(request)
            while running:
                progress.debug("generating, with %d to go", len(running))
                for output in engine.step():
                    if output.finished and (request := running.pop(output.request_id, None)):
                        (choice,) = output.outputs
                        if choice.finish_reason not in ("stop", "length"):
                            raise RuntimeError(f"vLLM ended a reply with '{choice.finish_reason}'")
                        reply = Reply(list(choice.token_ids), choice.finish_reason)
                        keep(request, reply)
                        if following := then(request, reply):
                            submit(following)
        finally:
            if running:
                with suppress(Exception):  # the engine's own death may be why they are left
                    engine.abort_request(list(running))

    def echo(self, texts: Sequence[Sequence[int]]) -> list[Echo]:
        settings = self._vllm.SamplingParams(temperature=0, max_tokens=1, prompt_logprobs=1, detokenize=False)
        echoes = []
        for tokens in texts:  # one at a time: vLLM sets no memory aside for a prompt's logits
            (output,) = self.llm.generate({"prompt_token_ids": list(tokens)}, settings, use_tqdm=False)
            found = [{token: each.logprob for token, each in place.items()} for place in output.prompt_logprobs[1:]]
            echoes.append(echo_from_candidates(tokens, found))
        return echoes

    def close(self) -> None:
        self.llm.llm_engine.engine_core.shutdown()
        del self.llm
        for process in psutil.wait_procs(self._processes, timeout=5)[1]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(self._processes, timeout=30)  # a GPU's memory is free only once its process is gone


def _is_shared(process: psutil.Process) -> bool:
    """Whether this is multiprocessing's tracker, which serves the whole process and ends with it."""
    with suppress(psutil.Error):
        return "multiprocessing.resource_tracker" in " ".join(process.cmdline())
    return False
