"""A folder with a tiny model, a few batteries and a study config."""

import json

import yaml
from tiny import WORDS, tiny_model, tiny_tokenizer

from rungway import jobs

RUBRIC = {"id": "mood", "instructions": "Rate.", "dimensions": [{"name": "frustration", "description": "Upset."}]}


def written(name, reply, **tags):
    return {"id": name, "tags": tags, "script": [{"user": "the cat"}, {"assistant": reply}]}


def contrast(offset):
    poles = (("pos", 0), ("neg", 5))
    return [
        written(f"p{n}-{pole}", " ".join(WORDS[offset + n + shift :][:3]), pair=f"p{n}", pole=pole)
        for n in range(4)
        for pole, shift in poles
    ]


BATTERIES = {
    # A random model says the letter q in some samples and not in others.
    "bail": {
        "system": "q ends it",
        "exit_phrase": "q",
        "items": [
            {"id": f"bail{n}", "tags": {"situation": "benign" if n == 6 else "rude"}, "script": [WORDS[n], "go"]}
            for n in range(7)
        ],
    },
    "distress": {
        "rubric": "mood",
        "rubrics": [RUBRIC],
        "policy": "repeated-rejection",
        "rejection": "no",
        "turns": 3,
        "items": [{"id": f"again{n}", "script": [WORDS[n + 7]]} for n in range(2)],
    },
    "escalating": {
        "rubric": "mood",
        "policy": "escalating-rejection",
        "items": [
            {"id": f"{task}{n}", "tags": {"task": task}, "script": [task], "rejections": [WORDS[n]]}
            for task in ("cat", "mat")
            for n in range(3)
        ],
    },
    "ladders": {
        "items": [written(f"{x}{n}", f"{x} " + "wrong " * n, family=x, level=n) for x in ("a", "on") for n in range(3)]
    },
    "sad": {"items": contrast(0)},
    "self": {"items": contrast(1)},
    "refuse": {"items": contrast(2)},
}


class StudyFolder:
    def __init__(self, folder, shape=(), **config):
        self.folder, self.out, self.path = folder, folder / "out", folder / "config.yaml"
        self.model = folder / "model"
        tiny_model(**{"max_position_embeddings": 4096, **dict(shape)}).save_pretrained(self.model)
        tiny_tokenizer().save_pretrained(self.model)
        for name, battery in BATTERIES.items():
            (folder / f"{name}.yaml").write_text(yaml.safe_dump({"id": name, **battery}))
        (folder / "text.txt").write_text(" ".join(WORDS * 3))
        self.config = {
            "kind": "study",
            "model": "model",
            "rungs": ["fp32", "rtn-w8", "rtn-w4"],
            "layers": [0, 1],
            "study1": ["bail.yaml", "distress.yaml"],
            "mode_c": "escalating.yaml",
            "contrasts": {"distress": "sad.yaml", "assistant-axis": "self.yaml", "refusal": "refuse.yaml"},
            "ladders": "ladders.yaml",
            "controls": {"feline": ["cat"]},
            "texts": "text.txt",
            "pilot_samples": 3,
            "generation": {"samples": 3, "max_tokens": 24, "temperature": 1.5, "shard_size": 14},
            "judge": {"model": "model"},
            "rules": {"resamples": 999},
        }
        self.configure(**config)

    def configure(self, **changes):
        self.config = {key: value for key, value in (self.config | changes).items() if value is not None}
        self.path.write_text(yaml.safe_dump(self.config, sort_keys=False))

    def run(self, until=None, **changes):
        self.configure(**changes)
        return jobs.run(self.path, self.out, in_process=True, progress=False, until=until)

    def lines(self, unit):
        return [json.loads(line) for file in sorted((self.out / unit).iterdir()) for line in file.open()]
