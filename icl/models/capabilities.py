"""The optional interfaces of a model: scoring continuations, and exposing hidden states."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from icl.arrays import Floats, Indices
from icl.errors import IclError, check_name, check_texts
from icl.models.base import Model, SamplingParams, collect_in_order

StoppingCriterion = Callable[[str], bool]
"""Takes the text so far, and returns False once it can no longer match the expected answer."""


@dataclass(frozen=True)
class Score:
    """The log-probabilities of one prompt's choices."""

    logprobs: Floats
    """For each choice, the sum over its tokens."""
    lengths: Indices
    """For each choice, its number of tokens."""
    prompt_tokens: int
    prompt_logprob: float | None = None
    """The sum over the prompt's tokens after the first, if requested."""
    trajectory: Floats | None = None
    """The prompt's mean hidden state at each layer, (L + 1, d), if requested."""

    def best(self, rule: str = "mean") -> int:
        """Return the index of the best choice by `rule`: its "sum", its "mean", or the mean over the "sequence"."""
        rules = ["sum", "mean"] if self.prompt_logprob is None else ["sum", "mean", "sequence"]
        if check_name("rule", rule, rules) == "sequence":
            return int(np.argmax((self.logprobs + (self.prompt_logprob or 0)) / (self.prompt_tokens + self.lengths)))
        return int(np.argmax(self.logprobs if rule == "sum" else self.logprobs / self.lengths))


@dataclass
class Completion:
    """The text that a model generated for one prompt."""

    prompt_tokens: int
    text: str = ""
    """Up to the first stop string, without it."""
    tokens: int = 0
    """The number of generated tokens, including the one that ended the text."""
    abandoned: bool = False
    """Whether decoding ended because the text could no longer match. If so, `text` is only a prefix."""
    answer_logprob: float = 0.0
    """The sum over the expected answer's tokens."""
    answer_tokens: int = 0
    """The number of those tokens."""
    trajectory: Floats | None = None
    """As in `Score`, if requested."""


class ChoiceScorer(Model):
    @abstractmethod
    def score_batches(
        self,
        prompts: Iterable[str],
        choices: Iterable[Sequence[str]],
        *,
        trajectories: bool,
        whole_sequence: bool,
        best_only: bool = False,
    ) -> Iterator[dict[int, Score]]:
        """Yield the results of `score` by prompt index, one forward pass at a time."""

    def score(
        self,
        prompts: Iterable[str],
        choices: Iterable[Sequence[str]],
        *,
        trajectories: bool = False,
        whole_sequence: bool = False,
        best_only: bool = False,
    ) -> list[Score]:
        """Return the log-probabilities of `choices`, which is one list for all `prompts` or a list for each.

        A choice is appended without a separator. `trajectories` adds `.trajectory` to each result, and
        `whole_sequence` adds `.prompt_logprob`. With `best_only`, a choice that cannot have the highest sum may be
        skipped, and gets -inf.
        """
        batches = self.score_batches(
            prompts, choices, trajectories=trajectories, whole_sequence=whole_sequence, best_only=best_only
        )
        return collect_in_order(batches)


class Scorer(ChoiceScorer):
    @abstractmethod
    def generate_batches_with_reference(
        self,
        prompts: Sequence[str],
        answers: Iterable[str],
        criteria: Sequence[StoppingCriterion | None],
        *,
        sampling_params: SamplingParams,
        trajectories: bool,
    ) -> Iterator[dict[int, Completion]]:
        """Yield the results of `attempt` by prompt index, as they finish. `criteria` has an entry for each prompt."""

    def attempt(
        self,
        prompts: Iterable[str],
        answers: Iterable[str],
        max_new_tokens: int = 100,
        stop: Sequence[str] = (),
        *,
        could_match: Callable[[int, str], bool] | None = None,
        trajectories: bool = False,
    ) -> list[Completion]:
        """Run `generate(prompts, max_new_tokens, stop)`, and score the expected `answers` in the same forward passes.

        An answer is also the first draft, which never changes the text. Decoding of prompt i ends early once
        `could_match(i, text)` is false. `trajectories` adds `.trajectory` to each result.
        """
        prompts = check_texts("prompts", prompts)
        criteria = [partial(could_match, index) if could_match else None for index in range(len(prompts))]
        params = SamplingParams(max_new_tokens, stop)
        batches = self.generate_batches_with_reference(
            prompts, answers, criteria, sampling_params=params, trajectories=trajectories
        )
        return collect_in_order(batches)


def check_choices(prompts: Sequence[str], choices: Iterable[Sequence[str]]) -> list[list[str]]:
    """Return a list of choices for each of `prompts`. `choices` is that already, or one list for all."""
    items: Any = choices if isinstance(choices, str) else list(choices)
    is_one_list = len(items) > 0 and isinstance(items[0], str)
    choice_lists = [check_texts("choices", item) for item in ([items] * len(prompts) if is_one_list else items)]
    if len(choice_lists) != len(prompts):
        raise IclError(f"`choices` must have one list for each prompt, got {len(choice_lists)} for {len(prompts)}.")
    for choice_list in choice_lists:
        if not choice_list or "" in choice_list:
            raise IclError(f"`choices` must have no empty list and no empty string, got {choice_list!r}.")
    return choice_lists


class HiddenStateModel(Model):
    @abstractmethod
    def trajectories(self, prompts: Iterable[str]) -> Floats:
        """Return the mean hidden state of each of `prompts` at every layer, of shape (prompts, L + 1, d)."""
