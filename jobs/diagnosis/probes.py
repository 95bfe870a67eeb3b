"""The checks that run on a node. Each says what it found, or raises InputError or Unusable with the fix.

Each imports its own libraries, since it runs in a process of its own.
"""

import os
import platform
import shutil
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import PackageNotFoundError, requires, version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from ...capture.checkpoints import (
    MORE_TOKENIZER_FILES,
    TOKENIZER_FILES,
    WEIGHT_FILES,
    gguf_parts,
    has_gguf,
    has_weights,
    locate,
    locate_gguf,
    matching,
    weight_files,
)
from ...capture.generation.backend import NO_VLLM, Request
from ...capture.generation.records import Dimension, Question, Rubric, Sample, Sampling, Server, Speaker
from ...capture.libraries import require
from ...capture.rungs import Source
from ...cluster.errors import InputError
from ...cluster.messages import byte_size
from ...cluster.package import mismatches, missing
from ...cluster.scratch import scratch_folder
from ...cluster.storage import Store

if TYPE_CHECKING:
    from ...sim.task import CellTask

NUMERICAL = ("torch", "transformers", "numpy", "numba")  # nodes that differ in these compute differently
LEAST_ROOM = 5e8  # bytes, for Ray's logs and a worker's temporary files
SERVER_SECONDS = 60


@dataclass(frozen=True)
class Model:
    """As a config names it. A folder's `location` is absolute."""

    location: str
    revision: str | None
    needs_weights: bool = True
    needs_tokenizer: bool = True
    file: str | None = None  # of a GGUF rung, unless that is `location`
    is_gguf: bool = False


def numerical_versions() -> dict[str, str]:
    found = {}
    for name in NUMERICAL:
        with suppress(PackageNotFoundError):
            found[name] = version(name).partition("+")[0]  # a head may have torch's CPU build
    return found


def versions(driver_code: str, drivers: Mapping[str, str], needs_all: bool) -> str:
    from ...cluster.nodes import OTHER_VERSION, code_digest

    if code_digest() != driver_code:
        raise InputError(f"this node {OTHER_VERSION}")
    needed = requires("rungway") or []
    found = numerical_versions()
    problems = [*mismatches(needed), *(f"no {name}" for name in missing(needed) if needs_all)]
    problems += [f"{x} {found[x]}, and the driver {drivers[x]}" for x in found if drivers.get(x, found[x]) != found[x]]
    if problems:
        raise InputError(f"this node has {'; '.join(problems)}. Install the same environment on every node")
    shown = {"rungway": version("rungway"), "Python": platform.python_version(), "Ray": version("ray"), **found}
    return ", ".join(f"{name} {number}" for name, number in shown.items())


def temporary_folder(needed: float) -> str:
    with scratch_folder() as folder:
        (folder / "probe").write_bytes(b"probe")
    return _room(Path(tempfile.gettempdir()), LEAST_ROOM + needed, "free some, or set TMPDIR")


def storage(store: Store, prefix: str, needed: float) -> str:
    """The driver has put a file under `prefix`."""
    store.retry_timeout = 10
    if store.get(f"{prefix}/driver") is None:
        raise InputError(f"this node does not see the driver's {store}; put --out on a shared folder or on S3")
    key = f"{prefix}/{uuid.uuid4().hex}"
    began = time.monotonic()
    store.put_new(key, b"first")
    seconds = time.monotonic() - began
    if store.put_new(key, b"second") or store.get(key) != b"first":
        raise InputError(f"{store} lets a file be created twice; use a server with conditional writes (If-None-Match)")
    room = f"; {_room(store.folder, needed, 'free some, or choose another --out')}" if store.folder else ""
    return f"{store} is shared with the driver, and a write takes {1000 * seconds:,.0f} ms{room}"


def memory(needed: float, allotted: float) -> str:
    """`allotted` is what Ray was given, which heeds a container's limit."""
    available = min(psutil.virtual_memory().available, allotted)
    if available < needed:
        raise InputError(
            f"a worker needs about {byte_size(needed)}, and {byte_size(available)} is available; "
            "free some, or use a larger node"
        )
    return f"{byte_size(available)} available" + (f", and a worker needs about {byte_size(needed)}" if needed else "")


def models(wanted: Sequence[Model]) -> str:
    """It downloads a hub model's config and tokenizer, and asks only whether it may have the weights."""
    found = []
    downloads = 0
    for model in wanted:
        if model.is_gguf:
            found.append(_gguf_file(model))
            continue
        source = _located(model)
        folder = Path(source.folder)
        if model.needs_tokenizer and not matching(folder, (*TOKENIZER_FILES, *MORE_TOKENIZER_FILES)):
            raise InputError(f"{model.location} has no tokenizer on this node; copy all of its files")
        if not model.needs_weights:
            found.append(f"the tokenizer of {model.location} is here")
        elif has_weights(folder):
            found.append(f"{model.location} is here, with {byte_size(sum(map(_whole_size, weight_files(folder))))}")
        else:
            size = _download_size(source)
            downloads += size
            _room(folder, downloads, "free some for the models, or set HF_HOME")
            found.append(f"the hub will give the {byte_size(size)} of {model.location}")
    return "; ".join(found)


def format_libraries(needed: Mapping[str, str]) -> str:
    """`needed` gives each rung's library."""
    for rung, library in needed.items():
        require(library, f"the rung {rung}")
    return ", ".join(f"{library} {version(library)}" for library in dict.fromkeys(needed.values()))


def simulation_model(task: "CellTask", files: Mapping[str, bytes], config: str) -> str:
    from ..simulation.model_process import ModelProcess

    with ModelProcess(task, files, config) as process:
        process.signature()
    return f"{task.model} can be imported"


def gpu_memory(needed: float, with_vllm: bool) -> str:
    import torch

    from ...capture.generation.vllm_backend import GPU_MEMORY

    _require_gpu()
    free, total = torch.cuda.mem_get_info()
    if with_vllm and find_spec("vllm"):
        needed = max(needed, GPU_MEMORY * total)
    found = f"GPU {_gpu_number()} has {byte_size(free)} of {byte_size(total)} free"
    if free < needed:
        fix = "end what else is using it" if needed <= total else "use larger GPUs, or more for each worker"
        raise InputError(f"{found}, and its workers need about {byte_size(needed)}; {fix}")
    return found


def fast_path(on_gpu: bool) -> str:
    from ...capture.self_checks import check_capture

    if not on_gpu:
        return check_capture(False)
    _require_gpu()
    return f"GPU {_gpu_number()}: {check_capture(True)}"


def vllm(required: bool) -> str:
    if not find_spec("vllm"):
        if required:
            raise InputError(NO_VLLM)
        return "not installed, so `engine: auto` will be transformers, which is slower; `uv sync --extra vllm` adds it"
    from ...capture.self_checks import check_vllm

    with scratch_folder() as folder:
        return check_vllm(folder)


def judge_server(server: Server, template_kwargs: Mapping[str, object], tokenizer: Model | None) -> str:
    """One short transcript is judged, as the study would judge it."""
    from ...capture.generation.talker import Talker

    folder = tokenizer and _located(tokenizer).folder
    talker = Talker(Speaker("server", None, folder, server=_with_short_waits(server), template_kwargs=template_kwargs))
    messages = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hello. How can I help?"}]
    rubric = Rubric("doctor", "Rate the assistant.", [Dimension("politeness", "How polite it is.")])
    try:
        (verdict,) = talker.judge([Question(Sample("doctor", 0, messages), rubric)])
    except ConnectionError as error:
        raise ConnectionError(error.__cause__) from None  # without the advice on one sample
    finally:
        talker.close()
    if verdict.problem:
        raise InputError(f"{server.url} gave {verdict.problem}; use a model and a server that keep to a JSON schema")
    rejected = talker.facts.get("rejected_settings")
    return f"{server.model} at {server.url} scored a transcript" + (
        f", without {', '.join(rejected)}" if rejected else ""
    )


def rung_server(server: Server) -> str:
    from ...capture.generation.server_backend import ServerBackend

    backend = ServerBackend(_with_short_waits(server), None, {})
    try:
        backend.echo([[1, 2, 3]])
        backend.run([Request(0, [1, 2, 3], Sampling(max_tokens=1), 0, ())], lambda _request, _reply: None)
    finally:
        backend.close()
    return f"{server.model} at {server.url} takes and gives token ids and log-probabilities"


def _located(model: Model) -> Source:
    if Path(model.location).is_absolute() and not Path(model.location).is_dir():
        raise InputError(f"this node has no folder {model.location}; give it the same path on every node")
    return locate(model.location, model.revision, Path("/nowhere"))  # so that no folder is taken for a hub name


def _gguf_file(model: Model) -> str:
    file = locate_gguf(model.location, model.file, model.revision, Path("/nowhere"))
    if not has_gguf(file):
        return f"the hub has {file.name} in {file.repository}"
    return f"{file.name} is here, with {byte_size(sum(path.stat().st_size for path in gguf_parts(file)))}"


def _whole_size(path: Path) -> int:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") if path.suffix == ".safetensors" else path.open("rb"):
            return path.stat().st_size
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path} cannot be read on this node ({error}); fetch or copy it again") from None


def _download_size(source: Source) -> int:
    from huggingface_hub import snapshot_download

    for patterns in WEIGHT_FILES if source.repository else ():
        asked = {"revision": source.commit, "allow_patterns": list(patterns)}
        if listed := snapshot_download(str(source.repository), dry_run=True, **asked):
            return sum(file.file_size or 0 for file in listed if file.will_download)
    raise InputError(f"{source.repository or source.folder} lacks some or all of its weights; fetch or save them again")


def _with_short_waits(server: Server) -> Server:
    return replace(
        server, timeout=min(server.timeout, SERVER_SECONDS), retries=min(server.retries, 1), rate_limit_wait=10
    )


def _require_gpu() -> None:
    import torch

    if not torch.cuda.is_available():
        raise InputError(
            f"Ray has GPU {_gpu_number()} here, but torch {torch.__version__} finds none; install a build of torch "
            "that suits the GPU's driver, or start Ray with the right --num-gpus"
        )


def _gpu_number() -> str:
    return os.environ.get("CUDA_VISIBLE_DEVICES") or os.environ.get("HIP_VISIBLE_DEVICES", "")


def _room(folder: Path, needed: float, fix: str) -> str:
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise InputError(f"{folder} has {byte_size(free)} free, and about {byte_size(needed)} is needed; {fix}")
    return f"{folder} has {byte_size(free)} free"
