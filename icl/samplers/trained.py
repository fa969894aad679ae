"""EPR and CEIL, on any task's pool. `icl.training` trains their weights."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from icl.arrays import Floats, Indices
from icl.errors import IclError
from icl.models.encoder import Encoder
from icl.models.executor import Executor
from icl.samplers.base import ExcludedIndices
from icl.samplers.dpp import CANDIDATE_COUNT, DPP, check_scale, greedy_dpp, select_among_candidates
from icl.samplers.topk import TopK
from icl.samplers.vectors import find_nearest, normalize_vectors
from icl.tasks.task import Example

if TYPE_CHECKING:
    from icl.samplers.trained_weights import Trained


def add_answer_vectors(input_vectors: Floats, answers: Sequence[str], encoder: Encoder, answer_weight: float) -> Floats:
    """Return CEIL's unit vector of each example: the direction of its input, plus `answer_weight` of its answer's."""
    input_vectors = normalize_vectors(input_vectors)
    if not answer_weight:
        return input_vectors
    answer_vectors = normalize_vectors(encoder.embed(answers))
    return normalize_vectors(input_vectors + answer_weight * answer_vectors)


class EPR(TopK):
    """Ranks examples by their dot product with the query, under a trained encoder.

    Args:
        pool: the examples to select from, such as `task.pool`.
        trained: the result of `train_sampler`, for any task.
        keep_repeats: whether an example with the query's own input may be selected.
        executor: loads the encoder. The default uses this process.

    Example:
        >>> task = icl.load_task("toy_notices", pool_size=12)
        >>> trained = icl.train_sampler("epr", task, instances=4, candidates=2)
        >>> icl.EPR(task.pool, trained).select([task.queries[0].key], k=2).shape
        (1, 2)
    """

    def __init__(
        self,
        pool: Sequence[Example],
        trained: "Trained",
        *,
        keep_repeats: bool = False,
        executor: Executor | None = None,
    ) -> None:
        encoder = (executor or Executor()).load_encoder(trained.encoder, trained.pool_side)
        super().__init__(pool, encoder=encoder, keep_repeats=keep_repeats)


class CEIL(DPP):
    """`DPP` with a trained encoder for queries, and a frozen one for the pool. `with_scale` does not retrain.

    Args:
        pool: the examples to select from, such as `task.pool`.
        trained: the result of `train_sampler("ceil", ...)`, for any task.
        keep_repeats: whether an example with the query's own input may be selected.
        executor: loads the encoder. The default uses this process.

    Example:
        >>> task = icl.load_task("toy_notices", pool_size=12)
        >>> trained = icl.train_sampler("ceil", task, instances=4, candidates=2, subsets=2, subset_size=2)
        >>> icl.CEIL(task.pool, trained).select([task.queries[0].key], k=2).shape
        (1, 2)
    """

    def __init__(
        self,
        pool: Sequence[Example],
        trained: "Trained",
        *,
        keep_repeats: bool = False,
        executor: Executor | None = None,
    ) -> None:
        if not trained.report.scale:
            raise IclError("`trained` holds the weights of EPR. Use `icl.EPR`, or train CEIL.")
        executor = executor or Executor()
        self._recipe = trained.report.recipe
        encoder = executor.load_encoder(trained.encoder, None if self._recipe.reranks else trained.pool_side)
        super().__init__(pool, scale=trained.report.scale, encoder=encoder, keep_repeats=keep_repeats)
        self._answers = [example.answer for example in pool]
        self._query_encoder = executor.load_encoder(trained.encoder, trained.query_side)

    @cached_property
    def _example_vectors(self) -> Floats:
        return add_answer_vectors(self.vectors, self._answers, self.encoder, self._recipe.answer_weight)

    def _select(self, texts: list[str], k: int, excluded_indices: ExcludedIndices) -> Indices:
        queries = normalize_vectors(self._query_encoder.embed(texts))
        pool = self._example_vectors
        device = self.encoder.device
        if not self._recipe.reranks:
            return greedy_dpp(queries, pool, k, self.scale, excluded_indices=excluded_indices, device=device)
        check_scale(self.scale)
        count = min(max(CANDIDATE_COUNT, k), len(pool))
        candidates, cosines = find_nearest(self.encoder.embed(texts), self.vectors, count, excluded_indices, device)
        trained_cosines = [pool[indices] @ query for indices, query in zip(candidates, queries, strict=True)]
        cosines = np.where(cosines == -np.inf, cosines, trained_cosines)  # An excluded candidate stays excluded.
        order = np.argsort(-cosines, axis=1, kind="stable")
        candidates = np.take_along_axis(candidates, order, axis=1)
        cosines = np.take_along_axis(cosines, order, axis=1)
        return select_among_candidates(pool, candidates, cosines, k, self.scale)
