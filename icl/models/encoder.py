"""Texts as unit vectors. Each text is embedded once for an encoder, and cached."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from icl.arrays import Floats
from icl.errors import IclError, check_texts
from icl.models.checkpoint import BERT, Checkpoint
from icl.models.pooling import PooledModel, PoolingConfig, read_pooling_config
from icl.models.resolver import resolve_checkpoint
from icl.storage import versions
from icl.storage.cache import Cache
from icl.storage.format1 import serialize_values
from icl.storage.hashing import compute_hash
from icl.storage.table import Encoding, Table

TEXT_CHUNK_SIZE = 4096


@dataclass(frozen=True)
class FineTunedWeights:
    """Trained weights that replace some of an encoder's. Its vectors are then not normalized."""

    hash: str
    weights: Mapping[str, Any] = field(compare=False, repr=False)


class Encoder:
    """Embeds texts in float32, as a sentence-transformers directory declares, or else by the mean of the last layer.

    Args:
        name: a Hub name or a directory.
        device: a torch device. The default is the best available.
        cache: where vectors are stored. The default is the working store.
        fine_tuned_weights: the weights of a trained sampler.

    Example:
        >>> icl.Encoder("sentence-transformers/all-MiniLM-L6-v2").embed(["My card was eaten"]).shape
        (1, 384)
    """

    def __init__(
        self,
        name: str | Checkpoint = BERT,
        *,
        device: str | None = None,
        cache: Cache | None = None,
        fine_tuned_weights: FineTunedWeights | None = None,
    ) -> None:
        self.checkpoint = name if isinstance(name, Checkpoint) else resolve_checkpoint(name)
        self.fine_tuned_weights = fine_tuned_weights
        self.device = device
        self._cache = cache or Cache()
        self._lock = threading.Lock()

    def embed(self, texts: Iterable[str], progress: Callable[[Sequence[str]], object] = len) -> Floats:
        """Return unit vectors of shape (len(texts), d). `progress` is called with each batch of uncached `texts`."""

        def compute_batches(missing_texts: list[str]) -> Iterator[dict[int, Floats]]:
            for batch in self.compute_batches(missing_texts):
                yield batch
                progress([missing_texts[index] for index in batch])

        texts = check_texts("texts", texts)
        indices_by_key: dict[str, list[int]] = defaultdict(list)
        for index, text in enumerate(texts):
            indices_by_key[compute_hash(text)].append(index)
        texts_by_key = {key: texts[indices[0]] for key, indices in indices_by_key.items()}
        vectors = np.empty((0, 0), dtype=np.float32)
        for batch in self._table.load_or_compute(texts_by_key, compute_batches):
            for key, vector in batch.items():
                if not vectors.size:
                    vectors = np.empty((len(texts), len(vector)), dtype=np.float32)
                if len(vector) != vectors.shape[1]:
                    raise self._table.build_corruption_error("its vectors differ in length")
                vectors[indices_by_key[key]] = vector
        return vectors

    def find_uncached(self, texts: Iterable[str]) -> list[str]:
        """Return the distinct `texts` that have no cached vector."""
        texts_by_key = {compute_hash(text): text for text in texts}
        for key, _ in self._table.read_bytes(list(texts_by_key)):
            del texts_by_key[key]
        return list(texts_by_key.values())

    def compute_batches(self, texts: Sequence[str]) -> Iterator[dict[int, Floats]]:
        """Yield the vectors of `texts` by index, without the cache. A batch has one token length, and no padding."""
        for batch in self._tokenize_batches(texts):
            yield dict(zip(batch, self._compute_vectors(list(batch.values()), len(texts) == 1), strict=True))

    def embed_tokens(self, texts: Sequence[str], layer: int = -1) -> tuple[list[list[int]], list[Floats]]:
        """Return the token ids of each of `texts`, and their unit vectors at `layer`. Nothing is cached.

        Special tokens are left out, unless a text has no other.
        """
        token_lists: list[list[int]] = [[]] * len(texts)
        vectors: list[Floats] = [np.empty(0)] * len(texts)
        for batch in self._tokenize_batches(texts):
            states = self._model.compute_token_states(list(batch.values()), layer)
            for (index, tokens), text_states in zip(batch.items(), states, strict=True):
                positions = self._model.find_ordinary_tokens(tokens) or range(len(tokens))
                token_lists[index] = [tokens[position] for position in positions]
                vectors[index] = text_states[list(positions)]
        return token_lists, vectors

    def _tokenize_batches(self, texts: Sequence[str]) -> Iterator[dict[int, list[int]]]:
        from icl.models.device import get_max_batch_tokens

        for start in range(0, len(texts), TEXT_CHUNK_SIZE):
            with self._lock:  # Truncation is a setting of the shared tokenizer.
                tokens = dict(enumerate(self._model.tokenize(list(texts[start : start + TEXT_CHUNK_SIZE])), start))
            indices_by_length = defaultdict(list)
            for index in tokens:
                indices_by_length[len(tokens[index])].append(index)
            if empty_indices := indices_by_length.get(0):
                raise IclError(f"{self.checkpoint.name} gives the text {texts[empty_indices[0]]!r} no token to embed.")
            for length, indices in indices_by_length.items():
                batch_size = max(1, get_max_batch_tokens(self._model.model.device) // length)
                for batch_start in range(0, len(indices), batch_size):
                    yield {index: tokens[index] for index in indices[batch_start : batch_start + batch_size]}

    @cached_property
    def _table(self) -> Table:
        pooling = read_pooling_config(self.checkpoint)
        settings: list[object] = [self.fine_tuned_weights.hash, False] if self.fine_tuned_weights else []
        if pooling != PoolingConfig():
            settings += [serialize_values("pooling", vars(pooling)), versions.POOLING]
        settings += versions.get_protocol_suffix()
        name = compute_hash(self.checkpoint.revision, *settings) if settings else self.checkpoint.revision
        encoding = Encoding(lambda vector: vector.astype("<f4").tobytes(), self._decode_vector)
        return self._cache.get_table("vectors", name, encoding)

    def _decode_vector(self, content: bytes) -> Floats:
        vector = np.frombuffer(content, dtype="<f4")
        if not self.fine_tuned_weights and not abs(vector @ vector - 1) < 1e-3:
            raise ValueError("a vector does not have length 1")
        return vector

    @cached_property
    def _model(self) -> PooledModel:
        from icl.models.device import resolve_device

        pooled_model = PooledModel(self.checkpoint, resolve_device(self.device))
        if self.fine_tuned_weights:
            pooled_model.model.load_state_dict(self.fine_tuned_weights.weights, strict=False)
        return pooled_model

    def _compute_vectors(self, token_lists: list[list[int]], is_single_query: bool) -> Floats:
        import torch

        with torch.inference_mode():
            vectors = self._model.compute_vectors(token_lists, is_single_query)
            if not self.fine_tuned_weights:
                vectors = torch.nn.functional.normalize(vectors)
            return vectors.cpu().numpy()
