"""Vote-k (Su et al., 2023) as OpenICL has it: one fixed set of central examples that differ from one another."""

from functools import cached_property
from itertools import islice

import numpy as np

from icl.arrays import Indices
from icl.samplers.base import ExcludedIndices
from icl.samplers.topk import TopK
from icl.samplers.vectors import find_nearest

VOTE_COUNT = 3


class VoteK(TopK):
    """Selects one set for every query: each example votes for its 3 nearest, and the most voted win.

    An example comes last if its voters all voted for one higher example.

    Args:
        pool: the examples to select from, such as `task.pool`.
        encoder: an `Encoder`, or its Hub name or directory. The default is `bert-base-uncased`.
        keep_repeats: whether an example with the query's own input may be selected.

    Example:
        >>> pool = icl.load_task("toy_reviews", pool_size=12).pool
        >>> (indices,) = icl.VoteK(pool).select(["The museum was awful."], k=2)
        >>> [pool[index].key for index in indices]
        ['Honestly, that museum is ordinary.', 'Honestly, that novel is ordinary.']
    """

    @cached_property
    def ranking(self) -> list[int]:
        """All pool indices, in the order in which they are selected."""
        own_indices = [[index] for index in range(len(self.keys))]
        vote_count = min(VOTE_COUNT, len(self.keys) - 1)
        if not vote_count:
            return [0]
        ballots, _ = find_nearest(self.vectors, self.vectors, vote_count, own_indices, self.encoder.device)
        voters: list[set[int]] = [set() for _ in self.keys]
        for voter, ballot in enumerate(ballots):
            for index in ballot:
                voters[index].add(voter)
        order = sorted(range(len(self.keys)), key=lambda index: -len(voters[index]))
        ranks = np.argsort(order)

        def is_redundant(index: int) -> bool:
            """An example that has all its voters is on the ballot of any one of them."""
            if not voters[index]:
                return True
            rivals = ballots[min(voters[index])]
            return any(ranks[rival] < ranks[index] and voters[index] <= voters[rival] for rival in rivals)

        return sorted(order, key=is_redundant)

    def _select(self, texts: list[str], k: int, excluded_indices: ExcludedIndices) -> Indices:
        allowed = ((index for index in self.ranking if index not in excluded) for excluded in excluded_indices)
        return np.array([list(islice(indices, k)) for indices in allowed])
