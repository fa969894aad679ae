"""The methods that select demonstrations from a pool, and those among them that need no training."""

import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from icl.errors import IclError, PromptError
from icl.experiments.cost import GENERATED_TOKEN_COST, SAMPLE_SIZE, CostEstimate, CostEstimator
from icl.experiments.methods.base import Method
from icl.experiments.outcomes import evaluate_queries
from icl.experiments.plan import Plan
from icl.experiments.prompts import EvaluationRequest, build_evaluation_request
from icl.models.capabilities import Scorer
from icl.models.executor import Executor
from icl.models.tokenizer import PromptTokenizer
from icl.samplers.base import Sampler
from icl.samplers.registry import SAMPLERS
from icl.samplers.vectors import compute_diversity, compute_relevance
from icl.storage.rows import Row
from icl.tasks.task import Example

QUERY_CHUNK_SIZE = 1024


@dataclass(frozen=True)
class SelectionMethod(Method):
    @property
    def embeds_pool(self) -> bool:
        """Whether the sampler needs the experiment's encoder to embed the whole pool."""
        return False

    @abstractmethod
    def build_sampler(self, plan: Plan, executor: Executor) -> Sampler: ...

    def select_demonstrations(
        self, plan: Plan, executor: Executor, sampler: Sampler, queries: Sequence[Example]
    ) -> list[list[int]]:
        """Return the pool indices of each query's demonstrations, the most relevant first."""
        return plan.select_demonstrations(sampler, queries)

    def describe_demonstrations(self, plan: Plan, query: Example, demonstrations: Sequence[Example]) -> Row:
        """Return the columns that only this method's rows have."""
        return {}

    def evaluate(self, plan: Plan, executor: Executor) -> Iterator[dict[int, Row]]:
        sampler = self.build_sampler(plan, executor) if plan.needs_sampler() else None
        yield {}  # The sampler is ready.
        positions = list(plan.find_missing_positions())
        if sampler:  # Its first call indexes the pool, which `selection_seconds` leaves out.
            self.select_demonstrations(plan, executor, sampler, [plan.queries[positions[0]]])
        chunk_size = QUERY_CHUNK_SIZE
        if batch_size := plan.config.padded_batch:  # A padded score depends on its batch, so batches are fixed.
            batch_indices = {position // batch_size for position in positions}
            positions = [position for position in range(len(plan.queries)) if position // batch_size in batch_indices]
            chunk_size *= batch_size
        for start in range(0, len(positions), chunk_size):
            yield from _evaluate_positions(self, plan, executor, sampler, positions[start : start + chunk_size])

    def estimate_cost(self, plan: Plan, estimator: CostEstimator) -> CostEstimate:
        config = plan.config
        queries = plan.get_missing_queries()
        codec = estimator.executor.load_prompt_tokenizer(plan.model)
        longest_queries = sorted(queries, key=lambda query: len(query.demonstration))[-SAMPLE_SIZE:]
        _build_zero_shot_requests(plan, longest_queries, codec)  # Only to check that they fit.
        demonstration_tokens = estimator.measure_demonstration_length(plan.task.pool, plan.model)
        row_tokens = 0.0
        if requests := _build_zero_shot_requests(plan, queries[:SAMPLE_SIZE], codec):
            query_tokens = fmean(request.prompt.tokens for request in requests)
            prompt_tokens = min(query_tokens + config.shots * demonstration_tokens, config.budget, codec.context_length)
            pass_count = 2 * len(queries[0].choices) if config.padded_batch else 1
            answer_tokens = fmean(
                sum(len(tokens) - 1 for tokens in codec.tokenize(request.continuations)) for request in requests
            )
            row_tokens = pass_count * max(query_tokens, prompt_tokens)
            row_tokens += answer_tokens * (1 if config.rule else GENERATED_TOKEN_COST)
        selected_count = len(queries) * min(config.shots, config.budget / demonstration_tokens)
        embedded_pool = plan.task.pool if self.embeds_pool or selected_count >= len(plan.task.pool) else ()
        row_seconds = row_tokens * estimator.get_token_seconds(plan.model, config.dtype)
        return estimator.build_estimate(plan, row_tokens, row_seconds, [*queries, *embedded_pool])


@dataclass(frozen=True)
class SamplerMethod(SelectionMethod):
    """A learning-free sampler of the registry."""

    options: tuple[tuple[str, Any], ...] = ()
    """The value of `seed` and `scale` if the sampler has them, and of its other options if they are not the default."""

    @property
    def embeds_pool(self) -> bool:
        return "encoder" in SAMPLERS[self.name].parameters

    def get_settings(self) -> dict[str, Any]:
        options = dict(self.options)
        settings = {name: options.pop(name, None) for name in ("seed", "scale")}
        return settings | {"sampler": self.name, "sampler_options": options or None}

    def build_sampler(self, plan: Plan, executor: Executor) -> Sampler:
        lm = executor.load_scorer(plan.model, plan.config.dtype) if "lm" in SAMPLERS[self.name].parameters else None
        return self._call_factory(plan.task.pool, plan, executor, lm)

    def estimate_cost(self, plan: Plan, estimator: CostEstimator) -> CostEstimate:
        self._call_factory(plan.task.pool[:1], plan, estimator.executor, None)  # It validates its options.
        selection_prompts = SAMPLERS[self.name].selection_prompts
        if selection_prompts and not estimator.executor.load_prompt_tokenizer(plan.model).is_causal:
            raise IclError(f"The sampler {self.name!r} needs log-probabilities, and {plan.config.model} gives none.")
        estimate = super().estimate_cost(plan, estimator)
        token_count = round((1 + selection_prompts) * estimate.token_count)
        return replace(
            estimate, token_count=token_count, model_seconds=(1 + selection_prompts) * estimate.model_seconds
        )

    def _call_factory(self, pool: Sequence[Example], plan: Plan, executor: Executor, lm: Scorer | None) -> Sampler:
        spec = SAMPLERS[self.name]
        factory = (plan.task.is_benchmark and spec.benchmark_factory) or spec.factory
        arguments: dict[str, Any] = {"encoder": executor.load_encoder(plan.encoder)} if self.embeds_pool else {}
        if "budget" in spec.parameters:
            arguments["budget"] = plan.config.budget
        if "lm" in spec.parameters:
            queries = {query.key: query for query in reversed(plan.queries)}
            arguments["lm"] = lm
            arguments["build_query"] = lambda text: replace(queries[text], answer="", aliases=(), rationale="")
        return factory(pool, keep_repeats=plan.config.keep_repeats, **dict(self.options), **arguments)

    def __str__(self) -> str:
        return " ".join([self.name, *(str(value) for name, value in self.options if name != "seed")])


def _evaluate_positions(
    method: SelectionMethod, plan: Plan, executor: Executor, sampler: Sampler | None, positions: Sequence[int]
) -> Iterator[dict[int, Row]]:
    pool = plan.task.pool
    queries = [plan.queries[position] for position in positions]
    if sampler:
        start_time = time.perf_counter()
        picks = method.select_demonstrations(plan, executor, sampler, queries)
        plan.selection_seconds = (time.perf_counter() - start_time) / len(queries)
    else:
        picks = [plan.picks[query.id] for query in queries]
    demonstrations = [[pool[index] for index in indices] for indices in picks]
    pool_indices = sorted({index for indices in picks for index in indices})
    encoder = executor.load_encoder(plan.encoder)
    query_vectors = encoder.embed(query.key for query in queries)
    pool_vectors = encoder.embed(pool[index].key for index in pool_indices)
    vector_indices = {pool_index: vector_index for vector_index, pool_index in enumerate(pool_indices)}
    needs_trajectory = [position < plan.request.trajectory_count for position in positions]
    config = plan.config.evaluation
    for batch in evaluate_queries(executor, plan.model, config, queries, demonstrations, needs_trajectory):
        rows = {}
        for index, (request, outcome) in batch.items():
            kept_picks = picks[index][: request.prompt.shots if request else 0]
            vectors = pool_vectors[[vector_indices[pool_index] for pool_index in kept_picks]]
            columns = method.describe_demonstrations(plan, queries[index], demonstrations[index][: len(kept_picks)])
            rows[positions[index]] = (
                outcome
                | columns
                | {
                    "picks": kept_picks,
                    "relevance": compute_relevance(query_vectors[index], vectors),
                    "diversity": compute_diversity(vectors),
                    "weights": plan.weights_hash,
                    "selection_seconds": plan.selection_seconds,
                }
            )
        yield rows


def _build_zero_shot_requests(
    plan: Plan, queries: Sequence[Example], codec: PromptTokenizer
) -> list[EvaluationRequest]:
    """A few queries of a user's file may exceed the context, and are excluded."""
    requests = []
    errors = []
    for query in queries:
        try:
            requests.append(build_evaluation_request(plan.config.evaluation, [], query, codec))
        except PromptError as error:
            if not plan.task.file_spec:
                raise
            errors.append(plan.data.exclude_query(query, error))
    PromptError.check_share(errors, len(plan.query_ids))
    return requests
