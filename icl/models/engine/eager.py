"""The eager engine: one unpadded sequence at a time, through the unmodified forward pass of transformers."""

import copy
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

from icl.errors import IclError
from icl.models.engine.base import EngineOutput, Job, Tokens


@dataclass
class EagerKVCache:
    """The tokens of a sequence, and the transformers cache of the first `length` of them."""

    tokens: list[int] = field(default_factory=list)
    model_cache: Any = None
    length: int = 0
    continuation: Tokens = ()
    source: "EagerKVCache | None" = None
    """A cache that begins with `tokens` too. The first job copies its keys and values, if they can be cropped."""

    def accept_tokens(self, count: int) -> None:
        self.tokens.extend(self.continuation[:count])

    def fork_sequence(self, capacity: int = 0) -> "EagerKVCache":
        return copy.deepcopy(self)

    def rewind_sequence(self, shared_tokens: Tokens) -> "EagerKVCache":
        return EagerKVCache(list(shared_tokens), source=self if shared_tokens else None)

    def copy_source(self) -> None:
        source = self.source
        if source and source.length >= len(self.tokens) and _has_only_layers(source.model_cache, DynamicLayer):
            self.model_cache = copy.deepcopy(source.model_cache)
            self.length = len(self.tokens)
            if source.length > self.length:
                self.model_cache.crop(self.length - source.length)


class EagerEngine:
    """Runs any causal model. Its states are already logits."""

    packs_continuations = False

    def __init__(self, model: Any) -> None:
        self._model = model
        self._lock = threading.Lock()  # Some rotary embeddings keep the current length in a buffer.
        rope = getattr(model.config.get_text_config(), "rope_parameters", None) or {}
        is_long_rope = rope.get("rope_type") == "longrope"
        self.rope_threshold: int | None = rope["original_max_position_embeddings"] if is_long_rope else None

    def create_cache(self, capacity: int, source: Any = None, shared_tokens: Tokens = ()) -> EagerKVCache:
        return EagerKVCache(list(shared_tokens), source=source if shared_tokens else None)

    def prepare_decoding_step(self, caches: Sequence[Any]) -> None:
        pass

    def compute_logits(self, states: Tensor) -> Tensor:
        return states.clone()

    def run_jobs(self, jobs: Sequence[Job]) -> EngineOutput:
        states = []
        trajectories = []
        for job in jobs:
            cache = job.cache or EagerKVCache()
            if not job.needs_trajectory and not self.rope_threshold:  # Either needs the shared tokens run again.
                cache.copy_source()
            cache.source = None
            logits, trajectory = self._run_tokens(cache, job.prefix, job.prefix_state_count, job.needs_trajectory)
            trajectories.append(trajectory)
            node_states = logits.new_empty(len(job.trie.tokens), logits.shape[1])
            for tokens, path in zip(job.continuations, job.trie.paths, strict=True):
                if path and job.trie.subtree_ends[path[-1]] == path[-1] + 1:  # A leaf's pass covers its ancestors.
                    node_states[path] = self._run_continuation(cache, tokens)
            states += [logits, node_states]
            cache.continuation = job.continuations[0] if job.continuations else ()
        return EngineOutput(torch.cat(states), trajectories)

    def _run_tokens(
        self, cache: EagerKVCache, tokens: Tokens, logit_count: int, needs_trajectory: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        """Append `tokens` to `cache`. Return the last `logit_count` logits, and the trajectory if requested."""
        cache.tokens.extend(tokens)
        if self.rope_threshold and cache.length <= self.rope_threshold < len(cache.tokens):
            cache.model_cache, cache.length = None, 0  # Past the threshold, LongRoPE also rotates earlier keys.
        # Not every recurrent layer can add several tokens to its state in one pass.
        is_stepwise = cache.length and not _has_only_layers(cache.model_cache, DynamicLayer, DynamicSlidingWindowLayer)
        logit_chunks = []
        for end in range(cache.length + 1 if is_stepwise else len(cache.tokens), len(cache.tokens) + 1):
            with self._lock:
                output = self._model(
                    input_ids=torch.tensor([cache.tokens[cache.length : end]], device=self._model.device),
                    use_cache=True,
                    logits_to_keep=logit_count,
                    output_hidden_states=needs_trajectory,
                    **({"cache": cache.model_cache} if cache.length else {}),
                )
            logit_chunks.append(output.logits[0, -logit_count:])
            if isinstance(model_cache := output.get("cache"), DynamicCache):
                cache.model_cache, cache.length = model_cache, end
        trajectory = _compute_trajectory(output.hidden_states) if needs_trajectory else None
        return torch.cat(logit_chunks)[-logit_count:], trajectory

    def _run_continuation(self, cache: EagerKVCache, tokens: Tokens) -> Tensor:
        """Return the logits after each of `tokens`, as decoding one token at a time would give them."""
        boundary = (self.rope_threshold or 0) - len(cache.tokens)
        parts = [tokens[:boundary], tokens[boundary:]] if 0 < boundary < len(tokens) else [tokens]
        forked_cache = cache.fork_sequence()
        return torch.cat([self._run_tokens(forked_cache, part, len(part))[0] for part in parts])


def _compute_trajectory(hidden_states: Sequence[Tensor]) -> Tensor:
    widths = sorted({hidden.shape[-1] for hidden in hidden_states})
    if len(widths) > 1:
        raise IclError(
            f"This model's layers have the widths {widths}, as where the embedding is projected (OPT-350M). A "
            "trajectory needs one width, so use another model."
        )
    return torch.stack([hidden[0].mean(dim=0, dtype=torch.float32) for hidden in hidden_states])


def _has_only_layers(cache: object, *layer_types: type) -> bool:
    return isinstance(cache, DynamicCache) and all(type(layer) in layer_types for layer in cache.layers)
