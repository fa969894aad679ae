"""Controlled experiments: for each query, one of two prompts that differ in a single property.

These are not samplers. Each needs its counterpart to mean anything, and the oracle reads the query's answer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from icl.arrays import Floats, Indices
from icl.errors import IclError
from icl.experiments.cost import CostEstimate, CostEstimator
from icl.experiments.matching import Measure, find_matched_pair, split_into_bands
from icl.experiments.methods.sampler import SelectionMethod
from icl.experiments.plan import Plan
from icl.models.executor import Executor
from icl.samplers.base import Sampler
from icl.samplers.ngrams import list_ngrams
from icl.samplers.topk import TopK
from icl.storage import versions
from icl.storage.rows import Row
from icl.tasks.task import Example

VARIED_PROPERTIES = {"vary-diversity": "diversity", "vary-relevance": "relevance", "oracle-answer": "gold_share"}
INTERVENTIONS = {"vary-diversity": "Diversity", "vary-relevance": "Relevance", "oracle-answer": "Gold share, an oracle"}
LEVELS = ["low", "high"]
CANDIDATE_COUNT = 100
"""The nearest pool examples from which both prompts are drawn. The DPP has as many."""
MIN_BAND_SIZE = 4
"""With many shots, there are further candidates, so that each slot has this many."""
CALIPERS = {"relevance": 0.0005, "diversity": 0.002, "tokens": 4}


@dataclass(frozen=True)
class InterventionMethod(SelectionMethod):
    level: str
    """Which of the two prompts this is: one of `LEVELS`."""

    @property
    def embeds_pool(self) -> bool:
        return True

    def get_settings(self) -> dict[str, Any]:
        return {"sampler": self.name, "sampler_options": {"level": self.level}}

    def get_code_versions(self) -> dict[str, object]:
        return {"matching": versions.MATCHING}

    def estimate_cost(self, plan: Plan, estimator: CostEstimator) -> CostEstimate:
        if plan.config.shots < 2:
            raise IclError(f"{self.name} needs `shots` >= 2, got {plan.config.shots}.")
        return super().estimate_cost(plan, estimator)

    def build_sampler(self, plan: Plan, executor: Executor) -> Sampler:
        return TopK(plan.task.pool, encoder=executor.load_encoder(plan.encoder), keep_repeats=plan.config.keep_repeats)

    def select_demonstrations(
        self, plan: Plan, executor: Executor, sampler: Sampler, queries: Sequence[Example]
    ) -> list[list[int]]:
        assert isinstance(sampler, TopK)
        codec = executor.load_prompt_tokenizer(plan.model)
        query_vectors = sampler.encoder.embed(query.key for query in queries)
        near_duplicates = plan.find_near_duplicates(queries) or [[]] * len(queries)
        picks = []
        for query, query_vector, excluded in zip(queries, query_vectors, near_duplicates, strict=True):
            available_count = min(sampler.get_max_shot_count([query.key]), len(sampler.keys) - len(excluded))
            candidate_count = min(max(CANDIDATE_COUNT, MIN_BAND_SIZE * plan.config.shots), available_count)
            (pool_indices,) = sampler.select([query.key], candidate_count, excluded=[excluded])
            candidates = [plan.task.pool[index] for index in pool_indices]
            lengths = np.array([*map(len, codec.tokenize([example.demonstration for example in candidates]))])
            has_labels = plan.task.kind == "labels"
            measures = _build_measures(query_vector, sampler.vectors[pool_indices], lengths)
            measures["gold_share"] = _build_gold_share_measure(query, candidates, has_labels)
            labels = np.unique([example.answer for example in candidates], return_inverse=True)[1]
            pair = self._find_pair(measures, candidate_count, plan.config.shots, labels if has_labels else None)
            picks.append(pool_indices[np.sort(pair[LEVELS.index(self.level)])].tolist())
        return picks

    def describe_demonstrations(self, plan: Plan, query: Example, demonstrations: Sequence[Example]) -> Row:
        if not demonstrations:
            return {}
        measure = _build_gold_share_measure(query, demonstrations, plan.task.kind == "labels")
        return {"gold_share": measure(np.arange(len(demonstrations))[None]).item()}

    def _find_pair(
        self, measures: dict[str, Measure], candidate_count: int, shots: int, labels: Indices | None
    ) -> tuple[Indices, Indices]:
        varied = VARIED_PROPERTIES[self.name]
        bands = split_into_bands(candidate_count, shots)
        return find_matched_pair(
            slot_candidates=[np.arange(candidate_count)] * shots if varied == "relevance" else bands,
            initial_set=np.array([band[0] for band in bands]),
            varied=measures[varied],
            calipers=[(measures[name], caliper) for name, caliper in CALIPERS.items() if name != varied],
            labels=labels if varied == "diversity" else None,
        )

    def __str__(self) -> str:
        return f"{self.name} {self.level}"


def _build_measures(query_vector: Floats, vectors: Floats, lengths: Indices) -> dict[str, Measure]:
    """`vectors` and `lengths` are the candidates' unit vectors and token counts."""
    vectors = vectors.astype(np.float64)
    cosines = vectors @ query_vector
    distances = 1 - vectors @ vectors.T

    def measure_diversity(sets: Indices) -> Floats:
        slot_count = sets.shape[1]
        totals = distances[sets[:, :, None], sets[:, None, :]].sum(axis=(1, 2))
        diversities: Floats = totals / (slot_count * (slot_count - 1))
        return diversities

    return {
        "relevance": lambda sets: cosines[sets].mean(axis=1),
        "diversity": measure_diversity,
        "tokens": lambda sets: lengths[sets].sum(axis=1),
    }


def _build_gold_share_measure(query: Example, candidates: Sequence[Example], has_labels: bool) -> Measure:
    """With labels, it is the share of a set that has the gold label.

    Otherwise it is the share of the gold answer's distinct n-grams that occur in the set's answers.
    """
    if has_labels:
        has_gold_label = np.array([example.answer == query.answer for example in candidates])
        return lambda sets: has_gold_label[sets].mean(axis=1)
    gold_ngrams = set(list_ngrams(query.answer)) or {query.answer}
    candidate_ngrams = [{example.answer, *list_ngrams(example.answer)} for example in candidates]
    has_ngram = np.array([[ngram in ngrams for ngram in gold_ngrams] for ngrams in candidate_ngrams])
    return lambda sets: has_ngram[sets].any(axis=1).mean(axis=1)
