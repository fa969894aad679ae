"""The packed engine: many jobs in one forward pass of a transformers model, for architectures where that is exact."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from icl.models.engine.attention import PackedBatch
from icl.models.engine.base import EngineOutput, Job, Tokens
from icl.models.engine.cache import PackedKVCache
from icl.models.engine.layers import compute_packed_attention, swap_layers, swap_llama_attention, swap_neo_attention
from icl.models.engine.stack import stack_caches


@dataclass(frozen=True)
class ArchitectureSpec:
    """The names of an architecture's submodules."""

    layers: str = "layers"
    attention: str = "self_attn"
    tokenwise: tuple[str, ...] = ("self_attn.q_proj", "self_attn.o_proj", "mlp")
    """The submodules whose output no other token of the layer reads, so that the last layer can skip tokens."""


ARCHITECTURES = {
    "gpt2": ArchitectureSpec("h", "attn", ("attn.c_proj", "mlp")),
    "gpt_neo": ArchitectureSpec("h", "attn.attention", ("attn.attention.q_proj", "attn.attention.out_proj", "mlp")),
    "gpt_neox": ArchitectureSpec("layers", "attention", ("attention.dense", "mlp")),
    **dict.fromkeys(["llama", "phi3"], ArchitectureSpec(tokenwise=("self_attn.o_proj", "mlp"))),
    **dict.fromkeys(["mistral", "qwen2", "qwen3", "gemma", "gemma3_text", "olmo2"], ArchitectureSpec()),
}
UNSUPPORTED_OPTIONS = ("attn_logit_softcapping", "final_logit_softcapping", "use_bidirectional_attention")
STATIC_ROPE_TYPES = {"default", "linear", "llama3", "yarn"}
"""Other rotary embeddings depend on the longest sequence in a pass, so packing would change their results."""


def supports_packing(config: Any) -> bool:
    rope = getattr(config, "rope_parameters", None) or {}
    parameter_sets = [rope, *(value for value in rope.values() if isinstance(value, dict))]  # One for each layer type.
    rope_types = {parameters.get("rope_type", "default") for parameters in parameter_sets}
    is_plain = not any(getattr(config, name, None) for name in UNSUPPORTED_OPTIONS)
    return config.model_type in ARCHITECTURES and rope_types <= STATIC_ROPE_TYPES and is_plain


class PackedEngine:
    """Replaces the attention of `model` in place, after which `model` runs only through this engine."""

    packs_continuations = True
    rope_threshold: int | None = None

    def __init__(self, model: Any) -> None:
        self._lock = threading.Lock()  # A pass registers hooks on modules that all threads share.
        spec = ARCHITECTURES[model.config.model_type]
        swap_layers(model)
        if model.config.model_type == "gpt_neo":
            swap_neo_attention(model)
        elif model.config.model_type == "llama":
            swap_llama_attention(model)
        else:
            AttentionInterface.register("icl_packed", compute_packed_attention)
            model.set_attn_implementation("icl_packed")
        self.stacks_caches = model.device.type != "cpu"
        self._base_model = model.base_model
        self._output_layer = model.get_output_embeddings()
        self._layers = list(self._base_model.get_submodule(spec.layers))
        self._attentions = [layer.get_submodule(spec.attention) for layer in self._layers]
        self._last_tokenwise_modules = [self._layers[-1].get_submodule(name) for name in spec.tokenwise]

    def create_cache(self, capacity: int, source: Any = None, shared_tokens: Tokens = ()) -> PackedKVCache:
        return PackedKVCache(capacity, len(shared_tokens), source if shared_tokens else None)

    def prepare_decoding_step(self, caches: Sequence[PackedKVCache]) -> None:
        if self.stacks_caches:
            stack_caches(caches)

    def compute_logits(self, states: Tensor) -> Tensor:
        logits: Tensor = self._output_layer(states)
        return logits

    def run_jobs(self, jobs: Sequence[Job]) -> EngineOutput:
        batch = PackedBatch(jobs, len(self._layers))
        tokens = self._copy_to_device(batch.tokens)
        positions = self._copy_to_device(batch.positions)
        state_indices = self._copy_to_device(np.concatenate([tree.state_indices for tree in batch.trees]))
        last_layer_indices = self._copy_to_device(np.concatenate([tree.last_layer_indices for tree in batch.trees]))
        needs_trajectories = any(job.needs_trajectory for job in jobs)
        layer_means: list[list[Tensor]] = [[] for _ in jobs]

        def record_means(hidden: Tensor) -> None:
            for tree, means in zip(batch.trees, layer_means, strict=True):
                if tree.job.needs_trajectory:
                    states = hidden[0, tree.prefix_span]
                    states = cache.extend_buffer("states", len(means), states) if (cache := tree.job.cache) else states
                    means.append(states.mean(dim=0, dtype=torch.float32))

        with self._lock, ExitStack() as hooks:
            for index, (layer, attention) in enumerate(zip(self._layers, self._attentions, strict=True)):
                if needs_trajectories:
                    hooks.enter_context(layer.register_forward_pre_hook(lambda _, inputs: record_means(inputs[0])))
                _inject_keywords(hooks, attention, attend=partial(batch.compute_attention, index))
            if len(last_layer_indices) < len(tokens):
                for module in self._last_tokenwise_modules:
                    _restrict_to_tokens(hooks, module, last_layer_indices, len(tokens))
            dummy_mask = tokens.new_empty(1, 1, 0, 0)  # transformers builds no mask when it is given a 4-D one.
            hidden = self._base_model(
                input_ids=tokens[None], position_ids=positions[None], attention_mask=dummy_mask, use_cache=False
            ).last_hidden_state
        record_means(hidden)
        for job in jobs:
            if job.cache:
                job.cache.source = None  # Otherwise a chain of caches would stay in memory.
        return EngineOutput(hidden[0, state_indices], [torch.stack(means) if means else None for means in layer_means])

    def _copy_to_device(self, indices: Any) -> Tensor:
        return torch.as_tensor(indices, dtype=torch.long).to(self._base_model.device)


def _inject_keywords(hooks: ExitStack, module: nn.Module, **extra: object) -> None:
    hook = module.register_forward_pre_hook(lambda _, inputs, keywords: (inputs, keywords | extra), with_kwargs=True)
    hooks.enter_context(hook)


def _restrict_to_tokens(hooks: ExitStack, module: nn.Module, indices: Tensor, token_count: int) -> None:
    """Make `module` compute only the tokens at `indices`, and output zeros for the others."""

    def scatter_output(_: nn.Module, __: object, output: Tensor) -> Tensor:
        return output.new_zeros(1, token_count, output.shape[-1]).index_copy_(1, indices, output)

    hooks.enter_context(module.register_forward_pre_hook(lambda _, inputs: inputs[0].index_select(1, indices)))
    hooks.enter_context(module.register_forward_hook(scatter_output))
