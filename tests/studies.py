"""A folder with a simulation's config and a user's code."""

import textwrap

import yaml

from rungway import jobs

SCALAR = """
def simulate(rng, shift=0.0, n=5):
    x = rng.normal(shift, size=n)
    return {"mean": x.mean(), "positive": x.mean() > 0}
"""
BATCHED = """
def simulate(rng, size, shift=0.0, n=5):
    x = rng.normal(shift, size=(n, size))
    return {"mean": x.mean(axis=0), "positive": x.mean(axis=0) > 0}
"""


class Study:
    def __init__(self, folder, code=SCALAR, **config):
        self.folder, self.out, self.path = folder, folder / "out", folder / "config.yaml"
        self.config = {"kind": "simulation", "model": "study.py:simulate", "replications": 300, "seed": 1}
        self.write("study.py", code)
        self.configure(**config)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(textwrap.dedent(text))

    def configure(self, **changes):
        """None removes a key."""
        self.config = {key: value for key, value in (self.config | changes).items() if value is not None}
        self.path.write_text(yaml.safe_dump(self.config, sort_keys=False))

    def run(self, out="out", **changes):
        self.configure(**changes)
        return jobs.run(self.path, self.folder / out, in_process=True, progress=False)

    def results(self, out="out"):
        return (self.folder / out / "results.json").read_bytes()

    def receipts(self):
        """Each receipt, with what changes if it is written again."""
        return {path: path.stat().st_mtime_ns for path in (self.out / "job/receipts").rglob("*.json")}
