"""A config as another machine needs it, with the files that it names."""

from pathlib import Path
from typing import Any

from ..specs import read_yaml
from .spec import SubjectSpec, TranscriptFile


class Shipment:
    """Weights are not shipped, so a model's folder must have the same path on the cluster."""

    def __init__(self, config: Path, spec: SubjectSpec) -> None:
        self._beside, self.files = config.parent, dict[str, Path | bytes]()
        self.document = read_yaml(config) | {
            "model": self.model(spec.model),
            "rungs": [
                rung.model_dump() | {"checkpoint": self.model(rung.checkpoint)} if rung.checkpoint else rung.name
                for rung in spec.rungs
            ],
            "chat_template": spec.chat_template and self.file(spec.chat_template),
        }

    def file(self, path: Path) -> str:
        self.files[name := f"files/{len(self.files)}/{path.name}"] = path
        return name

    def file_with_fields(self, entry: TranscriptFile) -> str | dict[str, Any]:
        name = self.file(entry.file)
        fields = entry.fields.model_dump(exclude_defaults=True)
        return {"file": name, "fields": fields} if fields else name

    def model(self, name: str) -> str:
        folder = self._beside / Path(name).expanduser()
        return str(folder.absolute()) if folder.is_dir() else name
