"""Fields of a config that name a file or a model. Each finds itself beside the config, and ships itself."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, PlainSerializer, SerializationInfo, ValidationInfo


@dataclass
class JobBundle:
    """A config as another machine needs it, with each file that it names by its path there."""

    folder: Path  # the config's, here
    document: dict[str, Any] = field(default_factory=dict)
    files: dict[str, Path | bytes] = field(default_factory=dict)


def bundled(config: Path, spec: BaseModel) -> JobBundle:
    bundle = JobBundle(config.absolute().parent)
    bundle.document = spec.model_dump(mode="json", exclude_unset=True, context=bundle)
    return bundle


def model_location(name: str, beside: Path) -> str:
    """A folder's or a GGUF file's absolute path, or else the name as the hub's."""
    path = beside / Path(name).expanduser()
    return str(path.absolute()) if path.is_dir() or (path.suffix.lower() == ".gguf" and path.is_file()) else name


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path()) / path.expanduser()


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    return path


def _ship_file(path: Path, info: SerializationInfo) -> str:
    if not isinstance(bundle := info.context, JobBundle):
        return str(path)
    name = f"files/{len(bundle.files)}/{path.name}"
    bundle.files[name] = path
    return name


def _ship_model(name: str, info: SerializationInfo) -> str:
    return model_location(name, info.context.folder) if isinstance(info.context, JobBundle) else name


Shipped = PlainSerializer(_ship_file)

ConfigPath = Annotated[Path, AfterValidator(_beside_config)]
"""It is not shipped, so it must be the same on a cluster."""

File = Annotated[ConfigPath, AfterValidator(_existing), Shipped]

ModelName = Annotated[str, Field(min_length=1), PlainSerializer(_ship_model)]
"""A hub model, a folder or a GGUF file. Weights are not shipped, so they must have the same path on a cluster."""
