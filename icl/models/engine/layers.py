"""Replacements for transformers modules that compute the same function in less time."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation, SiLUActivation

from icl.models.engine.linear import Linear, swap_linears

STANDARD_RMS_NORMS = {"LlamaRMSNorm", "MistralRMSNorm", "Qwen2RMSNorm", "Qwen3RMSNorm"}
AttentionFunction = Callable[[Tensor, Tensor, Tensor, float | None, int | None], Tensor]
"""`PackedBatch.compute_attention` for one layer. It takes query, key, value, scale and window."""


def compute_packed_attention(
    _: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: object, *, attend: AttentionFunction, **options: Any
) -> tuple[Tensor, None]:
    """Adapt `attend` to transformers' `AttentionInterface`."""
    return attend(query, key, value, options.get("scaling"), options.get("sliding_window")), None


class NeoAttention(nn.Module):
    """GPT-Neo's attention, which does not use that interface, and applies its window by tensor index."""

    def __init__(self, original: Any, head_count: int, window: int | None) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj = original.q_proj, original.k_proj, original.v_proj
        self.out_proj = original.out_proj
        self.head_count = head_count
        self.window = window

    def forward(self, hidden: Tensor, *, attend: AttentionFunction, **_: object) -> tuple[Tensor, None]:
        query, key, value = (
            projection(hidden).unflatten(-1, (self.head_count, -1)).transpose(1, 2)
            for projection in (self.q_proj, self.k_proj, self.v_proj)
        )
        return self.out_proj(attend(query, key, value, 1.0, self.window).flatten(2)), None  # GPT-Neo does not scale.


class LlamaAttention(nn.Module):
    """One product for queries, keys and values, and one rotation for the first two."""

    def __init__(self, original: Any) -> None:
        super().__init__()
        self.qkv_proj = Linear(original.q_proj, original.k_proj, original.v_proj)
        self.o_proj = original.o_proj
        self.head_size = original.head_dim
        self.head_count = original.config.num_attention_heads
        self.key_head_count = original.config.num_key_value_heads
        self.scale = original.scaling
        self.signs = original.q_proj.weight.new_tensor([-1, 1]).repeat_interleave(self.head_size // 2)

    def forward(
        self,
        hidden_states: Tensor,
        position_embeddings: tuple[Tensor, Tensor],
        *,
        attend: AttentionFunction,
        **_: object,
    ) -> tuple[Tensor, None]:
        heads = self.qkv_proj(hidden_states).view(1, hidden_states.shape[1], -1, self.head_size).transpose(1, 2)
        rotated, value = heads.split_with_sizes([self.head_count + self.key_head_count, self.key_head_count], dim=1)
        cos, sin = position_embeddings
        rotated = (rotated * cos).addcmul_(rotated.roll(self.head_size // 2, dims=-1), sin * self.signs)
        query, key = rotated.split_with_sizes([self.head_count, self.key_head_count], dim=1)
        return self.o_proj(attend(query, key, value, self.scale, None).flatten(2)), None


class TanhGELU(nn.Module):
    """GELU's tanh form. On a CPU tanh is slow, so this uses (1 + tanh u) / 2 = sigmoid(2u)."""

    def forward(self, x: Tensor) -> Tensor:
        if x.device.type != "cpu" or x.dtype != torch.float32:
            return nn.functional.gelu(x, approximate="tanh")
        slope = math.sqrt(8 / math.pi)
        return torch.addcmul(x.new_tensor(slope), x, x, value=0.044715 * slope).mul_(x).sigmoid_().mul_(x)


class RMSNorm(nn.Module):
    """One kernel on a GPU and three passes on a CPU, where transformers makes up to eight."""

    def __init__(self, original: Any) -> None:
        super().__init__()
        self.weight = original.weight
        self.epsilon = original.variance_epsilon
        self.epsilon_tensor = torch.tensor(self.epsilon)

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight
        if not x.is_cpu or x.dtype != torch.float32:
            return nn.functional.rms_norm(x, weight.shape, weight, self.epsilon)
        norm: Tensor = torch.linalg.vector_norm(x, dim=-1, keepdim=True)
        scale = torch.addcmul(self.epsilon_tensor, norm, norm, value=1 / x.shape[-1]).rsqrt_()
        return (x * scale).mul_(weight)


def swap_layers(model: Any) -> Any:
    """Install the replacements that apply to any architecture in `model`, and return it."""
    for name, module in list(swap_linears(model).named_modules()):
        if isinstance(module, NewGELUActivation):
            model.set_submodule(name, TanhGELU())
        elif isinstance(module, SiLUActivation):
            model.set_submodule(name, nn.SiLU(inplace=True))
        elif type(module).__name__ in STANDARD_RMS_NORMS:
            model.set_submodule(name, RMSNorm(module))
    return model


def swap_neo_attention(model: Any) -> None:
    config = model.config
    for block, attention_type in zip(model.base_model.h, config.attention_layers, strict=True):
        window = config.window_size if attention_type == "local" else None
        block.attn.attention = NeoAttention(block.attn.attention, config.num_heads, window)


def swap_llama_attention(model: Any) -> None:
    for layer in model.base_model.layers:
        layer.self_attn = LlamaAttention(layer.self_attn)
