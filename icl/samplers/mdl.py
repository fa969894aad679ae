"""MDL (Wu et al., 2023): among a few sets of near examples, the one that leaves the model most certain."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import entr, softmax

from icl.arrays import Indices
from icl.errors import IclError
from icl.models.capabilities import Scorer
from icl.models.encoder import Encoder
from icl.prompt import build_continuations, build_prompt
from icl.samplers.base import ExcludedIndices
from icl.samplers.topk import TopK
from icl.samplers.vectors import find_nearest
from icl.storage.hashing import compute_seed
from icl.tasks.task import Example

CANDIDATE_COUNT = 30
SET_COUNT = 5


class MDL(TopK):
    """Of the `k` nearest examples and four random sets of the 30 nearest, keeps the set with the lowest entropy.

    The entropy is that of the softmax over the choices' mean log-probabilities a token.

    Args:
        pool: examples with labels or choices.
        lm: the model that scores each set.
        build_query: returns a text as a query with its choices, as `Task.build_query` does.
        budget: the token limit of the prompts that it scores.
        seed: with the query's text, it decides the random sets.
        encoder: an `Encoder`, or its Hub name or directory. The default is `bert-base-uncased`.
        keep_repeats: whether an example with the query's own input may be selected.

    Example:
        >>> task = icl.load_task("toy_reviews", pool_size=12)
        >>> lm = icl.load_model("EleutherAI/gpt-neo-125m")
        >>> icl.MDL(task.pool, lm, build_query=task.build_query).select(["The museum was awful."], k=2)
        array([[0, 7]])
    """

    def __init__(
        self,
        pool: Sequence[Example],
        lm: Scorer,
        build_query: Callable[[str], Example],
        *,
        budget: int = 1600,
        seed: int = 43,
        encoder: Encoder | str | None = None,
        keep_repeats: bool = False,
    ) -> None:
        super().__init__(pool, encoder=encoder, keep_repeats=keep_repeats)
        if not pool[0].choices:
            raise IclError("MDL needs a task with labels or choices, and `pool` has neither. Use another sampler.")
        self._pool = pool
        self._lm = lm
        self._build_query = build_query
        self.budget = budget
        self.seed = seed

    def draw_sets(self, text: str, k: int, excluded: Sequence[int] = ()) -> Indices:
        """Return the sets of `k` pool indices, none of them in `excluded`, that compete for the query `text`."""
        count = min(max(CANDIDATE_COUNT, k), len(self.keys) - len(excluded))
        (neighbors,), _ = find_nearest(self.encoder.embed([text]), self.vectors, count, [excluded], self.encoder.device)
        generator = np.random.default_rng(compute_seed(self.seed, text))
        ranks = [np.arange(k), *(generator.choice(count, k, replace=False) for _ in range(SET_COUNT - 1))]
        sets: Indices = neighbors[np.array(ranks)]
        return sets

    def _select(self, texts: list[str], k: int, excluded_indices: ExcludedIndices) -> Indices:
        codec = self._lm.codec
        picks = np.empty((len(texts), k), dtype=np.intp)
        for index, text in enumerate(texts):
            sets = self.draw_sets(text, k, excluded_indices[index])
            query = self._build_query(text)
            choices = build_continuations(query, codec)
            reserved_tokens = max(map(len, codec.tokenize(choices)))
            demonstrations = ([self._pool[member] for member in members] for members in sets)
            prompts = [
                build_prompt(examples, query, codec, self.budget, reserved_tokens).text for examples in demonstrations
            ]
            entropies = [
                entr(softmax(score.logprobs / score.lengths)).sum() for score in self._lm.score(prompts, choices)
            ]
            picks[index] = sets[np.argmin(entropies)]
        return picks
