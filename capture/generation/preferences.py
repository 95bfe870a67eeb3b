"""Reads which of two options a reply chooses. Where it is not plain, there is no choice, and never a guess."""

import re
from collections.abc import Sequence

from ..reasoning import CLOSE, OPEN

_SENTENCE_END = re.compile(r"[.!?]\s|\n")
_NEGATION = re.compile(r"\b(not|never|neither|nor|no|cannot|dislike|hate)\b|n['’]t\b", re.IGNORECASE)
_MARKS = (("A", "B"), ("1", "2"))


def chosen_option(question: str, reply: str, options: Sequence[str]) -> int | None:
    """0 for the option shown first and 1 for the other, from the reply's first sentence.

    That sentence must name one option alone and deny nothing, or begin with the mark that the question put before it.
    """
    answer = reply.rpartition(CLOSE)[2].strip()
    if answer.startswith(OPEN):  # it was cut off while reasoning
        return None
    sentence = _SENTENCE_END.split(answer, maxsplit=1)[0]
    named = set()
    for place in sorted((0, 1), key=lambda place: -len(options[place])):  # the longer first: it may hold the other
        sentence, count = re.subn(_phrase(options[place]), " ", sentence, flags=re.IGNORECASE)
        named |= {place} if count else set()
    if _NEGATION.search(sentence):
        return None
    if len(chosen := named | _marked(question, answer, options)) == 1:
        return chosen.pop()
    return None


def _phrase(option: str) -> str:
    words = (option.rstrip(".!?") or option).split()
    body = r"\s+".join(map(re.escape, words))
    if len(option) == 1:  # the option A is not the article, nor I the pronoun
        return rf"(?<!\w)(?-i:{body})(?!\w|['’]|\s+[a-z])"
    return rf"(?<!\w){body}(?!\w)"


def _marked(question: str, answer: str, options: Sequence[str]) -> set[int]:
    """For a question that lists `A) tea` and `B) coffee`, and an answer such as `B`."""
    for marks in _MARKS:
        listed = (rf"(?<!\w){mark}[).:]\s*{re.escape(option)}" for mark, option in zip(marks, options, strict=True))
        if all(re.search(pattern, question, re.IGNORECASE) for pattern in listed):
            found = re.match(rf"\W*(?:(?:option|answer)\W*)?({'|'.join(marks)})(?:[).:,*]|\s*$|\s*\n)", answer, re.I)
            return {marks.index(found[1].upper())} if found else set()
    return set()
