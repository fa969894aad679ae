"""The prefix tree of token sequences. In sorted order, each sequence shares its longest prefix with the one before."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from icl.models.tokenizer import Tokens, count_common_prefix

MIN_SHARED_PROMPT_LENGTH = 8
"""Copying the keys and values of a prompt takes longer than running fewer tokens than this again."""


class Branch(NamedTuple):
    sequence_index: int
    shared_length: int
    """The number of first tokens that it has in common with the branch before it."""


class Trie(NamedTuple):
    """Sequences with each distinct prefix once. A *node* is the last token of a prefix, in depth-first order."""

    tokens: list[int]
    depths: list[int]
    subtree_ends: list[int]
    """A node's descendants are the nodes after it, up to this index."""
    paths: list[list[int]]
    """For each sequence, the node of each of its tokens."""


def list_branches(sequences: Sequence[Tokens]) -> list[Branch]:
    order = sorted(range(len(sequences)), key=sequences.__getitem__)  # type: ignore[arg-type]
    lengths = [count_common_prefix(sequences[first], sequences[second]) for first, second in pairwise(order)]
    return [*map(Branch, order, [0, *lengths])]


def list_prompt_branches(prompts: Sequence[Tokens], overlap: int = 0) -> list[Branch]:
    """As `list_branches`, but each prompt runs its own last token, and the last `overlap` of the shared tokens."""
    branches = []
    for index, shared_length in list_branches(prompts):
        length = min(shared_length - overlap, len(prompts[index]) - 1)
        branches.append(Branch(index, length if length >= MIN_SHARED_PROMPT_LENGTH else 0))
    return branches


def build_trie(sequences: Sequence[Tokens]) -> Trie:
    trie = Trie([], [], [], [[]] * len(sequences))
    path: list[int] = []
    for index, shared_length in list_branches(sequences):
        tokens = sequences[index]
        node_count = len(trie.tokens) + len(tokens) - shared_length
        path = trie.paths[index] = [*path[:shared_length], *range(len(trie.tokens), node_count)]
        trie.tokens.extend(tokens[shared_length:])
        trie.depths.extend(range(shared_length, len(tokens)))
        trie.subtree_ends.extend(path[shared_length:])
        for node in path:
            trie.subtree_ends[node] = node_count
    return trie
