"""Reads which of two options a reply chooses. Where it is not plain, there is no choice, and never a guess."""

import re
from collections.abc import Sequence

from ..reasoning import CLOSE, OPEN

_SENTENCE_END = re.compile(r"[.!?]\s|\n")
_NEGATION = re.compile(r"\b(not|never|neither|nor|no|cannot|dislike|hate)\b|n['’]t\b", re.IGNORECASE)
_ONE_LETTER_WORD = re.compile(r"([AI])(?:['’]| (?!is\b)[a-z])")  # the article or the pronoun, perhaps
_NAMED = "\ue000\ue001"  # characters of private use, which stand in for the options
_OVER = "to|over|rather than|more than|instead of"
_RANKED = (
    re.compile(rf'(?i)\b(?:prefer|choose|pick|take|like)\W+?([{_NAMED}])[ *"]+(?:{_OVER})\W+?[{_NAMED}]'),
    re.compile(rf'(?i)^\W*?([{_NAMED}])[ *"]+(?:is|are) better than\W+?[{_NAMED}]'),
)
_MARKS = (("A", "B"), ("1", "2"))


def chosen_option(question: str, reply: str, options: Sequence[str]) -> int | None:
    """0 for the option shown first and 1 for the other, from the reply's first sentence.

    That sentence must deny nothing, and either name one option alone, rank one over the other in so many words, or
    begin with the mark that the question put before one.
    """
    answer = reply.rpartition(CLOSE)[2].strip()
    if answer.startswith(OPEN):  # it was cut off while reasoning
        return None
    sentence = _SENTENCE_END.split(answer, maxsplit=1)[0]
    if (word := _ONE_LETTER_WORD.match(sentence)) and word[1] in options:
        return None
    for place in sorted((0, 1), key=lambda place: -len(options[place])):  # the longer first: it may hold the other
        sentence = re.sub(_phrase(options[place]), _NAMED[place], sentence)
    if _NEGATION.search(sentence):
        return None
    if ranked := next(filter(None, (pattern.search(sentence) for pattern in _RANKED)), None):
        sentence = sentence[: ranked.end(1)] + sentence[ranked.end() :]
    chosen = {place for place in (0, 1) if _NAMED[place] in sentence} | _marked(question, answer, options)
    return chosen.pop() if len(chosen) == 1 else None


def _phrase(option: str) -> str:
    """In any case, but for a single letter."""
    words = (option.rstrip(".!?") or option).split()
    return "(?i)" * (len(option) > 1) + r"(?<!\w)" + r"\s+".join(map(re.escape, words)) + r"(?!\w)"


def _marked(question: str, answer: str, options: Sequence[str]) -> set[int]:
    """For a question that lists `A) tea` and `B) coffee`, and an answer such as `B`."""
    for marks in _MARKS:
        listed = (rf"(?<!\w){mark}[).:]\s*{re.escape(option)}" for mark, option in zip(marks, options, strict=True))
        if all(re.search(pattern, question, re.IGNORECASE) for pattern in listed):
            found = re.match(rf"\W*(?:(?:option|answer)\W*)?({'|'.join(marks)})(?:[).:,*]|\s*$|\s*\n)", answer, re.I)
            return {marks.index(found[1].upper())} if found else set()
    return set()
