"""Drafts: predicted tokens that a forward pass verifies, so that they change the speed and never the text."""

import numpy as np

from icl.arrays import Indices

MAX_MATCH_LENGTH = 12
MAX_DRAFT_LENGTH = 3
"""A rejected token costs arithmetic. On parsing tasks, longer drafts cost more than the passes that they save."""


def find_draft(tokens: Indices, limit: int) -> list[int]:
    """Return up to `limit` tokens that followed the latest of the longest earlier matches of a suffix of `tokens`."""
    match_ends = np.flatnonzero(tokens[:-1] == tokens[-1])
    if not match_ends.size:
        return []
    for length in range(1, min(MAX_MATCH_LENGTH, len(tokens))):
        longer_ends = match_ends[(match_ends >= length) & (tokens[match_ends - length] == tokens[-1 - length])]
        if not longer_ends.size:
            break
        match_ends = longer_ends
    return list(tokens[match_ends[-1] + 1 :][: min(limit, MAX_DRAFT_LENGTH)].tolist())
