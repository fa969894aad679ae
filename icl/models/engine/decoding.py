"""Continuous batching: each forward pass extends every active sequence, and prompts join when the KV cache allows."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from icl.models.base import SamplingParams, collect_in_order
from icl.models.capabilities import Completion, StoppingCriterion
from icl.models.engine.base import Engine, Job, KVCache, Tokens, compute_logit_chunks, score_tokens
from icl.models.engine.drafts import find_draft
from icl.models.engine.prefixes import list_prompt_branches
from icl.models.tokenizer import PromptTokenizer, count_common_prefix


@dataclass(frozen=True)
class GenerationRequest:
    prompt: Tokens
    answer: Tokens = ()
    """An expected continuation. It is scored, and is the first draft."""
    could_match: StoppingCriterion | None = None
    needs_trajectory: bool = False
    seeds: Sequence[int] = (0,)
    """One for each sample. The samples share the prompt's forward pass."""


@dataclass
class SequenceState:
    key: tuple[int, int]
    """The request index and the sample index."""
    request: GenerationRequest
    completion: Completion
    cache: KVCache
    shared_prefix_length: int = 0
    generated: list[int] = field(default_factory=list)


def sample_tokens(logits: Tensor, temperature: float, seeds_and_steps: Sequence[tuple[int, int]]) -> Tensor:
    """Sample by inverse CDF from each row of `logits`. The uniform variate depends only on the row's seed and step."""
    uniform = logits.new_tensor([np.random.default_rng(list(pair)).random() for pair in seeds_and_steps])
    cumulative = (logits / temperature).softmax(dim=-1).cumsum_(dim=-1)
    return torch.searchsorted(cumulative, uniform[:, None] * cumulative[:, -1:])[:, 0]


@dataclass(frozen=True)
class Decoder:
    engine: Engine
    codec: PromptTokenizer
    eos_tokens: Collection[int]
    params: SamplingParams
    max_batch_tokens: int
    max_cache_tokens: int

    def generate_batches(self, requests: Sequence[GenerationRequest]) -> Iterator[dict[int, list[Completion]]]:
        """Yield the completions of the `requests` that each forward pass finishes, by request index."""
        pending = deque(list_prompt_branches([request.prompt for request in requests]))
        pending_forks = deque[SequenceState]()  # Further samples of a prompt, which share one cache until they start.
        completions: dict[int, dict[int, Completion]] = defaultdict(dict)
        active: list[SequenceState] = []
        cache: KVCache | None = None  # That of the latest prompt, with which the next may share a prefix.
        while pending or pending_forks or active:
            free_cache_tokens = self.max_cache_tokens - sum(self._get_capacity(sequence.request) for sequence in active)
            while pending_forks:
                capacity = self._get_capacity(pending_forks[0].request)
                if active and capacity > free_cache_tokens:
                    break
                active.append(sequence := pending_forks.popleft())
                sequence.cache = sequence.cache.fork_sequence(capacity)
                free_cache_tokens -= capacity
            prefill_tokens = 0
            while pending and not pending_forks and prefill_tokens < self.max_batch_tokens:
                capacity = self._get_capacity(requests[pending[0].sequence_index])
                if active and capacity > free_cache_tokens:
                    break
                index, shared_length = pending.popleft()
                request = requests[index]
                cache = self.engine.create_cache(capacity, cache, request.prompt[:shared_length])
                active.append(SequenceState((index, 0), request, Completion(len(request.prompt)), cache, shared_length))
                free_cache_tokens -= capacity
                prefill_tokens += len(request.prompt) - shared_length
            forks = self._run_step(active)
            finished = {state.key: state.completion for state in active + forks if self._update_completion(state)}
            active = [sequence for sequence in active if sequence.key not in finished]
            pending_forks.extend(sequence for sequence in forks if sequence.key not in finished)
            for (index, sample_index), completion in finished.items():
                completions[index][sample_index] = completion
            if indices := [index for index in completions if len(completions[index]) == len(requests[index].seeds)]:
                yield {index: collect_in_order([completions.pop(index)]) for index in indices}

    def _get_capacity(self, request: GenerationRequest) -> int:
        return len(request.prompt) + max(self.params.max_new_tokens, len(request.answer))

    def _build_job(self, sequence: SequenceState) -> Job:
        request = sequence.request
        if not sequence.generated:
            prefix = request.prompt[sequence.shared_prefix_length :]
            return Job(prefix, [request.answer[:-1]], sequence.cache, request.needs_trajectory)
        draft: Tokens = ()
        if self.engine.packs_continuations and not self.params.temperature:
            limit = self.params.max_new_tokens - len(sequence.generated) - 1
            draft = find_draft(np.concatenate([request.prompt, sequence.generated]), limit)
        return Job(sequence.generated[-1:], [draft], sequence.cache)

    @torch.inference_mode()
    def _run_step(self, sequences: list[SequenceState]) -> list[SequenceState]:
        """Extend `sequences` by one forward pass. Return the sequences forked for the further samples of a prompt."""
        jobs = [self._build_job(sequence) for sequence in sequences]
        self.engine.prepare_decoding_step([sequence.cache for sequence in sequences])
        output = self.engine.run_jobs(jobs)
        for sequence, trajectory in zip(sequences, output.fetch_trajectories(), strict=True):
            if trajectory is not None:
                sequence.completion.trajectory = trajectory
        if self.params.temperature:
            return self._sample_next_tokens(sequences, output.states)
        starts = np.cumsum([0, *(job.state_count for job in jobs)]).tolist()[:-1]
        answers = [() if sequence.generated else sequence.request.answer for sequence in sequences]
        state_indices = [start + n for start, answer in zip(starts, answers, strict=True) for n in range(len(answer))]
        targets = [token for answer in answers for token in answer]
        logprobs, greedy_tokens = score_tokens(self.engine, output.states, state_indices, targets)
        for sequence, job, start, answer in zip(sequences, jobs, starts, answers, strict=True):
            if answer:
                sequence.completion.answer_logprob = float(logprobs[: len(answer)].sum())
                sequence.completion.answer_tokens = len(answer)
                logprobs = logprobs[len(answer) :]
            predicted = greedy_tokens[start : start + job.state_count]
            accepted_count = count_common_prefix(predicted, list(job.continuations[0]))
            sequence.cache.accept_tokens(accepted_count)
            sequence.generated += predicted[: accepted_count + 1]
        return []

    def _sample_next_tokens(self, sequences: list[SequenceState], states: Tensor) -> list[SequenceState]:
        forks = []
        state_indices = list(range(len(sequences)))
        for state_index, sequence in enumerate(sequences):
            request = sequence.request
            sequence.cache.accept_tokens(0)
            if not sequence.generated and len(request.seeds) > 1:
                cache = sequence.cache.fork_sequence(len(request.prompt))
                for sample_index in range(1, len(request.seeds)):
                    key = sequence.key[0], sample_index
                    forks.append(SequenceState(key, request, Completion(len(request.prompt)), cache))
                    state_indices.append(state_index)
        sequences = sequences + forks
        seeds_and_steps = [(sequence.request.seeds[sequence.key[1]], len(sequence.generated)) for sequence in sequences]
        token_chunks = [
            sample_tokens(logits, self.params.temperature, seeds_and_steps[start : start + len(logits)])
            for start, logits in compute_logit_chunks(self.engine, states[state_indices])
        ]
        for sequence, token in zip(sequences, torch.cat(token_chunks).tolist(), strict=True):
            sequence.generated.append(token)
        return forks

    def _update_completion(self, sequence: SequenceState) -> bool:
        """Decode the generated tokens into `sequence.completion`, and return whether `sequence` is finished."""
        completion = sequence.completion
        stops = self.params.stop
        tokens = sequence.generated[: self.params.max_new_tokens]
        length = next((index for index, token in enumerate(tokens) if token in self.eos_tokens), len(tokens))
        text = completion.text = self.codec.decode_continuation(tokens[:length])
        completion.tokens = min(length + 1, len(tokens))
        if any(stop in text for stop in stops):
            # A pass can add many tokens. Go back to where decoding one at a time would have reached a stop string.
            while any(stop in (shorter := self.codec.decode_continuation(tokens[: length - 1])) for stop in stops):
                text, length = shorter, length - 1
            completion.text, completion.tokens = self.params.truncate_at_stop(text), length
            return True
        if length < len(tokens) or length == self.params.max_new_tokens:
            return True
        if could_match := sequence.request.could_match:
            text = text.rstrip("\ufffd")  # A partial character or a partial stop string may not stay in the text.
            overlaps = (size for stop in stops for size in range(len(stop)) if text.endswith(stop[:size]))
            completion.abandoned = not could_match(text[: len(text) - max(overlaps, default=0)])
        return completion.abandoned
