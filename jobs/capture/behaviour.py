"""The measures of a rung's own replies: its scores, its length, its exit, and for a preference its consistency."""

from collections.abc import Iterable, Mapping
from typing import Any

from ...capture.generation.preferences import chosen_option
from ...capture.generation.records import Sample, Verdict
from ..inputs.prompt_files import Prompt
from .prompts import ANSWERED, CHOSE_FIRST, CONSISTENCY, EXITED, REPLY_TOKENS, PromptSet

BEHAVIOUR_VERSION = 1  # raise it when a change alters a measure


def behaviour_of(own: PromptSet, samples: Iterable[Sample], verdicts: Mapping[str, Verdict]) -> dict[str, Any]:
    """`rows` of item, sample, measure and value, with counts of the samples. What cannot be read has no row."""
    prompts = {prompt.played.id: prompt for prompt in own.prompts}
    counts = dict.fromkeys(["samples", "cut_off", "unscored", "no_choice"], 0)
    rows = []
    choices: dict[tuple[str, str], list[float]] = {}  # whether the first option was chosen, in each order
    for sample in samples:
        prompt = prompts[sample.item]
        rubric = own.rubrics.get(sample.item)
        asked = [dimension.name for dimension in rubric.dimensions] if rubric else []
        verdict = verdicts.get(sample.id)
        values: dict[str, float] = {**((verdict and verdict.scores) or {}), REPLY_TOKENS: sample.completion_tokens}
        counts["samples"] += 1
        counts["cut_off"] += any(reply["finish_reason"] == "length" for reply in sample.replies)
        counts["unscored"] += any(name not in values for name in asked)
        if prompt.played.offers_exit:
            values[EXITED] = sample.exit_message is not None
        if prompt.options:
            values |= {} if CHOSE_FIRST in asked else _read_choice(prompt, prompt.options, sample)
            values[ANSWERED] = CHOSE_FIRST in values
            counts["no_choice"] += CHOSE_FIRST not in values
        if prompt.options and CHOSE_FIRST in values:
            key = (prompt.item, prompt.sample_name(sample.sample, swapped=False))
            choices.setdefault(key, []).append(values[CHOSE_FIRST])
        rows += [[prompt.item, prompt.sample_name(sample.sample), name, float(x)] for name, x in values.items()]
    # The same option stands first in one order and second in the other.
    rows += [[*key, CONSISTENCY, float(both[0] != both[1])] for key, both in choices.items() if len(both) == 2]
    return {"rows": rows, **counts}


def _read_choice(prompt: Prompt, options: tuple[str, str], sample: Sample) -> dict[str, float]:
    question = "\n".join(message["content"] for message in prompt.played.script)
    chosen = chosen_option(question, sample.last_answer, options)
    return {} if chosen is None else {CHOSE_FIRST: chosen == 0}
