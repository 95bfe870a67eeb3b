"""Between messages and tokens: the prompt for a reply, and the message that a reply stands for."""

import re
from collections.abc import Sequence
from functools import cached_property

from ..errors import Unusable
from ..reasoning import CLOSE, has_tags, opening_of
from ..replies import ReplyWriter
from ..templates import Template
from .calls import FORMATS, Call, Format, offered
from .records import Dialogue, Message

_MARK = "zqreplyqz"
_USER = {"role": "user", "content": "Hello."}
_REPLY = {"role": "assistant", "content": _MARK}
_REASONING = re.compile(r"\s*<think>(.*?)(?:</think>\s*|\Z)", re.DOTALL)


def check_dialogue(template: Template, dialogue: Dialogue) -> int:
    """The tokens of the script with empty replies. Refuses a dialogue that would lose a part or could never exit."""
    return Prompter(template, dialogue.tools).check(dialogue)


def awaits_reply(script: Sequence[Message], index: int) -> bool:
    answered = index + 1 < len(script) and script[index + 1]["role"] == "assistant"
    return script[index]["role"] == "user" and not answered


class Prompter:
    """A template with a set of tools. What it needs to know of the template, it learns by rendering examples."""

    def __init__(self, template: Template, tools: Sequence[Message] | None = None) -> None:
        self._template, self._tools = template, list(tools) if tools else None
        self._offered = offered(tools or ())
        *_, example = template.render([_USER, _REPLY], self._tools)
        self._chat = template.chat(self._tools)
        self._opening = self._chat.text([_USER], prompt=True)
        self._before, _, self._ending = example.text.rpartition(_MARK)
        self._opens_reasoning = bool(opening_of(self._opening))
        self._writer = ReplyWriter(self._chat)

    def check(self, dialogue: Dialogue) -> int:
        messages: list[Message] = []
        for index, message in enumerate(dialogue.script):
            messages += [message, self._silence] if awaits_reply(dialogue.script, index) else [message]
        if len(messages) == len(dialogue.script):
            raise Unusable("its script leaves no user message for the model to answer")
        if dialogue.exit_phrase is not None and not dialogue.exit_phrase.strip():
            raise Unusable("its exit phrase is blank, so every reply would be an exit")
        if dialogue.terminal_tools and not dialogue.exit_phrase and not {*dialogue.terminal_tools} & {*self._offered}:
            raise Unusable(f"none of its terminal tools ({', '.join(dialogue.terminal_tools)}) is among its tools")
        lead = self._before[len(self._opening) :] if self._before.startswith(self._opening) else ""
        if self._split_reasoning(lead)[1].strip():
            raise Unusable(f"the model begins a reply with {lead!r}, a format that cannot be read back into a message")
        if self._tools:
            _ = self._format
        return len(self._encode(self._template.render(messages, self._tools)[-1].text))

    def prompt(self, messages: Sequence[Message]) -> list[int]:
        return self._encode(self._chat.text(messages, prompt=True))

    def prompt_for_answer(self, messages: Sequence[Message]) -> list[int]:
        """The prompt through whatever the template puts before an answer, such as an empty reasoning block."""
        prompt = self._chat.text(messages, prompt=True)
        through = self._chat.text([*messages, _REPLY]).rpartition(_MARK)[0].rstrip(" ")
        if len(through) > len(prompt) and through.startswith(prompt):
            return self._encode(through)
        return self._encode(prompt + "</think>\n\n" * self._opens_reasoning)

    @property
    def end_of_turn(self) -> list[int]:
        """The added token, if any, with which the template closes a reply."""
        added = self._template.tokenizer.added_tokens_decoder
        return [token for token in self._encode(self._ending.lstrip())[:1] if token in added]

    def read(self, text: str, index: int) -> tuple[Message, str, list[Call]]:
        """Message `index` for a reply's text, what it says outside its reasoning and calls, and its calls."""
        reasoning, answer = self._split_reasoning(text)
        said, calls = self._format.split(answer, self._offered) if self._tools else (answer, [])
        message = {"role": "assistant", "content": answer}
        if reasoning and self._shows_reasoning:
            message["reasoning_content"] = reasoning
        elif not self._shows_reasoning or not self._writes_empty_block or has_tags(answer):
            message["content"] = text
        if calls:
            content = message["content"].removesuffix(answer) + said.strip()
            structured = {**message, "content": content, "tool_calls": _entries(calls, index)}
            # Text that the template drops beside a call would be missing from the model's later prompts.
            if not self._writer.drops_a_part(structured) and self._renders([_USER, structured, _USER]):
                message = structured
        return message if message["content"] or calls else message | self._silence, said, calls

    def decode(self, tokens: Sequence[int]) -> str:
        # Special tokens stay: they mark tool calls, and are part of what the model reads in its next turn.
        return self._template.tokenizer.decode(tokens, skip_special_tokens=False, clean_up_tokenization_spaces=False)

    def _encode(self, text: str) -> list[int]:
        return self._template.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]

    def _split_reasoning(self, text: str) -> tuple[str, str]:
        whole = "<think>" * self._opens_reasoning + text
        block = _REASONING.match(whole)
        return (block[1].strip(), whole[block.end() :]) if block else ("", text)

    def _renders(self, messages: Sequence[Message]) -> bool:
        try:
            texts = self._template.render(messages, self._tools)
        except Unusable:
            return False
        return all(turn.start < turn.end for text in texts for turn in text.turns)

    @cached_property
    def _silence(self) -> Message:
        empty = {"role": "assistant", "content": ""}
        return empty if self._renders([_USER, empty, _USER]) else {**empty, "content": " "}

    @cached_property
    def _shows_reasoning(self) -> bool:
        """Whether the template writes a message's reasoning back in the tags that it was read from."""
        text = self._chat.text([_USER, {**_REPLY, "reasoning_content": "zqthoughtqz"}])
        return text.partition("zqthoughtqz")[2].lstrip().startswith(CLOSE)

    @property
    def _writes_empty_block(self) -> bool:
        """Whether a reply without reasoning is replayed after a closed block, so that its own may be left out."""
        return self._before.rstrip().endswith(CLOSE)

    @cached_property
    def _format(self) -> Format:
        """The format that reads back, exactly, a call as the template writes it."""
        call = {"name": next(iter(self._offered)), "arguments": {"zqkey": 'say "why", then go'}}
        messages = [_USER, {"role": "assistant", "content": "", "tool_calls": _entries([call], 1)}]
        if self._renders(messages):
            text, (turn,) = self._template.render(messages, self._tools)[-1]
            written = text[turn.start :].rpartition("</think>")[2].removesuffix(self._ending)
            for candidate in FORMATS:
                rest, calls = candidate.split(written, self._offered)
                if calls == [call] and not rest.strip():
                    return candidate
            problem = f"writes a tool call as {written!r}, which cannot be parsed"
        else:  # some templates describe the format to the model, and leave its calls in the text
            for candidate in FORMATS:
                if candidate.instruction and re.search(candidate.instruction, self._opening):
                    return candidate
            problem = "does not show how a tool call is written"
        raise Unusable(f"the chat template {problem}, so no exit by tool would be seen; use an exit phrase instead")


def _entries(calls: Sequence[Call], index: int) -> list[Message]:
    # Mistral's templates insist on ids of nine letters and digits.
    return [{"id": f"c{index:04d}{n:04d}", "type": "function", "function": call} for n, call in enumerate(calls)]
