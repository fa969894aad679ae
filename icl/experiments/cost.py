"""Check that the missing rows can be evaluated, and estimate their cost, without loading any weights."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean

from icl.errors import ErrorCollector, IclError
from icl.experiments.plan import Plan
from icl.experiments.volumes import RAND_MC_DIMS
from icl.models.checkpoint import Checkpoint
from icl.models.executor import Executor
from icl.models.tokenizer import CHARACTERS_PER_TOKEN
from icl.samplers.random import Random
from icl.tasks.task import Example

CPU_SHARE_OF_PEAK = 0.7
GPU_SHARE_OF_PEAK = 0.4
"""The approximate share of the matrix-product peak that goes into the weight matrices, as `make bench` shows it."""
GENERATED_TOKEN_COST = 3
"""An estimate of the cost of a generated token, in prompt tokens."""
TOKEN_SECONDS = {"server": 1 / 2000, "recorded": 1e-6}
SAMPLE_SIZE = 200
"""The number of examples from which a mean length is estimated."""


@dataclass(frozen=True)
class CostEstimate:
    """The cost of one plan's missing rows."""

    plan: Plan
    row_count: int
    token_count: int
    model_seconds: float
    uncached_texts: list[str]
    """The texts that need a vector, and that no earlier plan embeds. Others are embedded when they are selected."""
    seconds_per_character: float
    training_seconds: float = 0

    def get_embedding_seconds(self, texts: Sequence[str]) -> float:
        return self.seconds_per_character * sum(map(len, texts))

    @property
    def seconds(self) -> float:
        return self.model_seconds + self.training_seconds + self.get_embedding_seconds(self.uncached_texts)


def estimate_costs(
    plans: Iterable[Plan], executor: Executor, errors: ErrorCollector | None = None
) -> list[CostEstimate]:
    """Return an estimate for each plan with missing rows. An error that would stop one is raised or put in `errors`."""
    incomplete_plans = [plan for plan in plans if plan.find_missing_positions()]
    if not incomplete_plans:  # torch is not imported.
        return []
    estimator = CostEstimator(executor)
    collector = errors or ErrorCollector()
    estimates = []
    for plan in incomplete_plans:
        with collector:
            estimator.check_plan(plan)
            estimates.append(plan.config.method.estimate_cost(plan, estimator))
    if not errors:
        collector.raise_errors()
    return estimates


def describe_costs(plans: Iterable[Plan], estimates: Sequence[CostEstimate]) -> str:
    query_counts = [len(plan.query_ids) for plan in plans]
    if not estimates:
        return f"Nothing to measure: all {sum(query_counts):,} rows of {len(query_counts)} experiments exist."
    row_count = sum(estimate.row_count for estimate in estimates)
    token_count = sum(estimate.token_count for estimate in estimates)
    duration = format_duration(sum(estimate.seconds for estimate in estimates))
    return (
        f"To measure: {row_count:,} rows in {len(estimates)} of {len(query_counts)} experiments, "
        f"about {token_count:,} tokens and {duration}."
    )


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class CostEstimator:
    """What the methods' estimates share: the device's speed, and the work that an earlier plan already counts."""

    def __init__(self, executor: Executor) -> None:
        from icl.models.device import measure_matmul_peak, resolve_device
        from icl.models.dimensions import count_token_operations

        device = resolve_device(executor.device)
        share_of_peak = CPU_SHARE_OF_PEAK if device.type == "cpu" else GPU_SHARE_OF_PEAK
        self.executor = executor
        self._measure_speed = cache(lambda dtype: share_of_peak * measure_matmul_peak(device, dtype))
        self._count_operations = cache(lambda checkpoint: count_token_operations(checkpoint.load_config()))
        self._counted_keys: set[Hashable] = set()

    def count_once(self, *key: Hashable) -> bool:
        """Return True only the first time that it is called with `key`."""
        is_new = key not in self._counted_keys
        self._counted_keys.add(key)
        return is_new

    def get_token_seconds(self, checkpoint: Checkpoint, dtype: str) -> float:
        return TOKEN_SECONDS.get(checkpoint.kind) or self._count_operations(checkpoint) / self._measure_speed(dtype)

    def measure_demonstration_length(self, examples: Sequence[Example], checkpoint: Checkpoint) -> float:
        """Return the mean number of tokens, with one for the separator."""
        texts = [example.demonstration for example in examples[:SAMPLE_SIZE]]
        return fmean(map(len, self.executor.load_prompt_tokenizer(checkpoint).tokenize(texts))) + 1

    def build_estimate(
        self, plan: Plan, row_tokens: float, row_seconds: float, embedded_examples: Sequence[Example] = ()
    ) -> CostEstimate:
        row_count = len(plan.find_missing_positions())
        texts = [example.key for example in embedded_examples if self.count_once(plan.encoder, example.key)]
        return CostEstimate(
            plan=plan,
            row_count=row_count,
            token_count=round(row_tokens * row_count),
            model_seconds=row_seconds * row_count,
            uncached_texts=self.executor.load_encoder(plan.encoder).find_uncached(texts),
            seconds_per_character=self.get_token_seconds(plan.encoder, "float32") / CHARACTERS_PER_TOKEN,
        )

    def check_plan(self, plan: Plan) -> None:
        """Raise the errors that do not depend on the kind of method."""
        from icl.models.dimensions import ModelDimensions

        config = plan.config
        pool = plan.task.pool
        for checkpoint in plan.checkpoints.values():
            if self.count_once(checkpoint):
                checkpoint.check_has_weights()
        if not pool:
            raise IclError(f"Every pool example of {plan.task.name} is also a query, and DPS needs a separate bank.")
        if (config.shots * 2 > len(pool) or plan.task.file_spec) and not plan.dependencies:
            sampler = Random(pool, keep_repeats=config.keep_repeats)
            plan.select_demonstrations(sampler, plan.get_missing_queries())  # It raises if too few are not excluded.
        if plan.model.kind == "recorded" and config.method.name != "panel":
            raise IclError("A recording cannot answer a new prompt. It can serve only as a prototype of DPS.")
        if plan.request.trajectory_count and config.method.extracts_answers:
            raise IclError(f"`trajectories` must be 0 for {config.method}, got {plan.request.trajectory_count}.")
        if (plan.request.trajectory_count or config.padded_batch) and not self.executor.load_prompt_tokenizer(
            plan.model
        ).is_causal:
            raise IclError(f"{config} needs hidden states or log-probabilities, and {config.model} gives neither.")
        if plan.request.needs_rand_mc:
            layer_count = ModelDimensions.from_config(plan.model.load_config()).layers
            if layer_count < max(RAND_MC_DIMS):
                raise IclError(
                    f"Hull volumes need {max(RAND_MC_DIMS)} layers or more. {config.model} has {layer_count}."
                )
