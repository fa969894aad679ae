"""Attention over many token trees that are packed into one sequence, without padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from icl.arrays import Indices
from icl.models.engine.base import Job
from icl.models.engine.stack import StackedStep, build_additive_mask

CPU_BLOCK_SIZE = 64
"""Queries in a masked block. Small blocks skip most keys in the future or outside the window."""
GPU_BLOCK_SIZE = 2048
MIN_CPU_CAUSAL_LENGTH = 2048
"""From this length, the CPU's causal kernel skips as many keys as blocks do, and it needs no masks."""


@dataclass
class Block:
    """One call of the attention kernel: a slice of a job's queries, against some of its keys."""

    queries: slice
    keys: slice | Tensor
    mask: Tensor | None = None
    is_causal: bool = False
    is_whole: bool = False
    """Whether it has all the job's queries and keys, as in a step of decoding, so that none need slicing."""


class TokenTree:
    """The layout of one job in a batch. Its keys are indexed through the cache, the prefix and the job's trie."""

    def __init__(self, job: Job, start: int) -> None:
        self.job = job
        self.cached_length = job.cache.length if job.cache else 0
        self.prefix_end = self.cached_length + len(job.prefix)
        self.end = self.cached_length + job.token_count
        self.span = slice(start, start + job.token_count)
        self.prefix_span = slice(start, start + len(job.prefix))
        self.state_indices = range(self.span.stop - job.state_count, self.span.stop)
        self.last_layer_indices = range(start, self.span.stop) if job.needs_trajectory else self.state_indices
        trie = job.trie
        prefix_indices = np.arange(self.prefix_end)
        self._key_positions = np.concatenate([prefix_indices, self.prefix_end + np.array(trie.depths, dtype=int)])
        self._subtree_ends = self.prefix_end + np.array(trie.subtree_ends, dtype=int)
        self.positions = self._key_positions[self.cached_length :]
        self._blocks: dict[tuple[int | None, bool], list[Block]] = {}
        if job.cache:
            job.cache.prefix_end = self.prefix_end

    def get_blocks(self, window: int | None, is_last_layer: bool, query: Tensor) -> list[Block]:
        """Return the kernel calls for a layer. The last layer needs only the queries whose states are read."""
        if (window, is_last_layer) not in self._blocks:
            first_query = self.end - len(self.last_layer_indices) if is_last_layer else self.cached_length
            self._blocks[window, is_last_layer] = self._plan_blocks(first_query, window or self.end, query)
        return self._blocks[window, is_last_layer]

    def _plan_blocks(self, first_query: int, window: int, query: Tensor) -> list[Block]:
        is_cpu = query.device.type == "cpu"
        offset = -self.cached_length
        causal_end = int(self._subtree_ends.min(initial=self.end))  # Up to the first leaf, the tree is a sequence.
        blocks = []
        if first_query == 0 and causal_end <= window and (causal_end >= MIN_CPU_CAUSAL_LENGTH or not is_cpu):
            blocks.append(Block(slice(0, causal_end), slice(0, causal_end), is_causal=True))
            first_query = causal_end
        block_size = CPU_BLOCK_SIZE if is_cpu else GPU_BLOCK_SIZE
        for start in range(first_query, self.end, block_size):
            stop = min(start + block_size, self.end)
            first_key = max(0, min(start, self.prefix_end) - window + 1)
            key_indices = self._list_key_indices(first_key, start, stop)
            attends_to_all = stop - start == 1 and stop <= self.prefix_end
            mask = None if attends_to_all else self._build_mask(np.arange(start, stop), key_indices, window, query)
            is_contiguous = len(key_indices) == stop - first_key
            keys = slice(first_key, stop) if is_contiguous else torch.from_numpy(key_indices).to(query.device)
            is_whole = start == self.cached_length and len(key_indices) == self.end
            blocks.append(Block(slice(offset + start, offset + stop), keys, mask, is_whole=is_whole))
        return blocks

    def _list_key_indices(self, first_key: int, start: int, stop: int) -> Indices:
        """Return the keys for the queries from `start` to `stop`: the prefix, their ancestors, and themselves.

        In depth-first order, every ancestor before `start` is one of the node at `start`.
        """
        is_needed = np.ones(stop, dtype=bool)
        is_needed[:first_key] = False
        is_needed[self.prefix_end :] = self._subtree_ends[: max(0, stop - self.prefix_end)] > start
        return np.flatnonzero(is_needed)

    def _build_mask(self, queries: Indices, keys: Indices, window: int, query: Tensor) -> Tensor:
        """Return the additive mask of `queries` and `keys`, with the dtype and device of `query`."""
        subtree_ends = np.concatenate([np.full(self.prefix_end, self.end), self._subtree_ends])
        query_columns = np.array([queries, self._key_positions[queries]], dtype=np.int32)[..., None]
        key_rows = np.array([keys, self._key_positions[keys], subtree_ends[keys]], dtype=np.int32)
        query_index, query_position = torch.from_numpy(query_columns).to(query.device)
        key_index, key_position, key_end = torch.from_numpy(key_rows).to(query.device)
        is_visible = (key_index <= query_index) & (query_index < key_end) & (query_position - window < key_position)
        return build_additive_mask(is_visible, query.dtype)


class PackedBatch:
    """Concatenated jobs. Every part of a layer except attention treats them as one sequence.

    The first jobs share one attention call if their caches are stacked.
    """

    def __init__(self, jobs: Sequence[Job], layer_count: int) -> None:
        token_counts = [job.token_count for job in jobs]
        starts = np.cumsum([0, *token_counts]).tolist()
        self.trees = list(map(TokenTree, jobs, starts))
        self.tokens = np.concatenate([part for job in jobs for part in (job.prefix, job.trie.tokens) if len(part)])
        self.positions = np.concatenate([tree.positions for tree in self.trees])
        self._last_layer = layer_count - 1
        stacked = [job.cache for job in takewhile(lambda job: job.cache and job.cache.slot, jobs)]
        self._stacked_step = StackedStep(stacked, token_counts[: len(stacked)]) if stacked else None
        self._unstacked_trees = self.trees[len(stacked) :]
        self._split_sizes = [starts[len(stacked)], *token_counts[len(stacked) :]]

    def compute_attention(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None
    ) -> Tensor:
        """Map inputs of shape (1, heads, tokens, d) to an output of shape (1, tokens, heads, d)."""
        head_count = query.shape[1]
        is_grouped = key.shape[1] < head_count
        splits = (tensor.split_with_sizes(self._split_sizes, dim=2) for tensor in (query, key, value))
        stacked_inputs, *tree_inputs = zip(*splits, strict=True)
        outputs = []
        if self._stacked_step:
            outputs.append(self._stacked_step.compute_attention(layer, stacked_inputs, scale, window))
        for tree, (queries, keys, values) in zip(self._unstacked_trees, tree_inputs, strict=True):
            if cache := tree.job.cache:
                keys = cache.extend_buffer("keys", layer, keys)
                values = cache.extend_buffer("values", layer, values)
            blocks = tree.get_blocks(window, layer == self._last_layer, query)
            if skipped_count := blocks[0].queries.start:
                outputs.append(query.new_zeros(1, skipped_count, head_count, query.shape[3]))
            for block in blocks:
                inputs = queries, keys, values
                if not block.is_whole:
                    inputs = queries[:, :, block.queries], keys[:, :, block.keys], values[:, :, block.keys]
                output = scaled_dot_product_attention(
                    *inputs, block.mask, is_causal=block.is_causal, scale=scale, enable_gqa=is_grouped
                )
                outputs.append(output.transpose(1, 2))
        return torch.cat(outputs, dim=1) if len(outputs) > 1 else outputs[0]
