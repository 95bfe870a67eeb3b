"""A study's config as another machine needs it."""

from pathlib import Path
from typing import Any

from ..capture.shipment import Shipment
from ..specs import load_spec
from .given_freeze import frozen_files, read_freeze
from .spec import StudySpec


def portable(config: Path) -> tuple[dict[str, Any], dict[str, Path | bytes]]:
    """Like a model's folder, an imported dataset is not shipped, and must have the same path on the cluster."""
    spec = load_spec(config, StudySpec)
    shipment = Shipment(config, spec)
    document, judge = shipment.document, spec.judge
    document |= {key: list(map(shipment.file, getattr(spec, key))) for key in ("study1", "mode_c", "rubrics", "texts")}
    document |= {
        "contrasts": {name: shipment.file(path) for name, path in spec.contrasts.items()},
        "ladders": shipment.file(spec.ladders),
        "dataset": spec.dataset and str(spec.dataset),
        "judge": judge.model_dump(mode="json")
        | {
            "model": judge.model and shipment.model(judge.model),
            "exit_prompt": judge.exit_prompt and shipment.file(judge.exit_prompt),
        },
    }
    if spec.freeze:
        read_freeze(spec.freeze, [])
        frozen = {f"frozen/{name}": path for name, path in frozen_files(spec.freeze).items()}
        document["freeze"] = next(iter(frozen))
        shipment.files |= frozen
    return document, shipment.files
