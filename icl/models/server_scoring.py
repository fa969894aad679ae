"""The log-probabilities of choices from a server. vLLM and llama.cpp give exact ones, and a chat reply gives bounds."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from icl.arrays import Floats
from icl.errors import IclError, get_first_line
from icl.models.capabilities import Score
from icl.models.chat_client import ChatClient
from icl.models.tokenizer import count_shared_tokens

PROBE_PROMPT = "This is"
PROBE_CHOICES = (" a", " to the")
TOP_TOKEN_COUNT = 50
MAX_VOCABULARY_SIZE = 300_000
FORCING_BIAS = 1000
"""Added to a token's logit, so that it is generated. llama.cpp reports its probability from before the bias."""


class ScoringProtocol(NamedTuple):
    request_score: Callable[[ChatClient, str, Sequence[str]], Score]
    is_concurrent: bool
    """False if the requests for one prompt depend on the server's cache of that prompt."""

    def score(self, client: ChatClient, prompt: str, choices: Sequence[str]) -> Score:
        try:
            return self.request_score(client, prompt, choices)
        except (LookupError, TypeError, AttributeError) as error:
            raise IclError(f"The reply of {client.url} has no log-probabilities: {get_first_line(error)}.") from None


def score_by_echo(client: ChatClient, prompt: str, choices: Sequence[str]) -> Score:
    """vLLM's protocol: a completion of no tokens that echoes its prompt, with each token's log-probability."""
    texts = [prompt, *(prompt + choice for choice in choices)]
    body = {"prompt": texts, "echo": True, "logprobs": 1, "max_tokens": 0, "temperature": 0}
    completions = sorted(client.post_json("/completions", body)["choices"], key=lambda choice: choice["index"])
    prompt_echo, *echoes = (completion["logprobs"] for completion in completions)
    prefix_length = count_shared_tokens(prompt_echo["tokens"], [echo["tokens"] for echo in echoes])
    return _build_score([echo["token_logprobs"][prefix_length:] for echo in echoes], prefix_length)


def score_by_next_token(client: ChatClient, prompt: str, choices: Sequence[str]) -> Score:
    """llama.cpp's protocol: one completion of one token for each distinct beginning of a choice."""

    def request_tokens(text: str) -> tuple[int, ...]:
        url = f"{client.url.rstrip('/').removesuffix('/v1')}/tokenize"
        tokens = client.post_json(url, {"content": text, "add_special": True, "with_pieces": True})["tokens"]
        byte_tokens.update(token["id"] for token in tokens if not isinstance(token["piece"], str))
        return tuple(token["id"] for token in tokens)

    def find_logprob(context: tuple[int, ...], token: int) -> float:
        known = logprobs_by_context[context]
        if token not in known:
            forced_token, top_count = token, TOP_TOKEN_COUNT
            if token in byte_tokens:  # The server cannot send part of a character as its text.
                forced_token, top_count = request_tokens("a")[-1], MAX_VOCABULARY_SIZE
            body = {"prompt": context, "max_tokens": 1, "temperature": 0, "logprobs": top_count}
            completion = client.post_json("/completions", body | {"logit_bias": [[forced_token, FORCING_BIAS]]})
            position = completion["choices"][0]["logprobs"]["content"][0]
            known |= {entry["id"]: entry["logprob"] for entry in [position, *position["top_logprobs"]]}
        return known[token]

    byte_tokens: set[int] = set()
    logprobs_by_context: dict[tuple[int, ...], dict[int, float]] = defaultdict(dict)
    prompt_tokens, *token_lists = (request_tokens(prompt + suffix) for suffix in ("", *choices))
    prefix_length = count_shared_tokens(prompt_tokens, token_lists)
    logprob_lists = [
        [find_logprob(tokens[:end], tokens[end]) for end in range(prefix_length, len(tokens))] for tokens in token_lists
    ]
    return _build_score(logprob_lists, prefix_length)


def find_scoring_protocol(client: ChatClient) -> ScoringProtocol | None:
    """Return the first protocol by which the server scores a probe."""
    for protocol in (ScoringProtocol(score_by_echo, True), ScoringProtocol(score_by_next_token, False)):
        with suppress(IclError):
            score = protocol.score(client, PROBE_PROMPT, PROBE_CHOICES)
            # Each word is one token. A server that ignores `echo` or `max_tokens` scores other tokens than these.
            if score.lengths.tolist() == [len(choice.split()) for choice in PROBE_CHOICES]:
                return protocol
    return None


def estimate_choice_logprobs(
    top_logprobs: Sequence[tuple[str, dict[str, float]]], choices: Sequence[str]
) -> Floats | None:
    """Return an upper bound on each choice's log-probability, or None if no choice begins with a listed token.

    A choice follows the reply's tokens while they spell it. It then gets the listed tokens that would continue it,
    or else the lowest listed log-probability.
    """

    def follow_reply(remainder: str) -> tuple[float, bool]:
        total = 0.0
        for position, (token, alternatives) in enumerate(top_logprobs):
            spell = str.lstrip if position == 0 else str
            matches = {
                other: logprob
                for other, logprob in alternatives.items()
                if spell(other) and remainder.startswith(spell(other).casefold())
            }
            if token not in matches:
                logprob = np.logaddexp.reduce(list(matches.values())) if matches else min(alternatives.values())
                return total + logprob, bool(matches or position)
            total += matches[token]
            if not (remainder := remainder.removeprefix(spell(token).casefold())):
                break
        return total, bool(top_logprobs)

    bounds = [follow_reply(choice.casefold()) for choice in choices]
    return np.array([logprob for logprob, _ in bounds]) if any(is_listed for _, is_listed in bounds) else None


def _build_score(logprob_lists: list[list[Any]], prompt_token_count: int) -> Score:
    return Score(np.array([*map(math.fsum, logprob_lists)]), np.array([*map(len, logprob_lists)]), prompt_token_count)
