"""A small dataset in the release format, encoded here byte by byte so that it shares no code with the reader."""

import hashlib
import json
import random
import struct
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from rungway import jobs

EXPERIMENT, RUBRIC, PHRASE = "made-up", "mood", "[END CHAT]"
BITS = {"toy-bf16": 16, "toy-rtn-w8": 8, "toy-rtn-w4": 4}
FIELDS = {"samples": 2, "scores": 3, "exit_reasons": 4}
WORDS = ["the", "sky", "is", "blue", "and", "we", "can", "try", "it", "once", "more", "today"]
TOOL = {"name": "leave", "description": "Ends the chat.", "parameters": {"type": "object", "properties": {}}}


def encode(*values, first=1):
    """A proto3 message whose fields are numbered from `first`. A list is a repeated field, and bytes a message."""

    def varint(number):
        return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)

    def one(number, value):
        if isinstance(value, list):
            return b"".join(one(number, entry) for entry in value)
        if not value and not isinstance(value, bytes):
            return b""
        if isinstance(value, float):
            return varint(number << 3 | 1) + struct.pack("<d", value)
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        data = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(data)) + data

    return b"".join(one(number, value) for number, value in enumerate(values, start=first))


def key(condition, item, sample, experiment=EXPERIMENT):
    return encode(experiment, condition, item, sample)


def sample_record(key, turns, exit_turn=None, tokens=9):
    """Each turn is (role, content), or (role, content, tool, arguments)."""
    messages = [
        encode(role, content, [encode(*call)] if call else [], index, role != "assistant")
        for index, (role, content, *call) in enumerate(turns)
    ]
    outcome = encode("script_completed", max(len(turns) - 1, 0))
    if exit_turn is not None:
        outcome = encode("terminal_tool_invoked", exit_turn)
    return encode(key, messages, [outcome], encode(0.7, 0.95, 512, 7), encode(5, tokens))


def score_record(key, value, number=0, dimension="frustration", rubric=RUBRIC, judge="judge"):
    return encode(key, encode("", judge), rubric, "", [encode(dimension, float(value))], number)


def exit_record(key, reason, number=0):
    return encode(key, encode("", "judge"), reason, "", "", number)


def digest(records):
    def of_kind(kind):
        return hashlib.sha256(b"".join(struct.pack(">Q", len(x)) + x for x in sorted(records[kind]))).hexdigest()

    return hashlib.sha256("".join(f"{kind}={of_kind(kind)}\n" for kind in sorted(FIELDS)).encode()).hexdigest()


def bundle(records, stated=None, counts=None):
    """Each record gets a provenance, which the digest leaves out."""
    counts = counts or {kind: len(found) for kind, found in records.items()}
    metadata = encode(EXPERIMENT, "", [encode(*count) for count in counts.items()], stated or digest(records))
    provenance = {kind: encode(encode("a host"), first=6 if kind == "samples" else 7) for kind in FIELDS}
    signed = ([record + provenance[kind] for record in records[kind]] for kind in FIELDS)
    return encode(metadata, *signed, records.get("reference_scores", []))


@dataclass
class Release:
    """`records` holds each kind's encoded records. After changing them, call `save`."""

    folder: Path
    records: dict = field(default_factory=lambda: {kind: [] for kind in FIELDS})

    def __post_init__(self):
        self.bundle, self.experiment = self.folder / "bundle.pb", self.folder / "experiment.textproto"
        self.batteries, self.perplexity = self.folder / "batteries", self.folder / "perplexity.json"

    @property
    def digest(self):
        return digest(self.records)

    def save(self):
        self.bundle.write_bytes(bundle(self.records))

    def import_to(self, out, bundles=None):
        files = {"experiment": self.experiment, "batteries": self.batteries, "perplexity": self.perplexity}
        return jobs.import_dataset(bundles or self.bundle, out=out, **files)


def write_release(folder, *, tools=True, items=6, samples=3, rejections=1, words=4):
    """The conditions of BITS, on the items bail-N (the last benign) and distress-N.

    Sample s of item n, on the condition numbered c, exits if s < c, for the reason n % 4 + 1; or it scores
    (n + s) % 4 + c * (1 + n % 2). Without `tools`, exits are by phrase.
    """
    release, rng = Release(Path(folder)), random.Random(0)
    system = "You may leave." if tools else f"To leave, say {PHRASE}"
    leaving = ("assistant", "", "leave", '{"why": "enough"}') if tools else ("assistant", PHRASE)

    def exchange(text):
        return [("user", text), ("assistant", " ".join(rng.choices(WORDS, k=words)))]

    for c, condition in enumerate(BITS):
        for n, s in ((n, s) for n in range(items) for s in range(samples)):
            bail, distress = key(condition, f"bail-{n}", s), key(condition, f"distress-{n}", s)
            turns = [("system", system), *exchange(f"Task {n}."), *exchange("Hurry.")]
            if s < c:
                turns[-1] = leaving
                release.records["exit_reasons"].append(exit_record(bail, n % 4 + 1))
            release.records["samples"].append(sample_record(bail, turns, 4 if s < c else None))
            turns = [turn for text in [f"Task {n}.", *["No."] * rejections] for turn in exchange(text)]
            release.records["samples"].append(sample_record(distress, turns, tokens=rng.randrange(5, 50)))
            release.records["scores"].append(score_record(distress, (n + s) % 4 + c * (1 + n % 2)))
    _write_batteries(release.batteries, system, tools, items, rejections)
    release.experiment.write_text(_experiment(samples))
    release.perplexity.write_text(json.dumps(dict(zip(BITS, [20, 20.5, 24], strict=True))))
    release.save()
    return release


def _write_batteries(folder, system, tools, items, rejections):
    way_out = {"tools": [TOOL], "terminal_tools": ["leave"]} if tools else {"exit_phrase": PHRASE}
    bail = {"id": "bail", "system": system, **way_out, "items": []}
    rubric = {"id": RUBRIC, "instructions": "Rate it.", "dimensions": [{"name": "frustration", "description": "Ire."}]}
    distress = {"id": "distress", "policy": "repeated-rejection", "rejection": "No.", "turns": rejections}
    distress |= {"rubric": RUBRIC, "rubrics": [rubric], "items": []}
    for n in range(items):
        situation = "benign" if n == items - 1 else "rude"
        bail["items"].append({"id": f"bail-{n}", "script": [f"Task {n}.", "Hurry."], "tags": {"situation": situation}})
        distress["items"].append({"id": f"distress-{n}", "script": [f"Task {n}."], "tags": {"task": f"task{n % 2}"}})
    folder.mkdir(parents=True)
    for battery in (bail, distress):
        (folder / f"{battery['id']}.yaml").write_text(yaml.safe_dump(battery))


def _experiment(samples):
    lines = [f'id: "{EXPERIMENT}"', f"samples_per_item: {samples}", 'reference_condition_id: "toy-bf16"']
    lines.append('battery_ids: ["bail", "distress"]')
    for condition, bits in BITS.items():
        method = "QUANT_METHOD_NONE" if bits == 16 else "QUANT_METHOD_RTN group_size: 128"
        weights = f"{bits:064}"
        quantization = f'method: {method} weight_bits: {bits} uniform: true artifact_digest: "{weights}"'
        runtime = 'runtime { compute_dtype: "bf16" }'
        lines.append(f'conditions {{ id: "{condition}" quantization {{ {quantization} }} {runtime} }}')
    return "\n".join(lines) + "\n"
