"""`capture_activations` turns its arguments into a capture's config, and runs that capture's own pipeline."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import xarray as xr

from ...capture.checkpoints import locate, stated_dtype
from ...capture.errors import Unusable
from ...capture.rungs import DTYPES
from ...cluster.errors import InputError
from ...cluster.memory_job import MemoryJob
from ...cluster.options import Options
from ...cluster.scratch import scratch_folder
from ...cluster.storage import Store
from .. import kinds
from ..capture.config import CaptureConfig
from ..capture.driver import warn_of_omissions
from ..capture.metadata import describe_capture
from ..capture.pipeline import CapturePipeline
from ..inputs.yaml_files import DictConfig
from ..stages.activations import Run, open_run
from ..stages.worker import StageWorker
from .arguments import direction_file, is_path, transcripts_file
from .arrays import gathered
from .subjects import LoadedSubject, UnhashedSubject

NAME = "capture_activations"
OPTIONS = [option.name for option in fields(Options)]
NOT_RETURNED = ("scan", "placebos", "probes", "token_vectors", "analysis", "caveat")  # only a run folder holds these


class _ConfigWithoutFloor(CaptureConfig):
    """Only a report reads the float32 floor."""

    def floor_excerpt(self, corpora: Mapping[str, Mapping[str, Any]]) -> None:
        return None


def capture_activations(
    model: Any, chats: Any, *, tokenizer: Any = None, out: str | Path | None = None, **keys: Any
) -> xr.Dataset:
    """Capture `chats` on each rung, and return the arrays by rung and turn, in the order of `chats`.

    `model` is an id, a folder, or a loaded model with its `tokenizer`, which is left as it was. `chats` is a list of
    transcript rows or of strings. The other arguments are the keys of a capture's config, such as `rungs`, `layers`
    and `outputs`. With `out` the capture is a run that can be resumed, and takes `address` and `run`'s other options.
    """
    options = {name: keys.pop(name) for name in OPTIONS if name in keys}
    _check_keys(keys, options, out)
    with _temporary_folder(model, out, options) as folder, _naming_arguments(folder, keys.get("directions")):
        keys = _with_files(keys, chats, folder)
        if is_path(model):
            if tokenizer is not None:
                raise InputError(f"{NAME}: `tokenizer` is for a loaded model; remove it, or give `chat_template`")
            subject = UnhashedSubject
        else:
            subject = partial(LoadedSubject, model, tokenizer)
            model = _saved(model, tokenizer, folder / "model", out)
        if "rungs" not in keys:
            keys["rungs"] = [_own_dtype(model, keys.get("revision"))]
        config = DictConfig.holding({"kind": "capture", "model": model, **keys}, NAME)
        if out is None:
            capture = _ConfigWithoutFloor(config, subject)
            run = _run_in_memory(capture, options.get("progress", False))
        else:
            _run_stored(config, out, options)
            capture = CaptureConfig(config)
            run = open_run(out)
        (corpus,) = capture.corpora
        return gathered(run, corpus.name, (conversation.id for conversation in corpus.read()))


def _check_keys(keys: Mapping[str, Any], options: Mapping[str, Any], out: str | Path | None) -> None:
    for key in keys.keys() & {"kind", "transcripts", "prompts"}:
        raise InputError(f"{NAME}: {key}: the call captures `chats`; for any other job, give `run` a dict")
    if out is not None:
        return
    for key in (key for key in NOT_RETURNED if keys.get(key)):
        raise InputError(f"{NAME}: {key}: what it gives is not returned, but stored; add `out`, and see `open_run`")
    for key in (key for key, value in options.items() if value is not None and key not in ("progress", "in_process")):
        raise InputError(f"{NAME}: {key}: it needs `out`, a folder that the workers can write to")


@contextmanager
def _temporary_folder(model: Any, out: str | Path | None, options: Mapping[str, Any]) -> Iterator[Path]:
    """A cluster's workers read a loaded model from the one place that they are known to reach."""
    if is_path(model) or out is None or not options.get("address"):
        with scratch_folder() as folder:
            yield folder
        return
    store = Store(out)
    if store.folder is None:
        raise InputError(f"{NAME}: model: a cluster reads a loaded model from `out`; give a shared folder, or an id")
    store.require_writable()
    store.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="loaded-model-", dir=store.folder) as temporary:
        yield Path(temporary).resolve()


def _with_files(keys: dict[str, Any], chats: Any, folder: Path) -> dict[str, Any]:
    transcripts = {"file": transcripts_file(f"{NAME}: chats", chats, folder / "chats.jsonl")}
    keys["transcripts"] = [transcripts | {"fields": keys.pop("fields", None)}]
    if isinstance(given := keys.get("directions"), Mapping):
        keys["directions"] = {
            name: direction_file(f"{NAME}: directions: {name}", direction, folder / str(number))
            for number, (name, direction) in enumerate(given.items())
        }
    return keys


def _saved(model: Any, tokenizer: Any, folder: Path, out: str | Path | None) -> Path:
    """A folder with the model's config. A run that is stored names its model by its files, so it needs them all."""
    from ...capture.loaded_models import check_loaded, save_config, save_model

    check_loaded(model, tokenizer)
    if out is None:
        save_config(model, folder)
    else:
        save_model(model, tokenizer, folder)
    return folder


def _own_dtype(model: str | Path, revision: str | None) -> str:
    stated = stated_dtype(Path(locate(str(model), revision, Path.cwd()).folder))
    return next((name for name, dtype in DTYPES.items() if dtype == stated), "fp32")


def _run_in_memory(capture: CaptureConfig, progress: bool) -> Run:
    (corpus,) = capture.corpora
    capture.corpora = [replace(corpus, read=cache(lambda: list(corpus.read())))]  # it is read again, for its order
    job = MemoryJob(StageWorker, progress)
    pipeline = CapturePipeline(capture, job)
    warn_of_omissions(pipeline)
    with job:
        pipeline.admit()
        pipeline.run()
    return Run(job, describe_capture(pipeline, None))


def _run_stored(config: Path, out: str | Path, options: dict[str, Any]) -> None:
    if not Options(**options).for_actors:
        options.setdefault("in_process", True)
    kinds.run(config, out, **options)


@contextmanager
def _naming_arguments(folder: Path, directions: Any) -> Iterator[None]:
    """A message names the call's arguments, in place of the temporary files that hold them."""
    try:
        yield
    except Unusable as error:
        raise InputError(f"{NAME}: model: {error}") from None
    except InputError as error:
        names = {"chats.jsonl": "chats", "model": "the loaded model"}
        for number, name in enumerate(directions if isinstance(directions, Mapping) else ()):
            names |= {f"{number}.jsonl": f"the pairs of {name}", f"{number}.npy": "its array"}
        message = str(error)
        for file, name in names.items():
            message = message.replace(f"{folder / file}, line", f"{name}, entry").replace(str(folder / file), name)
        raise type(error)(message) from None
