"""Format 1 keyed identities and a freeze's terms by English phrases. These tables describe stored files: never edit."""

from collections.abc import Mapping
from typing import Any

from ...capture.generation.records import SUMMED_SEEDS

# Keys that format 1 did not record. Each kind of job checks for itself that leaving them out did no harm.
ADDED_KEYS = (
    "arguments",
    "fields",
    "judge_max_model_len",
    "judge_template_files",
    "max_model_len",
    "replay_version",
    "rubrics",
    "served_model",
    "stop_tokens",
    "template_files",
)
RUBRICS = "the rubrics"  # a digest of Python's repr of them, which cannot be turned into the key `rubrics`

_KEYS = {
    "`chat_template`": "chat_template",
    "`controls`": "controls",
    "`ladders`": "ladders",
    "`layers`": "layers",
    "`pinned_perplexity`": "pinned_perplexity",
    "`pooling`": "last_token",
    "`template_date`": "template_date",
    "`template_kwargs`": "template_kwargs",
    "`texts`": "texts",
    "`token_vectors`": "token_vectors",
    "the Mode C batteries": "mode_c_batteries",
    "the Study 1 batteries": "study1_batteries",
    "the batteries": "batteries",
    "the batteries' items": "items",
    "the capture engine's version": "capture_version",
    "the dataset": "dataset",
    "the dataset digest": "dataset_digest",
    "the dataset's condition": "condition",
    "the experiment": "experiment",
    "the file of `ladders`": "ladders_file",
    "the file of contrast pairs": "contrast_pairs",
    "the file of the direction": "direction_file",
    "the files of `rubrics`": "rubric_files",
    "the files of `texts`": "text_files",
    "the generating engine": "engine",
    "the judge's `exit_prompt`": "exit_prompt",
    "the judge's `template_kwargs`": "judge_template_kwargs",
    "the judge's config and tokenizer": "judge_files",
    "the judge's engine": "judge_engine",
    "the judge's name on its server": "judge_served_model",
    "the judge's weights": "judge_weights",
    "the model": "model",
    "the model's config.json": "model_config",
    "the model's tokenizer or chat template": "tokenizer",
    "the model's weights": "weights",
    "the number of samples": "sample_count",
    "the parameters": "parameters",
    "the perplexities": "perplexities",
    "the pilot's samples and seed": "pilot",
    "the rung's dtype (for RTN, the reference's)": "dtype",
    "the rung's rounding": "rounding",
    "the rungs": "rungs",
    "the samples": "samples",
    "the sampling settings": "sampling",
    "the seed": "seed",
    "the seeds": "base_seed",
    "the transcripts": "transcripts",
    "the version of generation": "generation_version",
    "the version of rungway's simulation engine": "simulation_version",
}
_PREFIXES = {
    "the Mode C seed of ": "mode_c_seed:",
    "the Study 1 seed of ": "study1_seed:",
    "the contrast set ": "contrast_set:",
    "the direction ": "direction:",
    "the file ": "file:",
    "the recipe of ": "recipe:",
    "the source weights of ": "source_weights:",
}
_PHRASES = {key: phrase for phrase, key in _KEYS.items()}
_PHRASE_PREFIXES = {key: phrase for phrase, key in _PREFIXES.items()}


def stable_key(phrase: str) -> str:
    """A key that is already stable stays as it is."""
    return _renamed(phrase, _KEYS, _PREFIXES)


def upgraded(identity: Mapping[str, Any]) -> dict[str, Any]:
    stable = {stable_key(phrase): value for phrase, value in identity.items() if phrase != RUBRICS}
    if "base_seed" in stable:
        stable["seed_scheme"] = SUMMED_SEEDS
    return stable


def downgraded(identity: Mapping[str, Any]) -> dict[str, Any]:
    """The identity as format 1 had it, to recognize the receipts of a unit whose record is lost."""
    recorded = {key: value for key, value in identity.items() if key not in ADDED_KEYS}
    if recorded.get("seed_scheme") == SUMMED_SEEDS:
        del recorded["seed_scheme"]
    return {_renamed(key, _PHRASES, _PHRASE_PREFIXES): value for key, value in recorded.items()}


def _renamed(name: str, whole: Mapping[str, str], prefixes: Mapping[str, str]) -> str:
    if name in whole:
        return whole[name]
    for old, new in prefixes.items():
        if name.startswith(old):
            return new + name.removeprefix(old)
    return name
