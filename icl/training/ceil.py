"""CEIL (Ye et al., 2023): make the conditional DPP rank subsets of the pool as the teacher does."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from icl.arrays import Floats, Indices
from icl.errors import IclError
from icl.models.encoder import Encoder
from icl.samplers.dpp import CANDIDATE_COUNT
from icl.samplers.trained import add_answer_vectors
from icl.samplers.training_config import TrainingConfig
from icl.samplers.vectors import find_nearest, normalize_vectors
from icl.storage.hashing import compute_seed
from icl.tasks.task import Example
from icl.training.teacher import Teacher
from icl.training.trainable_encoder import TrainableEncoder

JITTER = 1e-6
"""Keeps the determinant of two nearly equal vectors finite."""


def group_instances(vectors: Floats, instances: Indices, size: int) -> list[Indices]:
    """Partition `instances` into groups of up to `size`: the first that is left, with its nearest that are left."""
    if size == 1:
        return list(instances[:, None])
    groups = []
    while len(instances):
        order = np.argsort(-(vectors[instances] @ vectors[instances[0]]), kind="stable")
        groups.append(instances[order[:size]])
        instances = np.delete(instances, order[:size])
    return groups


def draw_subsets(vectors: Floats, groups: Sequence[Indices], count: int, size: int, seed: int, device: str) -> Indices:
    """Return `count` distinct subsets for each instance, as (instances, count, size), the nearest example first.

    The instances of a group get the same subsets, so the teacher computes each subset's tokens once for all of them.
    They take turns to supply one: first their `size` nearest neighbors, then random ones. No subset holds an
    instance of its own group.
    """
    neighbor_count = min(CANDIDATE_COUNT, len(vectors) - max(map(len, groups)))
    if math.comb(neighbor_count, size) < count:
        raise IclError(f"{neighbor_count} neighbors are too few for `subsets`={count} and `subset_size`={size}.")
    group_by_instance = {instance: group.tolist() for group in groups for instance in group.tolist()}
    excluded_indices = [group for _, group in sorted(group_by_instance.items())]
    neighbors = find_nearest(vectors[: len(excluded_indices)], vectors, neighbor_count, excluded_indices, device)[0]
    subsets = np.empty((len(neighbors), count, size), dtype=np.intp)
    for group in groups:
        generator = np.random.default_rng(compute_seed(seed, int(group[0])))
        distinct_subsets: dict[frozenset[int], Indices] = {}
        for turn, instance in enumerate(itertools.cycle(group)):
            is_first_turn = turn < len(group)
            ranks = np.arange(size) if is_first_turn else np.sort(generator.choice(neighbor_count, size, replace=False))
            distinct_subsets.setdefault(frozenset(neighbors[instance, ranks]), neighbors[instance, ranks])
            if len(distinct_subsets) == count:
                break
        subsets[group] = list(distinct_subsets.values())
    return subsets


def compute_margin_loss(scores: Tensor) -> Tensor:
    """Return the hinge loss of (queries, subsets) `scores`, best first, with a margin of rank gap / subsets.

    Scores are scaled to [0, 1] for each query, with no gradient through the ends of the range.
    """
    low, high = scores.detach().aminmax(dim=1, keepdim=True)
    scaled = (scores - low) / (high - low).clamp_min(1e-12)
    count = scores.shape[1]
    losses = [(gap / count - (scaled[:, :-gap] - scaled[:, gap:])).relu().mean() for gap in range(1, count)]
    return torch.stack(losses).sum()


class MarginObjective:
    """Trains the vectors of queries. Those of the pool are frozen.

    Args:
        encoder: embeds the queries.
        keys: the input of each instance.
        ranked: each instance's subsets, best first.
        vectors: the pool's unit vectors.
        scale: the weight of diversity.
        initial_queries: each instance's unit vector before training.
        drift_penalty: the weight of the cosine distance from it.
    """

    def __init__(
        self,
        encoder: TrainableEncoder,
        keys: Sequence[str],
        ranked: Indices,
        vectors: Floats,
        scale: float,
        initial_queries: Floats,
        drift_penalty: float,
    ) -> None:
        self._encoder = encoder
        self._keys = keys
        self._scale = scale
        self._drift_penalty = drift_penalty
        self._vectors = torch.as_tensor(vectors, device=encoder.device)
        self._initial_queries = torch.as_tensor(initial_queries, device=encoder.device)
        self._ranked = torch.as_tensor(ranked, device=encoder.device)
        self._log_dets = torch.cat([_compute_log_det(self._vectors[chunk]) for chunk in torch.split(self._ranked, 64)])

    def compute_scores(self, instances: Indices) -> Tensor:
        return self._score_subsets(self._embed_queries(instances), instances.tolist())

    def compute_loss(self, instances: Indices, generator: np.random.Generator) -> Tensor:
        """Return the margin loss. The penalty only steers the gradient, and is no part of a held-out loss."""
        queries = self._embed_queries(instances)
        loss = compute_margin_loss(self._score_subsets(queries, instances.tolist()))
        if not queries.requires_grad:
            return loss
        drift = 1 - (queries * self._initial_queries[instances.tolist()]).sum(dim=1).mean()
        return loss + self._drift_penalty * drift

    def _embed_queries(self, instances: Indices) -> Tensor:
        return torch.nn.functional.normalize(self._encoder([self._keys[index] for index in instances]))

    def _score_subsets(self, queries: Tensor, instances: list[int]) -> Tensor:
        """Return the objective of `greedy_dpp`: sum(relevance) / scale + log det similarity."""
        relevance = (torch.einsum("qd,qskd->qsk", queries, self._vectors[self._ranked[instances]]) + 1) / 2
        return relevance.sum(dim=-1) / self._scale + self._log_dets[instances]


def build_objective(
    encoder: TrainableEncoder,
    pool_encoder: Encoder,
    examples: Sequence[Example],
    parts: Sequence[Indices],
    teacher: Teacher,
    config: TrainingConfig,
    scale: float,
) -> tuple[MarginObjective, list[list[Indices]]]:
    """Return the objective, and the groups of instances in each of `parts`."""
    keys = [example.key for example in examples]
    input_vectors = normalize_vectors(pool_encoder.embed(keys))
    groups_by_part = [group_instances(input_vectors, part, config.group_size) for part in parts]
    groups = [group for part_groups in groups_by_part for group in part_groups]
    device = str(encoder.device)
    subsets = draw_subsets(input_vectors, groups, config.subsets, config.subset_size, config.seed, device)
    ranked = teacher.rank_subsets(examples, subsets)
    answers = [example.answer for example in examples]
    vectors = add_answer_vectors(input_vectors, answers, pool_encoder, config.answer_weight)
    objective = MarginObjective(encoder, keys, ranked, vectors, scale, input_vectors, config.drift_penalty)
    return objective, groups_by_part


def _compute_log_det(subsets: Tensor) -> Tensor:
    similarity = (subsets @ subsets.mT).cpu().double().add(1).div(2) + JITTER * torch.eye(subsets.shape[-2])
    return similarity.slogdet().logabsdet.to(subsets)
