"""The keys of units' identities and of a freeze's terms, and the words in which a message names each.

Stored runs hold the keys, so a key never changes. Its words may. A key such as `file:data.csv` is one of a family.
"""

from ...cluster.units import IdentityKeys
from .format1_keys import ADDED_KEYS, downgraded, upgraded

_WORDS = {
    # A model and its rungs
    "dtype": "the rung's dtype (for a GGUF file or a format made in memory, the reference's)",
    "model_config": "the model's config.json",
    "rounding": "the rung's rounding",
    "scope": "the rung's `layers` or `modules`",
    "steering": "the rung's `steer`",
    "steering_direction": "the direction that the rung steers along",
    "template_files": "the model's additional chat templates or tokenizer files",
    "tokenizer": "the model's tokenizer or chat template",
    "weights": "the model's weights",
    # Capture
    "capture_version": "the capture engine's version",
    "contrast_pairs": "the file of contrast pairs",
    "direction": "the direction {}",
    "direction_file": "the file of the direction",
    "float32": "whether it is the float32 floor",
    "is_reference": "which rung is the reference",
    "last_token": "`pooling`",
    "measure_pooling": "`measure_pooling`",
    "outputs_version": "how rungway computes outputs",
    "placebo": "the placebo's number",
    "placebo_version": "how rungway makes a placebo",
    "reference": "the reference",
    "replay_version": "how rungway reads and replays transcripts",
    "single_tokens": "`pooling` or `measure_pooling`",
    "transcripts": "the transcripts (more can be added as another file)",
    # Generation and judging
    "base_seed": "the seeds",
    "engine": "the generating engine",
    "exit_prompt": "the judge's `exit_prompt`",
    "generation_version": "the version of generation",
    "items": "the batteries' items",
    "judge_engine": "the judge's engine",
    "judge_files": "the judge's config and tokenizer",
    "judge_max_model_len": "the judge's `max_model_len`, on which a LongRoPE model's numbers depend",
    "judge_served_model": "the judge's name on its server",
    "judge_template_files": "the judge's additional chat templates or tokenizer files",
    "judge_template_kwargs": "the judge's `template_kwargs`",
    "judge_weights": "the judge's weights",
    "max_model_len": "`max_model_len`, on which a LongRoPE model's numbers depend",
    "rubrics": "the rubrics",
    "sample_count": "the number of samples",
    "samples": "the samples",
    "sampling": "the sampling settings",
    "seed_scheme": "how a request's seed is derived",
    "served_model": "the rung's `model` on its server",
    "stop_tokens": "the tokens that end a reply, in generation_config.json",
    # A freeze
    "contrast_set": "the contrast set {}",
    "ladders_file": "the file of `ladders`",
    "mode_c_batteries": "the Mode C batteries",
    "mode_c_seed": "the Mode C seed of {}",
    "pilot": "the pilot's samples and seed",
    "recipe": "the recipe of {}",
    "rubric_files": "the files of `rubrics`",
    "rungs": "the rungs",
    "source_weights": "the source weights of {}",
    "study1_batteries": "the Study 1 batteries",
    "study1_seed": "the Study 1 seed of {}",
    "text_files": "the files of `texts`",
    # A dataset
    "batteries": "the batteries",
    "condition": "the dataset's condition",
    "dataset": "the dataset",
    "dataset_digest": "the dataset digest",
    "experiment": "the experiment",
    "perplexities": "the perplexities",
    # A simulation
    "arguments": "the spelling of the parameters, which the model can tell (10 or 10.0, or the order of a mapping)",
    "captured": "`{}`, which the function uses",
    "file": "the file {}",
    "function": "the function",
    "model": "the model",
    "parameters": "the parameters",
    "seed": "the seed",
    "simulation_version": "the version of rungway's simulation engine",
    "warnings": "which warnings are errors, by `warnings` filters or `np.seterr`",
}


def wording(key: str) -> str:
    """A key without words of its own is a config's key, and is named as that."""
    family, _, member = key.partition(":")
    if family in _WORDS:
        return _WORDS[family].format(member)
    return key if "." in key else f"`{key}`"


KEYS = IdentityKeys(wording, upgraded, downgraded, ADDED_KEYS)
