"""Log-probabilities of choices. Prompts share their prefixes, and so do the choices of a prompt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from icl.arrays import Floats
from icl.models.capabilities import Score
from icl.models.engine.base import Engine, Job, KVCache, Tokens, score_tokens
from icl.models.engine.prefixes import list_prompt_branches


@dataclass(frozen=True)
class ScoringRequest:
    prompt: Tokens
    choices: Sequence[Tokens]
    scores_prompt: bool = False
    needs_trajectory: bool = False


Batch = dict[int, Job]
"""The jobs of one forward pass, by request index."""


def score_batches(engine: Engine, requests: Sequence[ScoringRequest], max_tokens: int) -> Iterator[dict[int, Score]]:
    """Yield the scores of each forward pass by request index. All `requests` agree in their two flags."""
    prompt_logprobs: Floats = np.empty(0)  # Of each token of the latest prompt, after its first.
    for batch in _plan_batches(engine, requests, max_tokens):
        scores = {}
        for index, own_logprobs, choice_logprobs, trajectory in _run_batch(engine, requests, batch):
            request = requests[index]
            shared_count = len(request.prompt) - 1 - len(own_logprobs)
            prompt_logprobs = np.concatenate([prompt_logprobs[:shared_count], own_logprobs])
            lengths = np.array([len(choice) for choice in request.choices], dtype=int)
            prompt_logprob = float(prompt_logprobs.sum()) if request.scores_prompt else None
            scores[index] = Score(choice_logprobs, lengths, len(request.prompt), prompt_logprob, trajectory)
        yield scores


def score_best_choices(engine: Engine, requests: Sequence[ScoringRequest]) -> Iterator[dict[int, Score]]:
    """Yield each request's score, with -inf for the choices that cannot have the highest summed log-probability.

    This is branch and bound. A sum only falls as tokens are added, so a choice's first token bounds it from above.
    """
    cache = _create_shared_cache(engine, requests)

    def score_choices(prompt: Tokens, shared_length: int, choices: list[Tokens]) -> Floats:
        job = Job(prompt[shared_length:], _list_inputs(choices), cache.rewind_sequence(prompt[:shared_length]))
        ((_, _, logprobs, _),) = _run_batch(engine, [ScoringRequest(prompt, choices)], {0: job})
        return logprobs

    for index, shared_length in list_prompt_branches([request.prompt for request in requests]):
        prompt, choices = requests[index].prompt, requests[index].choices
        lengths = np.array([len(choice) for choice in choices])
        bounds = score_choices(prompt, shared_length, [choice[:1] for choice in choices])
        logprobs = np.where(lengths == 1, bounds, -np.inf)
        for threshold in (bounds.max(), -np.inf):  # First the choices with the best bound, then those still in reach.
            (indices,) = np.nonzero(np.isneginf(logprobs) & (bounds >= max(threshold, logprobs.max())))
            if len(indices):
                logprobs[indices] = score_choices(
                    prompt, len(prompt) - 1, [choices[choice] for choice in indices.tolist()]
                )
        yield {index: Score(logprobs, lengths, len(prompt))}


def _create_shared_cache(engine: Engine, requests: Sequence[ScoringRequest]) -> KVCache:
    lengths = (len(request.prompt) + sum(map(len, request.choices)) for request in requests)
    return engine.create_cache(max(lengths, default=0))


def _list_inputs(choices: Sequence[Tokens]) -> list[Tokens]:
    """A choice's last token is scored, but is not an input."""
    return [choice[:-1] for choice in choices]


def _plan_batches(engine: Engine, requests: Sequence[ScoringRequest], max_tokens: int) -> Iterator[Batch]:
    """A batch ends once it reaches `max_tokens` tokens. A job has a cache only if it shares a prefix with another."""
    # A prompt's first token of its own is scored by the state of the last shared one.
    overlap = int(any(request.scores_prompt for request in requests))
    branches = list_prompt_branches([request.prompt for request in requests], overlap)
    next_lengths = [branch.shared_length for branch in branches[1:]]
    batch: Batch = {}
    token_count = 0
    cache = _create_shared_cache(engine, requests)
    for (index, shared_length), next_length in zip(branches, [*next_lengths, 0], strict=False):
        request = requests[index]
        prefix = request.prompt[shared_length:]
        state_count = len(prefix) if request.scores_prompt else 1
        job = batch[index] = Job(prefix, _list_inputs(request.choices), None, request.needs_trajectory, state_count)
        if shared_length or next_length:
            cache = job.cache = cache.rewind_sequence(request.prompt[:shared_length])
        if (token_count := token_count + job.token_count) >= max_tokens:
            yield batch
            batch = {}
            token_count = 0
    if batch:
        yield batch


@torch.inference_mode()
def _run_batch(
    engine: Engine, requests: Sequence[ScoringRequest], batch: Batch
) -> list[tuple[int, Floats, Floats, Floats | None]]:
    """Return each request's index, the log-probabilities of its job's prefix and of its choices, and its trajectory."""
    output = engine.run_jobs(list(batch.values()))
    state_indices: list[int] = []
    targets: list[int] = []
    offset = 0
    for index, job in batch.items():
        last_prompt_index = offset + job.prefix_state_count - 1  # This state predicts every choice's first token.
        state_indices += range(offset, last_prompt_index)
        targets += job.prefix[1 : job.prefix_state_count]
        for choice, path in zip(requests[index].choices, job.trie.paths, strict=True):
            state_indices += [last_prompt_index, *(last_prompt_index + 1 + node for node in path)]
            targets += choice
        offset += job.state_count
    logprobs = score_tokens(engine, output.states, state_indices, targets)[0] if targets else np.empty(0)

    results = []
    for (index, job), trajectory in zip(batch.items(), output.fetch_trajectories(), strict=True):
        request = requests[index]
        part_ends = np.cumsum([job.prefix_state_count - 1, *map(len, request.choices)])
        prompt_part, *choice_parts, logprobs = np.split(logprobs, part_ends)
        choice_logprobs = np.array([part.sum() for part in choice_parts])
        for choice_index, choice in enumerate(request.choices):
            if len(request.prompt) <= (engine.rope_threshold or -1) < len(request.prompt) + len(choice):
                choice_logprobs[choice_index] = _score_choice_separately(engine, request.prompt, choice)
        results.append((index, prompt_part, choice_logprobs, trajectory))
    return results


def _score_choice_separately(engine: Engine, prompt: Tokens, choice: Tokens) -> float:
    """Score a `choice` that takes the sequence past `rope_threshold`, and so cannot share the pass of `prompt`."""
    states = engine.run_jobs([Job([*prompt, *choice], prefix_state_count=len(choice) + 1)]).states
    return float(score_tokens(engine, states, range(len(choice)), choice)[0].sum())
