"""A causal language model that runs in this process."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch

from icl.arrays import Floats
from icl.errors import IclError, check_texts
from icl.models.base import Response, ResponseBatches, Result, SamplingParams, collect_in_order
from icl.models.capabilities import Completion, HiddenStateModel, Score, Scorer, StoppingCriterion, check_choices
from icl.models.checkpoint import Checkpoint
from icl.models.device import get_max_batch_tokens, get_max_cache_bytes
from icl.models.dimensions import ModelDimensions
from icl.models.engine.base import Engine
from icl.models.engine.decoding import Decoder, GenerationRequest
from icl.models.engine.eager import EagerEngine
from icl.models.engine.packed import PackedEngine, supports_packing
from icl.models.engine.scoring import ScoringRequest, score_batches, score_best_choices
from icl.models.tokenizer import PromptTokenizer

Request = TypeVar("Request")


class LocalModel(Scorer, HiddenStateModel):
    """Runs a transformers `model`, which it modifies in place. `packed=False` forces the eager engine.

    A result does not depend on the rest of its batch, beyond rounding. `max_batch_tokens` sets the size of a batch.
    """

    def __init__(self, model: Any, tokenizer: Any, checkpoint: Checkpoint | None = None, packed: bool = True) -> None:
        self.checkpoint = checkpoint
        self.device = model.device
        self.dimensions = ModelDimensions.from_config(model.config)
        self.codec = PromptTokenizer(tokenizer, self.dimensions.context_length)
        self.max_batch_tokens = get_max_batch_tokens(self.device, self.dimensions.hidden_size * model.dtype.itemsize)
        self.engine: Engine = (PackedEngine if packed and supports_packing(model.config) else EagerEngine)(model.eval())
        self.output_layer = model.get_output_embeddings()
        self._cache_fraction = 1.0
        self._cache_bytes_per_token = self.dimensions.cache_elements_per_token * model.dtype.itemsize
        self._eos_tokens = {tokenizer.eos_token_id, *np.atleast_1d(model.generation_config.eos_token_id).tolist()}

    def trajectories(self, prompts: Iterable[str]) -> Floats:
        token_lists = self.codec.encode_within_context(prompts, reserved_tokens=0)
        requests = [ScoringRequest(tokens, (), needs_trajectory=True) for tokens in token_lists]
        scores = collect_in_order(self._run_with_oom_retry(self._score_requests, requests))
        empty = np.empty((0, self.dimensions.layers + 1, self.dimensions.hidden_size), dtype=np.float32)
        return np.array([score.trajectory for score in scores]) if scores else empty

    def score_batches(
        self,
        prompts: Iterable[str],
        choices: Iterable[Sequence[str]],
        *,
        trajectories: bool,
        whole_sequence: bool,
        best_only: bool = False,
    ) -> Iterator[dict[int, Score]]:
        prompts = check_texts("prompts", prompts)
        choice_lists = check_choices(prompts, choices)
        requests = []
        for index, (prefix, continuations) in enumerate(self.codec.encode_choices(prompts, choice_lists)):
            self.codec.check_prompt_length(index, len(prefix), max(map(len, continuations)))
            requests.append(ScoringRequest(prefix, continuations, whole_sequence, trajectories))
        if best_only and self.engine.packs_continuations and not trajectories and not whole_sequence:
            return self._run_with_oom_retry(partial(score_best_choices, self.engine), requests)
        return self._run_with_oom_retry(self._score_requests, requests)

    def generate_batches_with_reference(
        self,
        prompts: Sequence[str],
        answers: Iterable[str],
        criteria: Sequence[StoppingCriterion | None],
        *,
        sampling_params: SamplingParams,
        trajectories: bool,
    ) -> Iterator[dict[int, Completion]]:
        answers = check_texts("answers", answers)
        if len(answers) != len(prompts):
            raise IclError(f"`answers` must have one answer for each prompt, got {len(answers)} for {len(prompts)}.")
        token_lists = self.codec.encode_within_context(prompts, sampling_params.max_new_tokens)
        joined_lists = self.codec.encode([prompt + answer for prompt, answer in zip(prompts, answers, strict=True)])
        requests = []
        for index, (tokens, joined) in enumerate(zip(token_lists, joined_lists, strict=True)):
            is_token_boundary = joined[: len(tokens)] == tokens
            answer = joined[len(tokens) :] if is_token_boundary else next(self.codec.tokenize([answers[index]]))
            self.codec.check_prompt_length(index, len(tokens), len(answer))
            requests.append(GenerationRequest(tokens, answer, criteria[index], needs_trajectory=trajectories))
        batches = self._decode_requests(requests, sampling_params)
        return ({index: completion for index, (completion,) in batch.items()} for batch in batches)

    def generate_batches(self, prompts: Sequence[str], sampling_params: SamplingParams) -> ResponseBatches:
        token_lists = self.codec.encode_within_context(prompts, sampling_params.max_new_tokens)
        seed_lists = map(sampling_params.compute_seeds, prompts)
        requests = [GenerationRequest(ids, seeds=seeds) for ids, seeds in zip(token_lists, seed_lists, strict=True)]
        return (
            {index: [Response(sample.text, sample.tokens) for sample in samples] for index, samples in batch.items()}
            for batch in self._decode_requests(requests, sampling_params)
        )

    def _score_requests(self, requests: Sequence[ScoringRequest]) -> Iterator[dict[int, Score]]:
        return score_batches(self.engine, requests, self.max_batch_tokens)

    def _decode_requests(
        self, requests: Sequence[GenerationRequest], params: SamplingParams
    ) -> Iterator[dict[int, list[Completion]]]:
        def run_decoder(remaining: Sequence[GenerationRequest]) -> Iterator[dict[int, list[Completion]]]:
            cache_tokens = int(get_max_cache_bytes(self.device) * self._cache_fraction) // self._cache_bytes_per_token
            decoder = Decoder(self.engine, self.codec, self._eos_tokens, params, self.max_batch_tokens, cache_tokens)
            return decoder.generate_batches(remaining)

        return self._run_with_oom_retry(run_decoder, requests)

    def _run_with_oom_retry(
        self, run_batches: Callable[[Sequence[Request]], Iterator[dict[int, Result]]], requests: Sequence[Request]
    ) -> Iterator[dict[int, Result]]:
        """Yield from `run_batches(requests)`. When out of memory, halve the batch and cache sizes, and resume."""
        remaining = dict(enumerate(requests))
        while indices := list(remaining):
            try:
                for batch in run_batches(list(remaining.values())):
                    yield {indices[index]: result for index, result in batch.items()}
                    for index in batch:
                        del remaining[indices[index]]
            except torch.OutOfMemoryError:
                if self.max_batch_tokens == 1:
                    raise IclError(
                        f"One prompt alone does not fit in the memory of {self.device}. Lower `budget`, or use "
                        "bfloat16 or a smaller model."
                    ) from None
                self.max_batch_tokens //= 2
                self._cache_fraction /= 2
