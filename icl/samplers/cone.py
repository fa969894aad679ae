"""ConE (Peng et al., 2024): the nearest neighbors, reranked by the query's log-probability after each."""

from collections.abc import Callable, Sequence

import numpy as np

from icl.arrays import Indices
from icl.models.base import collect_in_order
from icl.models.capabilities import Scorer
from icl.models.encoder import Encoder
from icl.samplers.base import ExcludedIndices
from icl.samplers.topk import TopK
from icl.samplers.vectors import find_nearest
from icl.tasks.task import Example

QUERY_CHUNK_SIZE = 8
"""How many queries share one forward pass over a demonstration. With more, attention dominates the cost."""


class ConE(TopK):
    """Reranks the nearest examples by the query's log-probability after each one alone.

    Args:
        pool: the examples to select from, such as `task.pool`.
        lm: the model that scores, from `load_model`.
        prompt_prefix: formats a query's text up to its answer.
        separator: the text between the demonstration and the query.
        candidates: how many of the nearest examples are reranked.
        encoder: an `Encoder`, or its Hub name or directory. The default is `bert-base-uncased`.
        keep_repeats: whether an example with the query's own input may be selected.

    Example:
        >>> pool = icl.load_task("toy_reviews", pool_size=12).pool
        >>> lm = icl.load_model("EleutherAI/gpt-neo-125m")
        >>> (indices,) = icl.ConE(pool, lm, candidates=4).select(["The museum was awful."], k=2)
        >>> [pool[index].key for index in indices]
        ['Honestly, that museum is awful.', 'Her new museum is awful.']
    """

    def __init__(
        self,
        pool: Sequence[Example],
        lm: Scorer,
        *,
        prompt_prefix: Callable[[str], str] = str,
        separator: str = "\n",
        candidates: int = 30,
        encoder: Encoder | str | None = None,
        keep_repeats: bool = False,
    ) -> None:
        super().__init__(pool, encoder=encoder, keep_repeats=keep_repeats)
        self._prompts = [example.demonstration + separator for example in pool]
        self._lm = lm
        self._format_prefix = prompt_prefix
        self._candidate_count = candidates

    def _select(self, texts: list[str], k: int, excluded_indices: ExcludedIndices) -> Indices:
        count = min(max(self._candidate_count, k), len(self.keys) - max(map(len, excluded_indices)))
        neighbors = find_nearest(self.encoder.embed(texts), self.vectors, count, excluded_indices, self.encoder.device)[
            0
        ]
        order = np.argsort(neighbors, axis=None, kind="stable")
        chunks = []  # Each holds flat indices of `neighbors` that share one demonstration.
        for group in np.split(order, np.flatnonzero(np.diff(neighbors.flat[order])) + 1):
            chunks += np.split(group, range(QUERY_CHUNK_SIZE, len(group), QUERY_CHUNK_SIZE))
        prompts = [self._prompts[neighbors.flat[chunk[0]]] for chunk in chunks]
        queries = [[self._format_prefix(texts[index]) for index in chunk // count] for chunk in chunks]
        scores = collect_in_order(self._lm.score_batches(prompts, queries, trajectories=False, whole_sequence=False))
        logprobs = np.empty(neighbors.shape)
        logprobs.flat[order] = np.concatenate([score.logprobs for score in scores])
        return np.take_along_axis(neighbors, np.argsort(-logprobs, axis=1, kind="stable")[:, :k], axis=1)


def build_cone(
    pool: Sequence[Example],
    lm: Scorer,
    build_query: Callable[[str], Example],
    *,
    candidates: int = 30,
    encoder: Encoder | str | None = None,
    keep_repeats: bool = False,
) -> ConE:
    """Return `ConE` in the prompt format of the task of `pool`. `build_query` is as in `MDL`."""
    return ConE(
        pool,
        lm,
        prompt_prefix=lambda text: build_query(text).question,
        separator=pool[0].layout.separator,
        candidates=candidates,
        encoder=encoder,
        keep_repeats=keep_repeats,
    )
