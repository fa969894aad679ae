"""Near-duplicates: inputs so similar that one, as a demonstration, leaks the answer of the other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import regex

from icl.tasks.task import get_deduplication_key

MIN_SIMILARITY = 0.8
"""The cosine of two texts' TF-IDF vectors over character 4-grams. IDF discounts a template that all inputs share."""
MAX_SIMILARITY_COUNT = 2**24
"""How many similarities are in memory at once."""


class NearDuplicateIndex:
    """Finds the near-duplicates of any text among `pool_texts`."""

    def __init__(self, pool_texts: Sequence[str]) -> None:
        from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
        from sklearn.pipeline import make_pipeline

        counter = HashingVectorizer(
            analyzer="char", ngram_range=(4, 4), preprocessor=_clean_text, alternate_sign=False, norm=None, binary=True
        )
        self._vectorizer: Any = make_pipeline(counter, TfidfTransformer())
        self._pool_columns = self._vectorizer.fit_transform(pool_texts).T.tocsr()

    def find_near_duplicates(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the pool indices of the near-duplicates of each of `texts`, exact duplicates included."""
        chunk_size = max(1, MAX_SIMILARITY_COUNT // self._pool_columns.shape[1])
        indices = []
        for start in range(0, len(texts), chunk_size):
            vectors = self._vectorizer.transform(texts[start : start + chunk_size])
            is_near = vectors @ self._pool_columns >= MIN_SIMILARITY
            indices += [columns.tolist() for columns in np.split(is_near.indices, is_near.indptr[1:-1])]
        return indices


def _clean_text(text: str) -> str:
    words = regex.sub(r"\p{P}", " ", get_deduplication_key(text)).split()
    return f"  {' '.join(words)} "
