"""The registered study's design as a preset, which a config fills with its own files and may extend."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from ...configs import EXAMPLES
from ..inputs.yaml_files import read_yaml
from .design import StudyDesign
from .rules import Rules

PRESET = EXAMPLES / "registered-study" / "config.yaml"
DIMENSION = Rules().dimension  # which the preset scores, and for which `rules.dimension` may name another


def key_of(collection: str) -> str:
    """Its name among a config's keys and a freeze's terms."""
    return collection.replace("-", "_")


@cache
def preset(dimension: str = DIMENSION) -> StudyDesign:
    document = _document(dimension)
    return StudyDesign.model_validate(document | {"directions": list(document["directions"])})


def from_preset(given: Mapping[str, Any]) -> dict[str, Any]:
    """A config laid over the preset. `study1`, `mode_c`, `contrasts` and `controls` go to their places in it."""
    rules = given.get("rules")
    document = _document(str(rules.get("dimension", DIMENSION)) if isinstance(rules, dict) else DIMENSION)
    for name, collection in document["collections"].items():
        collection["batteries"] = given.get(key_of(name)) or []
    if isinstance(contrasts := given.get("contrasts"), dict):
        document["directions"] |= {name: path for name, path in contrasts.items() if name in document["directions"]}
    document["control"]["splits"] = given.get("controls")
    return {"mode_c": []} | _laid_over(document, given)


def with_design_terms(terms: Mapping[str, Any], dimension: str) -> dict[str, Any]:
    """A freeze that states no design, as the published one does not, was made under the preset."""
    return dict(terms) if "design.endpoints" in terms else preset(dimension).terms() | dict(terms)


def _document(dimension: str) -> dict[str, Any]:
    document = {key: value for key, value in read_yaml(PRESET).items() if key in StudyDesign.model_fields}
    for collection in document["collections"].values():
        del collection["batteries"]
    return _scoring(document, dimension)


def _scoring(entry: Any, dimension: str) -> Any:
    if isinstance(entry, dict):
        return {key: _scoring(value, dimension) for key, value in entry.items()}
    if isinstance(entry, list):
        return [_scoring(value, dimension) for value in entry]
    return dimension if entry == DIMENSION else entry


def _laid_over(base: Mapping[str, Any], given: Mapping[str, Any], depth: int = 0) -> dict[str, Any]:
    """Mappings are merged by name. Below the top, an entry that is left empty removes the preset's."""
    merged = dict(base)
    for key, value in given.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _laid_over(base[key], value, depth + 1)
        elif value is None and depth and key in base:
            del merged[key]
        else:
            merged[key] = value
    return merged
