"""The interface between scoring and decoding on one side, and the packed and eager engines on the other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from icl.arrays import Floats
from icl.models.engine.prefixes import Trie, build_trie
from icl.models.tokenizer import Tokens as Tokens


class KVCache(Protocol):
    """The state that an engine keeps for one sequence between jobs."""

    def accept_tokens(self, count: int) -> None:
        """Keep the last job's prefix, and the first `count` tokens of its only continuation."""

    def fork_sequence(self, capacity: int) -> Self:
        """Return an independent copy that will grow to at most `capacity` tokens."""

    def rewind_sequence(self, shared_tokens: Tokens) -> Self:
        """Return a cache of `shared_tokens`, which begin this one. It overwrites this one after that one's job."""


@dataclass
class Job:
    """A token tree: a prefix that runs once, and continuations that attend to the prefix but not to one another.

    It yields a state for each of the last `prefix_state_count` prefix tokens, then for each node of `trie`.
    """

    prefix: Tokens
    continuations: Sequence[Tokens] = ()
    cache: Any = None
    """The engine's `KVCache` of the tokens before the prefix."""
    needs_trajectory: bool = False
    """Whether to average the prefix's hidden states at each layer."""
    prefix_state_count: int = 1

    @cached_property
    def trie(self) -> Trie:
        return build_trie(self.continuations)

    @property
    def token_count(self) -> int:
        return len(self.prefix) + len(self.trie.tokens)

    @property
    def state_count(self) -> int:
        return self.prefix_state_count + len(self.trie.tokens)


@dataclass
class EngineOutput:
    states: Tensor
    """The states of all jobs, in order. They are the input of `Engine.compute_logits`."""
    trajectories: list[Tensor | None]

    def fetch_trajectories(self) -> list[Floats | None]:
        return [None if trajectory is None else trajectory.cpu().numpy() for trajectory in self.trajectories]


class Engine(Protocol):
    packs_continuations: bool
    """Whether a continuation runs in the forward pass of its prefix, so that speculative decoding saves time."""
    rope_threshold: int | None
    """The length past which a LongRoPE model encodes all positions of a sequence differently."""

    def create_cache(self, capacity: int, source: Any = None, shared_tokens: Tokens = ()) -> KVCache:
        """Return a cache for at most `capacity` tokens, which starts with `shared_tokens`.

        Those begin the cache `source` too, whose first job must run before this one's, or earlier in the same pass.
        """

    def prepare_decoding_step(self, caches: Sequence[Any]) -> None:
        """Lay out `caches`, oldest first, for the next jobs. `rewind_sequence` is never called on them."""

    def run_jobs(self, jobs: Sequence[Job]) -> EngineOutput: ...

    def compute_logits(self, states: Tensor) -> Tensor: ...


def compute_logit_chunks(engine: Engine, states: Tensor) -> Iterator[tuple[int, Tensor]]:
    """Yield the start index and float32 logits of each chunk of `states`. Chunking bounds the memory of the logits."""
    chunk_count = -(-len(states) // (128 if states.device.type == "cpu" else 2048))
    start = 0
    for chunk in states.tensor_split(chunk_count):
        yield start, engine.compute_logits(chunk).float()
        start += len(chunk)


def score_tokens(engine: Engine, states: Tensor, state_indices: Tokens, targets: Tokens) -> tuple[Floats, list[int]]:
    """Return the log-probability of each `targets[i]` at `states[state_indices[i]]`, and every state's greedy token."""
    pairs = np.array([state_indices, targets], dtype=np.int64)
    order = np.argsort(pairs[0], kind="stable")
    sorted_indices = pairs[0, order]
    index_tensor, target_tensor = torch.from_numpy(pairs.take(order, axis=1)).to(states.device)
    logprob_chunks = [states.new_empty(0, dtype=torch.float32)]
    greedy_chunks = []
    for start, logits in compute_logit_chunks(engine, states):
        max_logits, greedy_tokens = logits.max(dim=-1)
        greedy_chunks.append(greedy_tokens)
        first, last = np.searchsorted(sorted_indices, [start, start + len(logits)])
        if first < last:
            offsets = index_tensor[first:last] - start
            target_logits = logits.sub_(max_logits[:, None])[offsets, target_tensor[first:last]]
            logprob_chunks.append(target_logits - logits.exp_().sum(dim=-1).log_()[offsets])
    logprobs = np.empty(len(order))
    logprobs[order] = torch.cat(logprob_chunks).cpu().numpy()
    return logprobs, torch.cat(greedy_chunks).tolist()
