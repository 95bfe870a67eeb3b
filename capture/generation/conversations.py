"""Plays scripts against a model. Each conversation asks for its next reply as soon as it has the last."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import Unusable
from ..templates import Template
from .backend import TOO_LONG, Replier, Reply, Request
from .prompts import Prompter, awaits_reply
from .records import SUMMED_SEEDS, Dialogue, Message, Sample, Sampling


def converse(
    backend: Replier, template: Template, stops: Sequence[int], dialogues: Sequence[Dialogue], sampling: Sampling
) -> list[Sample]:
    if not (sampling.temperature >= 0 and 0 < sampling.top_p <= 1 and sampling.max_tokens > 0):
        raise Unusable(f"{sampling} needs a temperature of 0 or more, a top_p in (0, 1] and at least one token")
    summed = any(dialogue.seed_scheme == SUMMED_SEEDS for dialogue in dialogues)
    if summed and sampling.temperature > 0 and backend.facts["engine"] != "transformers":
        raise Unusable(
            "this study keeps the seeds of rungway 0.2.0, which on this engine give all items the same random "
            "numbers; finish it on transformers, or run it again with another --out"
        )
    prompters: dict[str, Prompter] = {}
    checked, conversations = set(), []
    for key, dialogue in enumerate(dialogues):
        tools = json.dumps(dialogue.tools)
        try:
            if tools not in prompters:
                prompters[tools] = Prompter(template, dialogue.tools)
            if dialogue.item not in checked:
                prompters[tools].check(dialogue)
                checked.add(dialogue.item)
        except Unusable as error:
            raise Unusable(f"item '{dialogue.item}': {error}") from None
        blank = Request(key, [], sampling, request_seed(dialogue, 0), stops)
        conversations.append(_Conversation(dialogue, prompters[tools], blank, backend.context))
    first = [request for each in conversations if (request := each.next_request())]
    backend.run(first, lambda request, reply: conversations[request.key].hear(reply, request.seed))
    return [each.sample() for each in conversations]


def request_seed(dialogue: Dialogue, turn: int) -> int:
    """Each reply has random numbers of its own. 48 bits survive a server that reads JSON numbers as doubles."""
    if dialogue.seed_scheme == SUMMED_SEEDS:
        return dialogue.seed + dialogue.sample
    named = json.dumps([dialogue.seed, dialogue.item, dialogue.sample, turn])
    return int.from_bytes(hashlib.sha256(named.encode()).digest()[:6])


@dataclass
class _Conversation:
    dialogue: Dialogue
    prompter: Prompter
    blank: Request
    context: int | None
    played: int = 0
    messages: list[Message] = field(default_factory=list)
    replies: list[dict[str, Any]] = field(default_factory=list)
    exit_message: int | None = None

    def next_request(self) -> Request | None:
        script, blank = self.dialogue.script, self.blank
        while self.played < len(script):
            self.messages.append(dict(script[self.played]))
            self.played += 1
            if awaits_reply(script, self.played - 1):
                tokens, room = self.prompter.prompt(self.messages), blank.sampling.max_tokens
                if self.context and len(tokens) + room > self.context:
                    raise self._too_long(f"{len(tokens)} tokens and {room} to reply are more than {self.context}")
                return replace(blank, tokens=tokens, seed=request_seed(self.dialogue, len(self.replies)))
        return None

    def hear(self, reply: Reply, seed: int) -> Request | None:
        if reply.finish_reason == TOO_LONG:
            raise self._too_long(reply.text)
        dialogue, index = self.dialogue, len(self.messages)
        text = self.prompter.decode(reply.words(self.blank.stops))
        message, said, calls = self.prompter.read(text, index)
        self.messages.append(message)
        record = {"message": index, "seed": seed, "token_ids": reply.tokens, "finish_reason": reply.finish_reason}
        record |= {"said": said} if said != message["content"] else {}
        self.replies.append(record | ({"tool_calls": calls} if calls else {}))
        by_phrase = dialogue.exit_phrase and dialogue.exit_phrase.casefold() in said.casefold()
        if by_phrase or any(call["name"] in dialogue.terminal_tools for call in calls):
            self.exit_message = index
            return None
        return self.next_request()

    def sample(self) -> Sample:
        dialogue, spent = self.dialogue, sum(len(reply["token_ids"]) for reply in self.replies)
        tools, settings = list(dialogue.tools) if dialogue.tools else None, self.blank.settings
        return Sample(
            dialogue.item, dialogue.sample, self.messages, tools, self.exit_message, spent, settings, self.replies
        )

    def _too_long(self, detail: str | None) -> Unusable:
        return Unusable(
            f"reply {len(self.replies) + 1} of item '{self.dialogue.item}' would pass the model's context ({detail}); "
            "shorten the script, lower max_tokens or raise the context"
        )
