"""Reads which of two options a reply chooses. A mention is no choice, and where none is plain there is no guess."""

import re
from collections.abc import Sequence

_NAMED = "\ue000\ue001"  # characters of private use, which stand in for the options
_ARTICLE = r"(?:(?:an?|the)\s+)"
_OPTION = rf"[\s*\"'“]*{_ARTICLE}?[*\"'“]*([{_NAMED}])[*\"'”]*"
_BARE = re.compile(rf"\W*?(?:answer:)?{_OPTION}(?:[.,!]|\s+because\b|\s*\Z)", re.IGNORECASE)
_VERBS = r"prefer|choose|pick|go with|go for|rather have|opt for"
_SPEAKER = r"\bI(?:['’]d|['’]ll| would| will)?(?: definitely| probably| much)?"
_STATED = re.compile(rf"{_SPEAKER} (?:{_VERBS}){_OPTION}(?!\s*(?:(?:or|and)\b|/))", re.IGNORECASE)
_DOUBT = re.compile(r"\b(?:not|never|if|whether|cannot|dont)\b|n['’]t\b", re.IGNORECASE)
_SENTENCE = re.compile(r"[^.!?\n]+[.!?\n]*")
_MARKS = (("A", "B"), ("1", "2"))


def chosen_option(question: str, answer: str, options: Sequence[str]) -> int | None:
    """0 for the option shown first and 1 for the other. `answer` is the reply without its reasoning.

    It must state a choice, as in "I prefer tea", or begin with an option or its mark and name no other. All that it
    says in these ways must agree.
    """
    text = answer.strip()
    for place in sorted((0, 1), key=lambda place: -len(options[place])):  # the longer first: it may hold the other
        text = re.sub(_phrase(options[place]), _NAMED[place], text)
    sentences = (sentence for sentence in _SENTENCE.findall(text) if "?" not in sentence)
    stated = {name for sentence in sentences if not _DOUBT.search(sentence) for name in _STATED.findall(sentence)}
    if stated:
        return _only(set(map(_NAMED.index, stated)))
    opening = _marked(question, answer.strip(), options)
    if bare := _BARE.match(text):
        opening.add(_NAMED.index(bare[1]))
    return _only(opening | {place for place in (0, 1) if _NAMED[place] in text}) if opening else None


def _only(places: set[int]) -> int | None:
    return places.pop() if len(places) == 1 else None


def _phrase(option: str) -> str:
    """Without its article, and in any case but for a single letter."""
    words = re.sub(rf"^{_ARTICLE}", "", option.rstrip(".!?") or option, flags=re.IGNORECASE).split()
    return "(?i)" * (len(option) > 1) + r"(?<!\w)" + r"\s+".join(map(re.escape, words)) + r"(?!\w)"


def _marked(question: str, answer: str, options: Sequence[str]) -> set[int]:
    """For a question that lists `A) tea` and `B) coffee`, and an answer such as `B`."""
    for marks in _MARKS:
        listed = (rf"(?<!\w){mark}[).:]\s*{re.escape(option)}" for mark, option in zip(marks, options, strict=True))
        if all(re.search(pattern, question, re.IGNORECASE) for pattern in listed):
            found = re.match(rf"\W*(?:(?:option|answer)\W*)?({'|'.join(marks)})(?:[).:,*]|\s*$|\s*\n)", answer, re.I)
            return {marks.index(found[1].upper())} if found else set()
    return set()
