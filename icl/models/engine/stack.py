"""One attention call for a decoding step of many sequences, whose KV caches are *stacked* into common buffers.

On a GPU, a call for each sequence would take far longer to launch than to run. On a CPU, reading the keys and values
takes most of the time either way, so stacking them does not repay their copy.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from icl.models.engine.cache import PackedKVCache, StackSlot

MAX_PADDING_RATIO = 2
"""The most memory that a stack may take, as a multiple of its caches' own."""
KEY_COUNT_MULTIPLE = 64
"""GPU kernels need aligned masks, and some are compiled for each shape."""


def build_additive_mask(is_visible: Tensor, dtype: torch.dtype) -> Tensor:
    """Return 0 where a query attends to a key, and -inf elsewhere."""
    return torch.full_like(is_visible, -torch.inf, dtype=dtype).masked_fill_(is_visible, 0)


def stack_caches(caches: Sequence[PackedKVCache]) -> None:
    """Stack the `caches` of a decoding step anew, if half the slots are idle or too many caches have none.

    Stacking takes as many calls as a step with no stack, so it waits until unstacked caches have cost that many.
    """
    caches = [cache for cache in caches if cache.buffers]  # A new cache gets its buffers in its first pass.
    if len(caches) < 2:
        for cache in caches:
            cache.slot = None
        return
    for cache in caches:
        cache.unstacked_step_count += cache.slot is None
    is_call_bound = sum(cache.unstacked_step_count for cache in caches) >= len(caches)
    is_half_idle = caches[0].slot is not None and caches[0].slot.slot_count >= 2 * len(caches)
    capacities = [cache.capacity for cache in caches]
    if (is_call_bound or is_half_idle) and max(capacities) <= MAX_PADDING_RATIO * np.mean(capacities):
        _move_to_new_stack(caches, max(capacities))


def _move_to_new_stack(caches: Sequence[PackedKVCache], capacity: int) -> None:
    """The caches' buffers become views of the stack's. Unused entries are zero, since a mask does not hide a NaN."""
    stack = {}
    for name in [(content, layer) for content, layer in caches[0].buffers if content != "states"]:
        _, head_count, _, head_size = caches[0].buffers[name].shape
        stack[name] = caches[0].buffers[name].new_zeros(len(caches), head_count, capacity, head_size)
        for cache, view in zip(caches, stack[name][:, None], strict=True):
            view[:, :, : cache.length] = cache.buffers[name][:, :, : cache.length]
            cache.buffers[name] = view
    for index, cache in enumerate(caches):
        cache.slot = StackSlot(stack, index, len(caches))
        cache.unstacked_step_count = 0


class StackedStep:
    """Attention for `token_counts[i]` new tokens after each `caches[i]`. All `caches` have slots in one stack."""

    def __init__(self, caches: Sequence[PackedKVCache], token_counts: Sequence[int]) -> None:
        slots = [cache.slot for cache in caches if cache.slot]
        self._stack = slots[0].stack
        self._slot_count = slots[0].slot_count
        self._max_token_count = max(token_counts)
        slot_indices = np.repeat([slot.slot_index for slot in slots], token_counts)
        offsets = np.concatenate([np.arange(count) for count in token_counts])
        positions = np.repeat([cache.length for cache in caches], token_counts) + offsets
        first_buffer = self._stack["keys", 0]
        rounded_count = (int(positions.max()) // KEY_COUNT_MULTIPLE + 1) * KEY_COUNT_MULTIPLE
        self._key_count = min(rounded_count, first_buffer.shape[2])
        indices = torch.from_numpy(np.array([slot_indices, offsets, positions])).to(first_buffer.device)
        self._slot_indices, self._offsets, self._positions = indices
        self._masks: dict[int | None, Tensor] = {}

    def compute_attention(
        self, layer: int, inputs: Sequence[Tensor], scale: float | None, window: int | None
    ) -> Tensor:
        """Map a query, key and value of shape (1, heads, tokens, d) to an output of shape (1, tokens, heads, d)."""
        query, key, value = inputs
        keys = self._extend_stack("keys", layer, key)
        values = self._extend_stack("values", layer, value)
        _, head_count, _, head_size = query.shape
        padded = query.new_zeros(self._slot_count, head_count, self._max_token_count, head_size)
        padded[self._slot_indices, :, self._offsets] = query[0].transpose(0, 1)
        # The heads that share a key head become further queries of it, since few kernels take groups with a mask.
        grouped = padded.view(self._slot_count, key.shape[1], -1, head_size)
        if window not in self._masks:
            mask = self._build_mask(window or self._key_count, query)
            self._masks[window] = mask.repeat(1, 1, head_count // key.shape[1], 1)
        output = scaled_dot_product_attention(grouped, keys, values, self._masks[window], scale=scale)
        return output.reshape(padded.shape)[self._slot_indices, :, self._offsets][None]

    def _extend_stack(self, content: str, layer: int, values: Tensor) -> Tensor:
        buffer = self._stack[content, layer]
        buffer[self._slot_indices, :, self._positions] = values[0].transpose(0, 1)
        return buffer[:, :, : self._key_count]

    def _build_mask(self, window: int, query: Tensor) -> Tensor:
        """Return the additive mask of all slots. A padding query attends to the first key."""
        query_positions = self._positions.new_zeros(self._slot_count, self._max_token_count)
        query_positions[self._slot_indices, self._offsets] = self._positions
        distances = query_positions[:, None, :, None] - torch.arange(self._key_count, device=query.device)
        is_visible = (distances >= 0) & (distances < window)
        return build_additive_mask(is_visible, query.dtype)
