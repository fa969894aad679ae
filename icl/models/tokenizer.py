"""Conversion between text and tokens, including at the boundary of a prompt and its continuation."""

import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

from icl.errors import IclError, check_texts
from icl.tasks.answers import reasoning

Tokens = Sequence[int]
TEXT_CHUNK_SIZE = 256
CHARACTERS_PER_TOKEN = 4
TAIL_CHARACTERS = 100
TAIL_CHECK_LENGTH = 8
TEMPLATE_DATE = datetime(2024, 7, 26)
"""The date that chat templates get in place of the current one. It is the fallback of Llama 3's templates."""
_DATE_CALL = re.compile(r"""strftime_now\(\s*(["'])(?P<format>.*?)\1\s*\)""")


def count_common_prefix(first: Tokens, second: Tokens) -> int:
    length = min(len(first), len(second))
    if first[:length] == second[:length]:
        return length
    return next((index for index in range(length) if first[index] != second[index]), length)


def count_shared_tokens(prompt: Sequence[Any], sequences: Iterable[Sequence[Any]]) -> int:
    """Return how many first tokens of `prompt` all `sequences` have. Each keeps at least one token to be scored."""
    return min((count_common_prefix(prompt, sequence[:-1]) for sequence in sequences), default=len(prompt))


def estimate_token_count(text: str) -> int:
    return -(-len(text) // CHARACTERS_PER_TOKEN)


class PromptTokenizer:
    """A tokenizer and its model's context length. A prompt gets one BOS token if `tokenizer` adds one, and no EOS."""

    def __init__(self, tokenizer: Any, context_length: int, *, is_causal: bool = True) -> None:
        self.tokenizer = tokenizer
        self.context_length = context_length
        self.is_causal = is_causal
        self._anchor_tokens = tokenizer.encode("a", add_special_tokens=False)
        self._anchor_text = self._decode_tokens(self._anchor_tokens)
        with_special_tokens = tokenizer.encode("a")
        self._bos_tokens = with_special_tokens[: with_special_tokens.index(self._anchor_tokens[0])]

    @property
    def has_chat_template(self) -> bool:
        """Whether the model takes a prompt as a request, and not as a text to continue."""
        return not self.is_causal or bool(self.tokenizer.chat_template)

    def apply_chat_template(self, text: str) -> str:
        """Return `text` as a user's turn, up to where the reply begins, with thinking off."""
        return self._render_turns(user=text) + self._reasoning_end if self.is_causal else text

    @cached_property
    def _reasoning_end(self) -> str:
        """The end of the reasoning block, for a template that opens one even with `enable_thinking` false."""
        is_open = self._render_turns(user="?").rstrip().endswith(reasoning.START_TAG)
        return f"\n{reasoning.END_TAG}\n\n" if is_open else ""

    @cached_property
    def end_of_turn(self) -> str:
        return self._render_turns(user="?", assistant="\0").rpartition("\0")[2].rstrip("\n")

    def _render_turns(self, **content_by_role: str) -> str:
        if not self.has_chat_template:
            raise IclError("This model has no chat template. Use an instruction-tuned one, or leave `chat` off.")
        template = self.tokenizer.get_chat_template()
        text: str = self.tokenizer.apply_chat_template(
            [{"role": role, "content": content} for role, content in content_by_role.items()],
            chat_template=_DATE_CALL.sub(lambda call: repr(TEMPLATE_DATE.strftime(call["format"])), template),
            tokenize=False,
            add_generation_prompt="assistant" not in content_by_role,
            enable_thinking=False,
        )
        return text

    def tokenize(self, texts: Sequence[str]) -> Iterator[list[int]]:
        """Yield the tokens of each of `texts`, without special tokens."""
        for start in range(0, len(texts), TEXT_CHUNK_SIZE):
            chunk = list(texts[start : start + TEXT_CHUNK_SIZE])
            encoded = self.tokenizer(chunk, add_special_tokens=False, return_attention_mask=False, verbose=False)
            yield from encoded["input_ids"]

    def encode(self, prompts: Sequence[str]) -> Iterator[Tokens]:
        """Yield the input tokens of each of `prompts`, as an array of 4-byte integers."""
        for tokens in self.tokenize(prompts):
            has_bos = tokens[: len(self._bos_tokens)] == self._bos_tokens
            yield array("i", tokens if has_bos else self._bos_tokens + tokens)

    def encode_within_context(self, prompts: Iterable[str], reserved_tokens: int) -> list[Tokens]:
        token_lists = list(self.encode(check_texts("prompts", prompts)))
        for index, tokens in enumerate(token_lists):
            self.check_prompt_length(index, len(tokens), reserved_tokens)
        return token_lists

    def encode_choices(self, prompts: list[str], choices: list[list[str]]) -> Iterator[tuple[Tokens, list[Tokens]]]:
        """Yield, for each of `prompts`, the prefix that it shares with all its `choices`, and each choice's remainder.

        Prompt and choice are tokenized as one string. A token that spans their boundary is scored with the choice.
        """
        for prompt, prompt_tokens, suffixes in zip(prompts, self.encode(prompts), choices, strict=True):
            # Only the prompt's end is joined to each choice, if its last tokens are the same without the rest.
            tail = prompt[-TAIL_CHARACTERS:]
            tail_tokens, *joined_lists = self.encode([tail + suffix for suffix in ("", *suffixes)])
            shared_length = count_shared_tokens(tail_tokens, joined_lists)
            checked_length = len(tail_tokens) - shared_length + TAIL_CHECK_LENGTH
            if tail != prompt and prompt_tokens[-checked_length:] != tail_tokens[-checked_length:]:
                tail_tokens = prompt_tokens
                joined_lists = list(self.encode([prompt + suffix for suffix in suffixes]))
                shared_length = count_shared_tokens(tail_tokens, joined_lists)
            prefix_length = len(prompt_tokens) - len(tail_tokens) + shared_length
            yield prompt_tokens[:prefix_length], [joined[shared_length:] for joined in joined_lists]

    def decode_continuation(self, tokens: Tokens) -> str:
        """Return the text that `tokens` add to a prompt. Without an anchor before them, a leading space can be lost."""
        return self._decode_tokens([*self._anchor_tokens, *tokens])[len(self._anchor_text) :]

    def check_prompt_length(self, index: int, token_count: int, reserved_tokens: int) -> None:
        """Raise `IclError` if prompt `index` is empty, or if `reserved_tokens` more tokens exceed the context."""
        if not token_count:
            raise IclError(f"Prompt {index} has no token to predict from. Give it some text.")
        if token_count + max(reserved_tokens - 1, 0) > self.context_length:  # The last token is never an input.
            raise IclError(
                f"Prompt {index} has {token_count} tokens and needs {reserved_tokens} more for its answer, but the "
                f"model's context is {self.context_length}. Use fewer shots, a shorter answer or a longer context."
            )

    def _decode_tokens(self, tokens: Tokens) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False))


class ApproximateTokenizer(PromptTokenizer):
    """Estimates lengths, for a model whose tokenizer is not available."""

    def __init__(self) -> None:
        self.context_length = 2**31
        self.is_causal = False
        self._bos_tokens = []

    def tokenize(self, texts: Sequence[str]) -> Iterator[list[int]]:
        return ([0] * estimate_token_count(text) for text in texts)
