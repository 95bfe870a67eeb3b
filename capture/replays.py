"""The texts in which a conversation is replayed under a choice of tokens, and the positions that it reads in them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from .errors import Unusable
from .losses import check_prompts
from .message_spans import reply_text_end, with_messages
from .packing import TokenSequence
from .templates import Rendered, Template
from .token_choices import TokenChoice, position_label
from .transcripts import Conversation
from .turns import Turn


class ReplayText(NamedTuple):
    """`rendered` has the `turns` to capture, followed where `last_content` is read by each without its marker."""

    rendered: Rendered
    turns: list[Turn]


class TokenTurn(NamedTuple):
    message: int
    start: int
    end: int
    labels: Mapping[str, Any]  # those of the choice


def own_template(template: Template, conversation: Conversation) -> Template:
    return replace(template, kwargs={**template.kwargs, **conversation.template_kwargs})


def replay_texts(template: Template, conversation: Conversation, choice: TokenChoice) -> list[ReplayText]:
    """Empty if the conversation has no message of the kind that is chosen."""
    if conversation.text is not None:
        texts, text_ends = _plain(conversation.text, choice)
    else:
        texts, text_ends = _chat(own_template(template, conversation), conversation, choice)
    if "last_content" not in choice.single_tokens:
        return [ReplayText(text, text.turns) for text in texts]
    return [
        ReplayText(Rendered(text, [*turns, *(turn._replace(end=text_ends[turn.message]) for turn in turns)]), turns)
        for text, turns in texts
    ]


def prompt_text(template: Template, conversation: Conversation) -> ReplayText:
    """The generation prompt of a conversation that has no reply. Its turn is the awaited reply's, and is empty."""
    messages = conversation.messages
    renderer = own_template(template, conversation).chat(conversation.tools)
    check_prompts(renderer, messages, [len(messages)])
    prompt = renderer.text(messages, prompt=True)
    return ReplayText(Rendered(prompt, []), [Turn(len(messages), len(prompt), len(prompt))])


def token_turns(
    conversation: Conversation, text: ReplayText, replay: TokenSequence, choice: TokenChoice
) -> list[TokenTurn]:
    """`replay` is `text.rendered`, tokenized."""
    if not text.rendered.turns:  # an awaited reply has no token, so the prompt's last stands for it in every pooling
        last = len(replay.tokens) - 1
        return [TokenTurn(text.turns[0].message, last, last + 1, dict.fromkeys(choice.labels, last))]
    found = []
    for number, turn in enumerate(text.turns):
        start, end = replay.spans[number]
        if start == end:
            raise Unusable(f"message {turn.message} has no token to capture; remove it")
        positions = {"prompt_end": start - 1}
        if "last_content" in choice.single_tokens:
            _, text_end = replay.spans[len(text.turns) + number]
            positions["last_content"] = max(text_end, start) - 1
        for name in (name for name in choice.located if positions[name] < 0):
            what = "its text" if conversation.text is not None else f"message {turn.message}"
            raise Unusable(f"{what} starts at the first token, so it has no `{name}`; remove that from `pooling`")
        labels: dict[str, Any] = {position_label(name): positions[name] for name in choice.located}
        if choice.spans == "all":
            labels["role"] = conversation.messages[turn.message]["role"] if conversation.messages else "text"
        found.append(TokenTurn(turn.message, start, end, labels))
    return found


def _plain(text: str, choice: TokenChoice) -> tuple[list[Rendered], dict[int, int]]:
    if choice.spans == "user":
        raise Unusable("a plain `text` has no user turn; give it as `prompt`, or set `spans: all`")
    if choice.measured == "prompt_end":
        raise Unusable("a plain `text` has no prompt to end; give it as `prompt`, or set `measure_pooling: last`")
    return [Rendered(text, [Turn(0, 0, len(text))])], {0: len(text)}


def _chat(template: Template, conversation: Conversation, choice: TokenChoice) -> tuple[list[Rendered], dict[int, int]]:
    messages = conversation.messages
    has_replies = choice.spans != "user" and any(message["role"] == "assistant" for message in messages)
    texts = template.render(messages, conversation.tools) if has_replies else []
    wanted = _other_messages(messages, choice.spans)
    if not wanted and not (texts and "last_content" in choice.single_tokens):
        return texts, {}
    renderer = template.chat(conversation.tools)
    text_ends = {turn.message: reply_text_end(renderer, text, turn) for text, turns in texts for turn in turns}
    texts, others = with_messages(renderer, messages, wanted, texts)
    return texts, text_ends | others


def _other_messages(messages: Sequence[Mapping[str, Any]], spans: str) -> list[int]:
    """Those to capture that are not the assistant's. A template may write nothing for an empty system message."""
    return [
        index
        for index, message in enumerate(messages)
        if (message["role"] == "user" and spans != "assistant")
        or (spans == "all" and message["role"] != "assistant" and (message["content"] or message["role"] == "tool"))
    ]
