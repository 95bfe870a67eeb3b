"""Finding a model's files and naming them by content, without loading them."""

import hashlib
import json
import os
import platform
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from glob import escape
from pathlib import Path
from typing import Any

from .errors import Unreachable, Unusable
from .progress import progress, reporting
from .rungs import GgufFile, Source

TOKENIZER_FILES = ("tokenizer*", "vocab.*", "merges.txt", "*_tokens*.json", "chat_template.*", "spiece.model")
MORE_TOKENIZER_FILES = ("additional_chat_templates/*.jinja", "tekken.json", "sentencepiece*.model", "*.tiktoken")
PROCESSOR_FILES = ("*processor_config.json",)  # of a multimodal model, which vLLM reads even for text
WEIGHT_FILES = (("model*.safetensors",), ("pytorch_model*.bin",))  # in transformers' order of preference
UNHASHED = "unhashed"  # in place of a digest of weights, for work that is not stored


def locate(location: str, revision: str | None, beside: Path) -> Source:
    """A folder (relative to `beside`) or a hub model, with its config and tokenizer on this machine."""
    folder = beside / Path(location).expanduser()
    if folder.is_dir():
        source = Source(str(folder.resolve()))
    elif location.startswith((".", "/", "~")):
        raise Unusable(f"there is no folder {folder}")
    else:
        folder = _download(location, revision, ("*.json", *TOKENIZER_FILES, *MORE_TOKENIZER_FILES))
        source = Source(str(folder), location, folder.name)
    if not (folder / "config.json").is_file():
        raise Unusable(
            f"'{location}' has no config.json, so transformers cannot load it; a rung may name a GGUF `file` in it"
        )
    return source


def locate_gguf(location: str, file: str | None, revision: str | None, beside: Path) -> GgufFile:
    """`location` itself, or `file` in that folder or hub repository."""
    path = beside / Path(location).expanduser()
    if file is None or path.is_dir():
        found = GgufFile(str((path / file if file else path).absolute()))
        gguf_parts(found)
    else:
        found = GgufFile(file, location, _download(location, revision, ["config.json"]).name)
        _require_on_hub(found)
    return found


def gguf_parts(file: GgufFile) -> list[Path]:
    """The file on this machine, downloading it if need be, and the other parts if it is split."""
    names = gguf_part_names(file)
    folder = _download(file.repository, file.commit, list(map(escape, names))) if file.repository else Path()
    for name in (name for name in names if not (folder / name).is_file()):
        raise Unusable(f"there is no file {name}{f' in {file.repository}' if file.repository else ''}")
    return [folder / name for name in names]


def gguf_part_names(file: GgufFile) -> list[str]:
    split = re.fullmatch(r"(.*)-\d{5}-of-(\d{5})\.gguf", file.name)
    if not split:
        return [file.name]
    return [f"{split[1]}-{part:05}-of-{split[2]}.gguf" for part in range(1, int(split[2]) + 1)]


def has_gguf(file: GgufFile) -> bool:
    """Whether it needs no download."""
    if not file.repository:
        return True
    from huggingface_hub import try_to_load_from_cache

    cached = (try_to_load_from_cache(file.repository, name, revision=file.commit) for name in gguf_part_names(file))
    return all(isinstance(path, str) for path in cached)


def _require_on_hub(file: GgufFile) -> None:
    if has_gguf(file):
        return
    from huggingface_hub import list_repo_files

    try:
        names = list_repo_files(str(file.repository), revision=file.commit)
    except OSError as error:
        raise Unreachable(f"the hub does not list the files of '{file.repository}' ({error})") from None
    if file.name not in names:
        others = ", ".join(name for name in names if name.endswith(".gguf")) or "no GGUF file"
        raise Unusable(f"there is no file {file.name} in {file.repository}, which has {others}")


def weights_folder(source: Source) -> Path:
    """The source's folder on this machine, downloading what it lacks."""
    folder = Path(source.folder)
    if source.gguf or source.loaded is not None:
        return _download(source.repository, source.commit, ["*.json"]) if source.repository else folder
    for patterns in WEIGHT_FILES:
        if source.repository:
            folder = _download(source.repository, source.commit, ("*.json", *patterns))
        if matching(folder, patterns):
            return folder
    raise Unusable(f"'{source.repository or folder}' has no model*.safetensors or pytorch_model*.bin")


def checked_folder(source: Source, digest: str) -> Path:
    """The source's folder on this machine, if its weights are those that the driver saw."""
    folder = weights_folder(source)
    place = source.gguf.name if source.gguf else folder
    progress.info("reading the weights in %s", place)
    if digest != UNHASHED and source_digest(source) != digest:
        raise Unusable(f"the weights in {place} on {platform.node()} are not those that the run began with")
    return folder


def source_digest(source: Source) -> str:
    """Of its weights, which are downloaded if they are not here."""
    return files_digest(gguf_parts(source.gguf)) if source.gguf else weights_digest(weights_folder(source))


def weights_digest(folder: Path) -> str:
    """SHA-256 over the bytes of the weight files, in name order."""
    return files_digest(next(files for patterns in WEIGHT_FILES if (files := matching(folder, patterns))))


def weight_files(folder: Path) -> list[Path]:
    return next((files for patterns in WEIGHT_FILES if (files := matching(folder, patterns))), [])


def has_weights(folder: Path) -> bool:
    """Whether all of them are here. A hub model's folder has none at first, and some during a download."""
    files = weight_files(folder)
    # Not Mistral's second index, of `consolidated` weights that are never downloaded.
    for index in matching(folder, [f"*model{files[0].suffix}.index.json"]) if files else ():
        with suppress(ValueError, KeyError):  # transformers will name a broken index
            if not all(
                (folder / name).is_file() for name in set(json.loads(index.read_bytes())["weight_map"].values())
            ):
                return False
    return bool(files)


def stated_config(folder: Path) -> dict[str, Any]:
    """What config.json says, read without transformers, which will name what is wrong with a broken one."""
    with suppress(ValueError, TypeError):
        return dict(json.loads((folder / "config.json").read_bytes()))
    return {}


def stated_dtype(folder: Path) -> str | None:
    config = stated_config(folder)
    return config.get("dtype") or config.get("torch_dtype")


def more_tokenizer_digests(folder: Path) -> dict[str, str] | None:
    """By name, since the name of an additional template decides which conversations it renders."""
    files = matching(folder, MORE_TOKENIZER_FILES)
    return {path.relative_to(folder).as_posix(): files_digest([path]) for path in files} or None


def matching(folder: Path, patterns: Sequence[str]) -> list[Path]:
    return sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()})


def files_digest(files: Sequence[Path]) -> str:
    """SHA-256 over the files' bytes, remembered for as long as their sizes and times stay the same."""
    seen = [(str(path.resolve()), (s := path.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for path in files]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rungway" / "digests"
    note = cache / hashlib.sha256(repr(seen).encode()).hexdigest()
    with suppress(OSError):
        if len(known := note.read_text()) == 64:
            return known
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            while block := file.read(2**24):
                digest.update(block)
    if sum(size for _, size, _, _ in seen) > 2**24:
        with suppress(OSError):  # a read-only home only costs the time
            cache.mkdir(parents=True, exist_ok=True)
            note.write_text(digest.hexdigest())
    return digest.hexdigest()


def _download_state(repository: str) -> Callable[[], str | None]:
    """It watches the cache, since this process may only be waiting for another's download of the same files."""
    from huggingface_hub.constants import HF_HUB_CACHE

    blobs = Path(HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "blobs")
    seen = None

    def state() -> str | None:
        nonlocal seen
        before = seen
        with suppress(OSError):  # a file was finished meanwhile
            seen = sum(512 * path.stat().st_blocks for path in blobs.glob("*"))
        return f"downloading {repository}, at {seen / 1e9:.2f} GB" if seen and before not in (None, seen) else None

    return state


def _download(repository: str, revision: str | None, patterns: Sequence[str]) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError
    from huggingface_hub.utils.tqdm import tqdm

    class Quiet(tqdm):
        """Hides the bar of a download that turns out to be in the cache."""

        def __init__(self, *args: object, **kwargs: object) -> None:
            super().__init__(*args, **{**kwargs, "delay": 2, "leave": False})

    try:
        with reporting(_download_state(repository)):
            folder = snapshot_download(repository, revision=revision, allow_patterns=list(patterns), tqdm_class=Quiet)
        return Path(folder)
    except (OSError, ValueError) as error:
        raise (Unreachable if isinstance(error, LocalEntryNotFoundError) else Unusable)(
            f"'{repository}' is neither a folder nor a model that the Hugging Face hub gives"
            f"{f' at revision {revision}' if revision else ''} ({str(error).strip().splitlines()[0]}); "
            "check the name, and log in if it is gated"
        ) from None
