"""Writes a rung as a checkpoint, so that every engine runs the same weights."""

import shutil
from pathlib import Path
from typing import Any

import torch
from transformers import GenerationConfig

from .checkpoints import MORE_TOKENIZER_FILES, PROCESSOR_FILES, TOKENIZER_FILES, matching
from .errors import Unusable
from .models import load_model
from .rungs import Rung

FILE_SIZE = "2GB"
COPIED = (*TOKENIZER_FILES, *MORE_TOKENIZER_FILES, *PROCESSOR_FILES, "generation_config.json")


def export(source_folder: Path, rung: Rung, into: Path) -> dict[str, Any]:
    """Write the weights that capture computes with, in the source's own layout, and say what rounding did."""
    if into.resolve() == source_folder.resolve():
        raise Unusable(f"exporting {rung.name} to {into} would overwrite the model that it is made from")
    model, counts = load_model(source_folder, rung, [torch.device("cpu")])
    # transformers refuses to save some published sampling settings, so the source's own file is copied instead.
    model.generation_config = GenerationConfig(eos_token_id=model.generation_config.eos_token_id)
    model.save_pretrained(into, max_shard_size=FILE_SIZE)
    for path in matching(source_folder, COPIED):
        copy = into / path.relative_to(source_folder)
        copy.parent.mkdir(exist_ok=True)
        shutil.copyfile(path, copy)
    return counts
