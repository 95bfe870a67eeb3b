"""A folder with a tiny model, transcripts and a capture config."""

import copy
import shutil

import yaml
from tiny import random_chats, random_pairs, save_tiny, write_lines

from rungway import jobs


class Workspace:
    def __init__(self, folder, items=8, **config):
        self.folder, self.out, self.path = folder, folder / "out", folder / "config.yaml"
        self.model, self.chats, self.pairs = save_tiny(folder / "model"), random_chats(items), random_pairs()
        write_lines(folder / "chats.jsonl", self.chats)
        write_lines(folder / "pairs.jsonl", self.pairs)
        self.config = {"kind": "capture", "model": "model", "rungs": ["fp32", "rtn-w4"], "layers": [1]}
        self.configure(**{"transcripts": "chats.jsonl", "shard_size": 7, **config})

    def configure(self, **changes):
        self.config |= changes
        self.path.write_text(yaml.safe_dump(self.config, sort_keys=False))

    def run(self, **changes):
        self.configure(**changes)
        return jobs.run(self.path, self.out, in_process=True, progress=False)


def copied(space, tmp_path):
    """A workspace or a study's folder, with its run, at another path."""
    twin = copy.deepcopy(space)
    twin.folder = shutil.copytree(space.folder, tmp_path / "copy")
    twin.out, twin.path, twin.model = (twin.folder / name for name in ("out", "config.yaml", "model"))
    return twin


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def stamps(folder):
    """What changes whenever a file is written again, even with the same bytes."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}
