"""TopK-BERT: the nearest neighbors in an encoder's space."""

from collections.abc import Sequence
from functools import cached_property

from icl.arrays import Floats, Indices
from icl.models.checkpoint import BERT
from icl.models.encoder import Encoder
from icl.samplers.base import ExcludedIndices, Sampler
from icl.samplers.vectors import find_nearest
from icl.tasks.task import Example


class TopK(Sampler):
    """Ranks examples by the cosine between their input and the query.

    Args:
        pool: the examples to select from, such as `task.pool`.
        encoder: an `Encoder`, or its Hub name or directory. The default is `bert-base-uncased`.
        keep_repeats: whether an example with the query's own input may be selected.

    Example:
        >>> pool = icl.load_task("toy_reviews", pool_size=12).pool
        >>> (indices,) = icl.TopK(pool).select(["The museum was awful."], k=2)
        >>> [pool[index].key for index in indices]
        ['The hotel was dreadful.', 'Her new museum is awful.']
    """

    def __init__(
        self, pool: Sequence[Example], *, encoder: Encoder | str | None = None, keep_repeats: bool = False
    ) -> None:
        super().__init__(pool, keep_repeats=keep_repeats)
        self.encoder = encoder if isinstance(encoder, Encoder) else Encoder(encoder or BERT)

    @cached_property
    def vectors(self) -> Floats:
        return self.encoder.embed(self.keys)

    def _select(self, texts: list[str], k: int, excluded_indices: ExcludedIndices) -> Indices:
        return find_nearest(self.encoder.embed(texts), self.vectors, k, excluded_indices, self.encoder.device)[0]
