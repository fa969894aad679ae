"""Measuring with a deliberate rounding error, to tell a tie from a difference.

Rounding depends on the processor and on the batch. Where two tokens, choices or pool rows are within it, either can
win, and a sampled text then goes another way. Adding a fixed noise vector with each sign moves a tie both ways.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from icl.arrays import Floats
from icl.models.base import Model
from icl.models.checkpoint import Checkpoint
from icl.models.encoder import Encoder, FineTunedWeights
from icl.models.executor import Executor
from icl.storage.cache import Cache
from icl.storage.hashing import compute_seed

PERTURBATIONS = (0, 1e-6, -1e-6, 2e-5, -2e-5, 1e-4, -1e-4, 4e-4, -4e-4)
"""Standard deviations of the noise on each logit. They are below the tolerance for log-probabilities.

The smallest come first, since larger ones also change other tokens of a long sampled text. With 0, only the batch
differs."""
VECTOR_NOISE_SHARE = 0.01
"""The noise on each coordinate of an embedding, as a share of that on a logit."""


class PerturbedExecutor(Executor):
    def __init__(self, device: str | None, cache: Cache, perturbation: float) -> None:
        super().__init__(device, cache)
        self._perturbation = perturbation

    def _create_model(self, checkpoint: Checkpoint, dtype: str) -> Model:
        from icl.models.local import LocalModel
        from icl.models.seq2seq import Seq2SeqModel

        model = super()._create_model(checkpoint, dtype)
        if isinstance(model, LocalModel | Seq2SeqModel):
            noise = self._perturbation * np.random.default_rng(0).normal(size=len(model.output_layer.weight))
            model.output_layer.register_forward_hook(lambda _, __, logits: logits + logits.new_tensor(noise))
        return model

    def _create_encoder(self, checkpoint: Checkpoint, weights: FineTunedWeights | None) -> Encoder:
        encoder = _PerturbedEncoder(checkpoint, device=self.device, cache=self.cache, fine_tuned_weights=weights)
        encoder.perturbation = VECTOR_NOISE_SHARE * self._perturbation
        return encoder


class _PerturbedEncoder(Encoder):
    perturbation = 0.0

    def embed(self, texts: Iterable[str], progress: Callable[[Sequence[str]], object] = len) -> Floats:
        texts = list(texts)
        vectors = super().embed(texts, progress)
        for text, vector in zip(texts, vectors, strict=True):
            vector += self.perturbation * np.random.default_rng(compute_seed(text)).normal(size=len(vector))
        return vectors
