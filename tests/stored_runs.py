"""The archives of tests/stored, and ways to leave one as a crash would have."""

import json
import tarfile
from pathlib import Path

import numpy as np
import yaml

from rungway import jobs
from rungway.cluster.storage import record

STORED = Path(__file__).with_name("stored")


def unpack(archive, folder):
    with tarfile.open(STORED / archive) as packed:
        packed.extractall(folder, filter="data")
    return folder


def resume(folder, **changes):
    """Run the archive's command again, perhaps with some keys of its config changed."""
    path, out = folder / "config.yaml", folder / "out"
    if not path.exists():
        design = {"experiment": "experiment.textproto", "batteries": "batteries", "perplexity": "perplexity.json"}
        return jobs.import_dataset(folder / "bundle.pb", out=out, **{key: folder / x for key, x in design.items()})
    if changes:
        path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | changes, sort_keys=False))
    return jobs.run(path, out, in_process=True, progress=False)


def mean_changes(results):
    """Each contrast's mean, but for R2c's, which 0.2.0 took from the exit call itself."""
    return np.array([row["mean"] for row in results["contrasts"] if row["endpoint"] != "R2c"], float)


def lose_shard(out, unit, number=0):
    receipt = out / f"job/receipts/{unit}/{number}.json"
    for name in json.loads(receipt.read_text())["record"]["files"]:
        (out / name).unlink()
    receipt.unlink()


def edit_facts(out, unit, number, **facts):
    receipt = out / f"job/receipts/{unit}/{number}.json"
    fields = json.loads(receipt.read_text())["record"]
    receipt.write_bytes(record(fields | {"facts": fields["facts"] | facts}))
