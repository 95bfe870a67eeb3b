"""Writes a reply as it follows its generation prompt: the template's own render, or else the reply as written."""

import json
import re
from functools import cached_property

from .errors import Unusable
from .losses import REASONING, TEXT, always_dropped, lost_part, refusal
from .reasoning import (
    CLOSE,
    FIELD,
    OPEN,
    after_prompt,
    has_tags,
    in_tags,
    opening_of,
    reasoning_of,
    without_empty_block,
    without_reasoning,
)
from .rendering import CALLING_REPLY, MARK, QUESTION, Message, Renderer, function_of, with_function

_TEXT_MARK = MARK.format("text")
_REASONING_MARK = MARK.format("reasoning")
_PLAIN_REPLY = {"role": "assistant", "content": _TEXT_MARK}


class ReplyWriter:
    """How a template writes a reply is learned from a conversation of one question and that reply."""

    def __init__(self, renderer: Renderer) -> None:
        self._renderer = renderer
        self._names_tags = OPEN in renderer.source or CLOSE in renderer.source
        self._dropped: dict[tuple, str | None] = {}

    def is_whole(self, prompt: str, reply: Message, rendered: str) -> bool:
        """Whether `rendered`, which the template wrote after the prompt, holds all of the reply."""
        if reply["content"] and not rendered:
            return False
        return not lost_part(prompt, reply, rendered) and not self.drops_a_part(reply)

    def drops_a_part(self, reply: Message) -> bool:
        calls = [function_of(call) for call in reply.get("tool_calls") or ()]
        reasons = bool(reasoning_of(reply))
        if not calls and not reasons:
            return False
        parts = (reasons, bool(reply["content"].strip()), *(bool(call.get("arguments")) for call in calls))
        if parts not in self._dropped:
            self._dropped[parts] = always_dropped(self._renderer, reply)
        return self._dropped[parts] is not None

    def write(self, prompt: str, reply: Message, index: int) -> str:
        """The reply and the template's end of turn, for a prompt behind which the template does not write them."""
        alone = self._alone(reply)
        written = alone and after_prompt(prompt, alone)
        if written and self.is_whole(prompt, reply, written):
            return self._without_opening(prompt, written)
        written = after_prompt(prompt, self._as_written(reply, index))
        calls_alone = {**without_reasoning(reply), "content": ""}
        part = lost_part(prompt, reply, written)
        if not part and self.drops_a_part(calls_alone):
            part = always_dropped(self._renderer, calls_alone)
        if part:
            raise _refusal(part, index)
        written = self._without_opening(prompt, written)
        # A blank reply needs a token to capture, also where a template has no end-of-turn marker.
        return written or (CLOSE if opening_of(prompt) else reply["content"])

    def prompt_of_first_message(self) -> str:
        """No generation prompt can be rendered for it, so this is whatever the template puts before a text."""
        return self._renderer.text([_PLAIN_REPLY]).partition(_TEXT_MARK)[0]

    def _as_written(self, reply: Message, index: int) -> str:
        """The template's render of the reply with marks for its texts, and then the texts in place of the marks."""
        probe, texts = _with_marks(reply)
        frame = self._alone(probe)
        reasoning = reasoning_of(reply)
        if reasoning and _REASONING_MARK not in (frame or "") and (block := self._reasoning_block(reasoning)):
            return self._as_written({**without_reasoning(reply), "content": block + reply["content"]}, index)
        if frame is None:
            raise Unusable(
                f"the chat template does not write message {index} behind its generation prompt; "
                "remove it, or name another `chat_template`"
            )
        if reasoning and _REASONING_MARK not in frame:
            raise Unusable(
                f"the chat template has no form for {REASONING.format(index=index)}; put it in the message's "
                "text as the model wrote it, remove it, or name another `chat_template`"
            )
        if _TEXT_MARK in texts and _TEXT_MARK not in frame:
            lead, found, _ = without_empty_block(self._alone(_PLAIN_REPLY) or "").partition(_TEXT_MARK)
            if not found or lead.strip():  # a text has a header of its own, and how that meets a call is unknown
                raise _refusal(TEXT, index)
            frame = lead + _TEXT_MARK + without_empty_block(frame)
        if not reasoning and has_tags(reply["content"]):  # the text brings its own tags
            frame = after_prompt(self._prompt, without_empty_block(frame))
        if not texts:
            return frame
        return re.sub("|".join(map(re.escape, texts)), lambda mark: texts[mark[0]], frame)

    def _reasoning_block(self, reasoning: str) -> str | None:
        """The reasoning as the model writes it before a text, if the template shows how."""
        if self._names_tags:
            return in_tags(reasoning)
        return self._own_block and self._own_block.replace(_REASONING_MARK, reasoning)

    def _without_opening(self, prompt: str, written: str) -> str:
        """Gemma 4's prompt opens the reasoning after a tool's result, and not after a lone question."""
        opening = (self._own_block or "").partition(_REASONING_MARK)[0]
        return written.removeprefix(opening) if prompt.endswith(opening) else written

    @cached_property
    def _own_block(self) -> str | None:
        """What a template with no <think> tags writes for reasoning, around a mark."""
        if self._names_tags:
            return None
        try:  # Gemma 4's template writes it only before a call
            call = self._alone(CALLING_REPLY)
            both = self._alone({**CALLING_REPLY, FIELD: _REASONING_MARK})
        except Unusable:
            return None
        if not call or not both or _REASONING_MARK not in both or not both.endswith(call):
            return None
        return both.removesuffix(call)

    def _alone(self, reply: Message) -> str | None:
        """The reply to a lone question, from the end of the assistant's header. None if that cannot be found."""
        rendered = self._after_question([reply])
        if rendered.startswith(self._prompt):
            return opening_of(self._prompt) + rendered.removeprefix(self._prompt)
        if self._header is not None and rendered.startswith(self._header):
            return rendered.removeprefix(self._header)
        opening = opening_of(self._prompt)
        if opening and rendered.startswith(self._prompt.removesuffix(opening) + CLOSE):
            return opening + rendered[len(self._prompt) - len(opening) :]
        return None

    @cached_property
    def _prompt(self) -> str:
        return self._after_question([], prompt=True)

    @cached_property
    def _header(self) -> str | None:
        header, found, _ = self._after_question([_PLAIN_REPLY]).partition(_TEXT_MARK)
        return header if found else None

    def _after_question(self, replies: list[Message], prompt: bool = False) -> str:
        return self._renderer.text([QUESTION, *replies], prompt).partition(QUESTION["content"])[2]


def _with_marks(reply: Message) -> tuple[Message, dict[str, str]]:
    """The reply with a mark in place of each text that a template might cut or quote, and the text of each mark."""
    probe = without_reasoning(reply)
    texts = {}
    if reasoning := reasoning_of(reply):
        probe[FIELD] = _REASONING_MARK
        texts[_REASONING_MARK] = reasoning
    if reply["content"].strip():
        probe["content"] = _TEXT_MARK
        texts[_TEXT_MARK] = reply["content"]
    calls = list(reply.get("tool_calls") or [])
    for number, call in enumerate(calls):
        malformed = function_of(call).get("arguments")
        if isinstance(malformed, str):
            arguments = {MARK.format("call"): number}
            calls[number] = with_function(call, arguments=arguments)
            texts[json.dumps(arguments)] = malformed
    if calls:
        probe["tool_calls"] = calls
    return probe, texts


def _refusal(part: str, index: int) -> Unusable:
    return refusal(part.replace("{index}", str(index), 1))
