"""EPR (Rubin et al., 2022): contrastive training, with the teacher's best candidates as positives."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from icl.arrays import Indices
from icl.samplers.bm25 import BM25, OkapiBM25
from icl.tasks.task import Example, Task
from icl.training.trainable_encoder import TrainableEncoder


def find_candidates(examples: Sequence[Example], task: Task, instance_count: int, count: int) -> Indices:
    """Return the `count` other examples whose answers best match each instance's by BM25, as (instances, count, 1).

    A label alone would give every instance of a class the same candidates, so a label task matches the input too.
    """
    texts = [f"{example.key} {example.answer}" if task.kind == "labels" else example.answer for example in examples]
    documents = [replace(example, key=text) for example, text in zip(examples, texts, strict=True)]
    sampler = (OkapiBM25 if task.is_benchmark else BM25)(documents, keep_repeats=True)
    excluded = [[instance] for instance in range(instance_count)]
    return sampler.select(texts[:instance_count], count, excluded=excluded)[..., None]


def compute_contrastive_loss(queries: Tensor, candidates: Tensor, positives: Tensor) -> Tensor:
    """Return the cross-entropy of dot products over a batch's distinct `candidates`. `positives` index the targets."""
    return torch.nn.functional.cross_entropy(queries @ candidates.T, positives)


class ContrastiveObjective:
    """`ranked` holds each instance's candidates, best first. `encoder` embeds both; only queries give gradients."""

    def __init__(self, encoder: TrainableEncoder, keys: Sequence[str], ranked: Indices) -> None:
        self._encoder = encoder
        self._keys = keys
        self._ranked = ranked[..., 0]

    def compute_loss(self, instances: Indices, generator: np.random.Generator) -> Tensor:
        """Draw each instance's positive from the best tenth of its candidates, and a hard negative from the worst."""
        ranks = generator.integers(max(1, round(self._ranked.shape[1] / 10)), size=(2, len(instances)))
        drawn = np.concatenate([self._ranked[instances, ranks[0]], self._ranked[instances, -1 - ranks[1]]])
        distinct, inverse = np.unique(drawn, return_inverse=True)
        candidates = self._encoder.embed_without_gradient([self._keys[index] for index in distinct])
        queries = self._encoder([self._keys[index] for index in instances])
        positives = torch.as_tensor(inverse[: len(instances)], device=candidates.device)
        return compute_contrastive_loss(queries, candidates, positives)

    def compute_scores(self, instances: Indices) -> Tensor:
        candidates = self._encoder.embed_without_gradient(
            [self._keys[index] for index in self._ranked[instances].ravel().tolist()]
        )
        queries = self._encoder.embed_without_gradient([self._keys[index] for index in instances])
        return torch.einsum("qd,qcd->qc", queries, candidates.view(len(instances), -1, candidates.shape[1]))
