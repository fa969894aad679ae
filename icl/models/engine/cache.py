"""The packed engine's KV cache."""

from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor

from icl.models.engine.base import Tokens

Buffers = dict[tuple[str, int], Tensor]
"""By content and layer. The axis of the tokens is the last but one."""


class StackSlot(NamedTuple):
    """A cache's index on the first axis of buffers that it shares with others."""

    stack: Buffers
    slot_index: int
    slot_count: int


@dataclass
class PackedKVCache:
    """One sequence's keys, values and, for a trajectory, hidden states, in buffers that are written in place."""

    capacity: int
    length: int = 0
    source: "PackedKVCache | None" = None
    """The cache from which the first `length` tokens are copied, as the first job reaches each layer."""
    prefix_end: int = 0
    buffers: Buffers = field(default_factory=dict)
    slot: StackSlot | None = None
    unstacked_step_count: int = 0

    def extend_buffer(self, content: str, layer: int, values: Tensor) -> Tensor:
        """Return the cached tokens' `content` followed by `values`, which last only after `accept_tokens`."""
        buffer = self.buffers.get((content, layer))
        if buffer is None:
            shape = *values.shape[:-2], self.capacity, values.shape[-1]
            buffer = self.buffers[content, layer] = values.new_empty(shape)
            if self.source:
                buffer[..., : self.length, :] = self.source.buffers[content, layer][..., : self.length, :]
        buffer.narrow(-2, self.length, values.shape[-2]).copy_(values)
        return buffer.narrow(-2, 0, self.length + values.shape[-2])

    def rewind_sequence(self, shared_tokens: Tokens) -> "PackedKVCache":
        return PackedKVCache(self.capacity, len(shared_tokens), buffers=self.buffers)

    def accept_tokens(self, count: int) -> None:
        self.length = self.prefix_end + count

    def fork_sequence(self, capacity: int) -> "PackedKVCache":
        return PackedKVCache(capacity, self.length, source=self.source or self)
