"""EPR and CEIL, trained on a source task as part of an experiment."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from icl.experiments.cost import CostEstimate, CostEstimator
from icl.experiments.methods.sampler import SelectionMethod
from icl.experiments.plan import Plan
from icl.lrpg import list_candidate_scales
from icl.models.checkpoint import get_public_name
from icl.models.executor import Executor
from icl.samplers.base import Sampler
from icl.samplers.registry import SAMPLERS
from icl.samplers.training_config import BASE_SCALE, SCALE_INSTANCE_COUNT, TrainingConfig
from icl.storage import versions
from icl.tasks.file_tasks.spec import FileSpec

if TYPE_CHECKING:
    from icl.experiments.planner import Planner

SELECTION_SETTINGS = (
    "task",
    "pool_size",
    "sampler",
    "scale",
    "source",
    "training",
    "shots",
    "keep_repeats",
    "held_out",
)
"""Experiments that agree in these settings select the same demonstrations, whatever their model."""


@dataclass(frozen=True)
class TrainedMethod(SelectionMethod):
    source: str | FileSpec
    training: TrainingConfig
    scale: float | None
    """None for EPR, and for CEIL at the scale that the teacher chooses."""

    @property
    def model_names(self) -> list[str]:
        return [self.training.teacher, self.training.encoder]

    def rename_models(self, rename: Callable[[str], str]) -> Self:
        return replace(self, training=self.training.rename_models(rename))

    def get_settings(self) -> dict[str, Any]:
        return {"sampler": self.name, "source": self.source, "training": self.training, "scale": self.scale}

    def get_code_versions(self) -> dict[str, object]:
        return {"training_version": versions.TRAINING if versions.TRAINING != 1 else None}

    def load_rows(self, plan: Plan, planner: "Planner") -> None:
        """The source's data is loaded only if the sampler has to be trained."""
        source_config = replace(plan.config, task=self.source)
        plan.source_data = planner.get_pinned_data(source_config) or planner.load_data(source_config)
        self._load_rows_of_one_training(plan, planner, plan.source_data.dataset.pool_hash)
        if plan.data.task and not plan.source_data.task and plan.needs_sampler():
            plan.source_data = planner.load_data(source_config)
            self._load_rows_of_one_training(plan, planner, plan.source_data.dataset.pool_hash)

    def _load_rows_of_one_training(self, plan: Plan, planner: "Planner", source_hash: str) -> None:
        """Also give `plan` the published picks of experiments that differ only in what follows selection."""
        plan.experiment_id = planner.compute_id(plan.config, plan.data, source_hash)
        plan.rows = plan.published.read_rows(plan.experiment_id)
        if not plan.data.task or not plan.find_missing_positions():
            return
        plan.rows |= plan.read_cached_rows(plan.query_ids)  # A new training replaces the published one.
        record = plan.config.rename_models(get_public_name).serialize()
        selections = {
            query_id: row
            for experiment_id, config in planner.find_published_configs(record, SELECTION_SETTINGS).items()
            if experiment_id == planner.compute_id(config, plan.data, source_hash)
            for query_id, row in plan.published.read_rows(experiment_id).items()
            if len(row["picks"]) == plan.config.shots
        }
        known_rows = selections | plan.rows
        first_row = next((known_rows[query_id] for query_id in plan.query_ids if query_id in known_rows), {})
        plan.set_weights_hash(first_row.get("weights"))
        plan.picks = {key: row["picks"] for key, row in selections.items() if row["weights"] == plan.weights_hash}

    def build_sampler(self, plan: Plan, executor: Executor) -> Sampler:
        """Train the sampler, or load it from the cache. The teacher's published scores are reused."""
        from icl.training.teacher import get_table_name
        from icl.training.train import load_or_train_sampler

        source = plan.source_task
        teacher = plan.checkpoints[self.training.teacher]
        table_name = get_table_name(teacher, self.training.dtype, source.name, source.layout)
        if teacher_scores := plan.published.read_teacher_scores().get(table_name):
            executor.cache.get_table("preferences", table_name).write(teacher_scores)
        trained = load_or_train_sampler(self.name, source, self.training, self.scale, executor)
        executor.cache.get_table("runs", "trained").write({trained.hash: trained.report.model_dump()})
        plan.set_weights_hash(trained.hash)  # Other hardware may have given other weights.
        factory = SAMPLERS[self.name].factory
        return factory(plan.task.pool, trained, keep_repeats=plan.config.keep_repeats, executor=executor)

    def estimate_cost(self, plan: Plan, estimator: CostEstimator) -> CostEstimate:
        from icl.training.instances import get_training_examples
        from icl.training.train import get_sampler_path

        estimate = super().estimate_cost(plan, estimator)
        if not plan.needs_sampler():
            return estimate
        training = self.training
        teacher = plan.checkpoints[training.teacher]
        examples = get_training_examples(plan.source_task, training)
        example_tokens = estimator.measure_demonstration_length(examples, teacher)
        instance_tokens = min(training.instances, len(examples)) * example_tokens
        teacher_tokens = 0.0
        encoder_tokens = 0.0
        if estimator.count_once(self.source, training, plan.config.dataset_name):
            encoder_tokens += len(plan.task.pool) * example_tokens
        last_stage = (self.scale or BASE_SCALE) if self.name == "ceil" else None  # CEIL's scale, or None for EPR.
        if last_stage and not self.scale and estimator.count_once(self.source, training, "scale"):
            scored_instances = min(SCALE_INSTANCE_COUNT, len(examples) * training.held_out)
            prompt_count = scored_instances * len(list_candidate_scales(BASE_SCALE))
            teacher_tokens += prompt_count * (training.subset_size + 1) * example_tokens
        for scale in {last_stage} if training.reranks else {None, last_stage}:
            path = get_sampler_path(plan.source_task, training, scale, estimator.executor)
            if path.exists() or not estimator.count_once(path):
                continue
            encoder_tokens += instance_tokens * (3 * training.ceil_epochs if scale else 5 * training.epr_epochs)
            if estimator.count_once(self.source, training, bool(scale)):
                subset_length = training.subset_size / training.group_size + 1
                scored_count = training.subsets * subset_length if scale else 2 * training.candidates
                teacher_tokens += instance_tokens * scored_count
        seconds = teacher_tokens * estimator.get_token_seconds(teacher, training.dtype)
        seconds += encoder_tokens * estimator.get_token_seconds(plan.checkpoints[training.encoder], "float32")
        return replace(estimate, token_count=estimate.token_count + round(teacher_tokens), training_seconds=seconds)

    def __str__(self) -> str:
        return f"{self.name}{f' {self.scale:g}' if self.scale else ''} from {self.source}"
