"""What each probe is to tell apart, from the values of its label."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...capture.labels import label_arrays, label_name, label_names, label_text
from ...cluster.errors import InputError
from ...cluster.messages import hint
from .config import CaptureConfig
from .spec import ProbeSpec

CORPUS = "corpus"  # a label that every row has
SAMPLE = "sample"  # another, such as chosen or rejected
MOST_CLASSES = 12
_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none"]  # among numbers or truth values
_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}


@dataclass(frozen=True)
class Target:
    """For each row: 1 in the positive class, 0 in the other, and NaN without the label."""

    name: str
    positive: str  # in words
    classes: np.ndarray


def probed_label(label: str, names: Sequence[str]) -> str:
    """The name in a store of the label that a config asks for."""
    if label_name(label) not in names and (own := label.strip().lower()) in (CORPUS, SAMPLE):
        return own
    if label_name(label) not in names:
        raise ValueError(f"no row has a plain field '{label}'; {hint(label, [*names, CORPUS])}")
    return label_name(label)


def targets(name: str, spec: ProbeSpec, values: Sequence[Any]) -> list[Target]:
    """Several values of text give a probe each, against the rest. Raises ValueError if they allow none."""
    texts = ["" if value != value else label_text(value).strip() for value in values]
    keys = np.array(list(map(_key, texts)), object)
    if all(key in _MISSING or _number(key) is not None for key in {*keys}):
        keys[np.isin(keys, _MISSING)] = ""
    spelled = {key: text for key, text in zip(keys[::-1], texts[::-1], strict=True) if key}
    known = keys != ""
    if len(spelled) < 2:
        raise ValueError(f"'{spec.label}' has the same value wherever it is given; a probe needs two")
    numbers = {key: _number(key) for key in spelled}
    numeric = None not in numbers.values()
    if spec.above is not None and not numeric:
        raise ValueError(f"`above` needs numbers, and '{spec.label}' holds text; use `positive`")
    if spec.above is not None or (numeric and len(spelled) > 2 and not spec.positive):
        given = np.array([numbers.get(key) for key in keys[known]], float)
        bar = _median_split(given) if spec.above is None else spec.above
        splits = {name: ([key for key, x in numbers.items() if x is not None and x > bar], f"above {bar:g}")}
    else:
        splits = dict(_splits(name, spec, spelled))
    for chosen, words in splits.values():
        if len({*chosen}) in (0, len(spelled)):
            raise ValueError(
                f"{'every' if chosen else 'no'} value of '{spec.label}' is {words}; a probe needs both kinds"
            )
    return [
        Target(own, words, np.where(known, np.isin(keys, chosen), np.nan)) for own, (chosen, words) in splits.items()
    ]


def check_probes(config: CaptureConfig, labels: Mapping[str, Mapping[str, np.ndarray]]) -> None:
    """`labels` are those of each file of transcripts. Scores are not known before the replies are."""
    by_corpus = dict(labels)
    scores = set()
    for name, own in config.prompts.sets.items():
        rows = [own.labels(prompt) for prompt in own.prompts]
        by_corpus[name] = label_arrays(label_names({field: None for row in rows for field in row}), rows)
        scores |= {label_name(dimension.name) for dimension in own.dimensions}
    names = sorted({*scores, *(label for own in by_corpus.values() for label in own)})
    for name, spec in config.spec.probes.items():
        try:
            label = probed_label(spec.label, names)
            if label == CORPUS:
                targets(name, spec, list(by_corpus))
            elif label not in (*scores, SAMPLE):
                targets(name, spec, [x for own in by_corpus.values() if label in own for x in own[label].tolist()])
        except ValueError as error:
            raise InputError(f"{config.subject.config}: probes: {name}: {error}") from None


def _splits(name: str, spec: ProbeSpec, spelled: Mapping[str, str]) -> Iterator[tuple[str, tuple[list[str], str]]]:
    if spec.positive:
        chosen = [_key(label_text(value).strip()) for value in spec.positive]
        for value in (value for value, key in zip(spec.positive, chosen, strict=True) if key not in spelled):
            fix = hint(label_text(value), sorted(spelled.values())[:MOST_CLASSES])
            raise ValueError(f"no row's '{spec.label}' is '{label_text(value)}'; {fix}")
        yield name, (chosen, " or ".join(spelled[key] for key in chosen))
    elif len(spelled) == 2:
        last = max(spelled, key=lambda key: (_number(key) or 0, key))
        yield name, ([last], spelled[last])
    elif len(spelled) <= MOST_CLASSES:
        yield from ((f"{name}={spelled[key]}", ([key], spelled[key])) for key in sorted(spelled))
    else:
        raise ValueError(f"'{spec.label}' has {len(spelled):,} values; name those of one class as `positive`")


def _median_split(values: np.ndarray) -> float:
    """The value that divides the rows most evenly into those above it and the others."""
    counts = Counter(values.tolist())
    levels = sorted(counts)[:-1]
    below = np.cumsum([counts[level] for level in levels])
    return levels[int(np.abs(below - len(values) / 2).argmin())]


def _key(text: str) -> str:
    """Alike for the spellings of one value: 1, "1", 1.0, true and Yes."""
    number = _number(text)
    return _TRUTH.get(text.casefold(), text.casefold()) if number is None else label_text(number)


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if abs(number) <= 2**53 else None
