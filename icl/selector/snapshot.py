"""All that a selector holds at one time. Its rows never change, so any number of threads may read it."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from icl.arrays import Floats
from icl.errors import IclError
from icl.models.checkpoint import SMOLLM, Checkpoint
from icl.models.encoder import Encoder
from icl.models.executor import Executor
from icl.models.resolver import resolve_checkpoint
from icl.samplers.base import ExcludedIndices, check_shot_count
from icl.samplers.topk import TopK
from icl.selector import defaults
from icl.selector.labeled_rows import LabeledRows, Query
from icl.selector.language_model import LanguageModel
from icl.selector.options import MODEL_FREE_PREDICTORS, SelectorOptions
from icl.selector.pool import Pool, build_sampler_factory, embed_texts
from icl.selector.prediction import Candidate, predict_answers
from icl.selector.regression import Regression, choose_regularization, fit_regression
from icl.storage.cache import Cache
from icl.storage.rows import Row
from icl.tasks.task import Example, get_deduplication_key


class Snapshot:
    """`options` are complete, `checkpoints` has the "encoder" and any "model", and `vectors` are known by text."""

    def __init__(
        self,
        rows: LabeledRows,
        options: SelectorOptions,
        executor: Executor,
        checkpoints: Mapping[str, Checkpoint],
        vectors: Mapping[str, Floats],
    ) -> None:
        assert options.predictor and options.sampler
        self.rows = rows
        self.options = options
        self.executor = executor
        self.checkpoints = checkpoints
        self.candidate = Candidate(options.predictor, options.sampler, options.shots)
        self.model = LanguageModel(checkpoints["model"], rows, executor) if "model" in checkpoints else None
        encoder = executor.load_encoder(checkpoints["encoder"])
        sampler = build_sampler_factory(options.sampler, options, encoder)(rows.examples[:1])  # It validates options.
        keys = [example.key for example in rows.examples]
        reads_vectors = self.candidate.uses_regression or isinstance(sampler, TopK)
        pool_vectors = _complete_vectors(keys, vectors, encoder) if reads_vectors else np.empty((len(keys), 0))
        self.pool = Pool(rows.examples, pool_vectors, encoder, options)

    def rebuild(self, rows: LabeledRows) -> "Snapshot":
        vectors = dict(zip((example.key for example in self.pool.examples), self.pool.vectors, strict=True))
        return Snapshot(rows, self.options, self.executor, self.checkpoints, vectors)

    def copy_with_cache(self, cache: Cache) -> "Snapshot":
        """Return a copy that keeps vectors and answers in `cache`, so that an interrupted run resumes."""
        snapshot = copy.copy(self)
        snapshot.executor = self.executor.copy_with_cache(cache)
        encoder = snapshot.executor.load_encoder(self.checkpoints["encoder"])
        snapshot.pool = Pool(self.rows.examples, self.pool.vectors, encoder, self.options)
        if self.model:
            snapshot.model = replace(self.model, executor=snapshot.executor)
        return snapshot

    @cached_property
    def regression(self) -> Regression:
        arguments = self.pool.vectors, self.pool.targets, len(self.rows.labels)
        return fit_regression(*arguments, self.options.regularization or choose_regularization(*arguments))

    def select(self, text: Query, k: int | None, exclude_query: bool = False) -> tuple[Example, list[int]]:
        """Return `text` as a query, and the indices of its `k` examples, or of all if there are fewer."""
        k = self.options.shots if k is None else k
        check_shot_count(k, pool_size=k, excluded_indices=[])
        (query,) = self.rows.build_queries("text", [text])
        excluded = self._indices_by_key.get(get_deduplication_key(query.key), []) if exclude_query else []
        return query, self.pool.select(self.candidate.sampler, [query], k, [excluded])[0]

    def predict(self, queries: Sequence[Example]) -> list[Row]:
        """Return the rows of `predict_answers`. A query that is one of the examples gets that example's answer."""
        known = [*map(self._find_example, queries)]
        computed = iter(
            self.run_predictor([query for query, index in zip(queries, known, strict=True) if index is None])
        )
        return [
            next(computed) if index is None else {"predicted": self.pool.examples[index].answer, "picks": [index]}
            for index in known
        ]

    def run_predictor(self, queries: Sequence[Example], excluded_indices: ExcludedIndices | None = None) -> list[Row]:
        logprobs = None
        if queries and self.candidate.uses_regression:
            logprobs = self.regression.compute_logprobs(self.pool.encoder.embed(query.key for query in queries))
        return (
            predict_answers(self.candidate, queries, self.pool, self.model, logprobs, excluded_indices)
            if queries
            else []
        )

    def _find_example(self, query: Example) -> int | None:
        for index in self._indices_by_key.get(get_deduplication_key(query.key), []):
            example = self.pool.examples[index]
            if (example.prompt_prefix, example.choices) == (query.prompt_prefix, query.choices):
                return index
        return None

    @cached_property
    def _indices_by_key(self) -> dict[str, list[int]]:
        indices_by_key: dict[str, list[int]] = {}
        for index, example in enumerate(self.pool.examples):
            indices_by_key.setdefault(get_deduplication_key(example.key), []).append(index)
        return indices_by_key


def _complete_vectors(keys: Sequence[str], known_vectors: Mapping[str, Floats], encoder: Encoder) -> Floats:
    """Return the vectors of `keys`. Those that `known_vectors` lacks, or has with width 0, are computed."""
    new_keys = [key for key in dict.fromkeys(keys) if not len(known_vectors.get(key, ()))]
    vectors = {**known_vectors, **dict(zip(new_keys, embed_texts(encoder, new_keys), strict=True))}
    return np.stack([vectors[key] for key in keys])


def build_snapshot(
    rows: LabeledRows,
    options: SelectorOptions,
    executor: Executor,
    checkpoints: Mapping[str, Checkpoint] | None = None,
    vectors: Mapping[str, Floats] | None = None,
) -> Snapshot:
    """Choose each option that is None for `rows`, and resolve the models unless `checkpoints` pins them."""
    needs_model = options.model or not rows.labels
    predictor = options.predictor or (
        defaults.choose_model_predictor(rows, options.shots) if needs_model else "regression"
    )
    if not rows.labels and predictor not in (("model", "vote") if rows.task.kind == "generation" else ("model",)):
        raise IclError(f"`predictor` cannot be {predictor!r}, since the answers are not read as labels. See `kind`.")
    if predictor == "vote" and not options.shots:
        raise IclError("`shots` must be >= 1 for the predictor 'vote', got 0.")
    if not checkpoints:
        checkpoints = {"encoder": resolve_checkpoint(options.encoder or defaults.choose_encoder(rows.examples))}
        if predictor not in MODEL_FREE_PREDICTORS:
            checkpoints["model"] = resolve_checkpoint(options.model or SMOLLM)
    changes = rows.get_fixed_options() | {
        "predictor": predictor,
        "sampler": options.sampler or defaults.choose_sampler(rows),
    }
    changes |= {"model": None} | {role: checkpoint.name for role, checkpoint in checkpoints.items()}
    return Snapshot(rows, options.model_copy(update=changes), executor, checkpoints, vectors or {})
