"""DPS, its baselines, and the panel: the prototypes' own responses, with no downstream model."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from icl.dps.bank import Bank, compute_accuracy
from icl.dps.baselines import BASELINES
from icl.dps.context import Answer, DpsConfig, DpsContext
from icl.dps.prototypes import CachedGenerator, Prototype
from icl.dps.questions import Question
from icl.dps.recordings import RECORDINGS
from icl.dps.synthesis import run_dps
from icl.dps.wording import compute_wording_hash
from icl.errors import IclError, check_name
from icl.experiments.config import ExperimentConfig, ExperimentRequest
from icl.experiments.cost import GENERATED_TOKEN_COST, CostEstimate, CostEstimator
from icl.experiments.methods.base import Method
from icl.experiments.plan import Plan
from icl.models.executor import Executor
from icl.storage.format1 import serialize_record
from icl.storage.hashing import compute_seed
from icl.storage.rows import Row
from icl.tasks.answers.reasoning import ends_in_reasoning

PANEL = "panel"
DPS_METHODS = {
    "prompting": "Prompting",
    "random-shots": "Random",
    "cot": "CoT",
    "knn": "KNN",
    "mmr-shots": "MMR",
    "cone": "ConE",
    "analogy": "Analogy",
    "complex-cot": "ComplexCoT",
    "auto-cot": "AutoCoT",
    "dps-frequency": "DPS, frequency",
    "dps-decay": "DPS, decay",
    "dps-no-selection": "without prototype selection",
    "dps-no-synthesis": "without prompt synthesis",
    "dps-no-reranking": "without reranking",
    "sc-vanilla": "self-consistency",
    "sc-cot": "self-consistency, CoT",
    PANEL: "the prototypes' own responses",
}
"""The title of each method."""
ZERO_SHOT_METHODS = {"prompting", "cot", "analogy", "sc-vanilla", "sc-cot"}
QUESTION_CHUNK_SIZE = 256
"""Rows are stored, and each prototype is loaded, once for this many questions."""
RESPONSE_LENGTH_SHARE = 0.6
"""An estimate of the share of `max_new_tokens` that a response uses."""
INSTRUCTION_TOKENS = 40
RECORDED_BANK_SAMPLES = 3
"""The most responses that any system has recorded for one question."""
DOWNSTREAM_BANK_SIZE = 100
"""With recorded prototypes, the downstream model answers only this many of the bank's questions."""


@dataclass(frozen=True)
class DpsSettings:
    """The fields of `DpsConfig` that apply to one method. The others are None."""

    prototypes: tuple[str, ...] = ()
    neighbours: int | None = None
    responses: int | None = None
    bank_samples: int | None = None
    temperature: float | None = None
    recorded: bool = False
    """Whether the bank is taken from the queries, since only those have recorded responses."""

    def serialize(self) -> dict[str, Any]:
        return serialize_record("dps", vars(self))


@dataclass(frozen=True)
class DpsMethod(Method):
    settings: DpsSettings
    seed: int | None

    extracts_answers: ClassVar[bool] = True

    @property
    def replays_recordings(self) -> bool:
        """Whether this is the panel of recorded systems. It runs no model, and so alone has no seed."""
        return self.seed is None

    @property
    def dataset_suffix(self) -> str:
        return "/recorded" if self.settings.recorded else "/bank"

    @property
    def prototypes(self) -> list[Prototype]:
        return [*map(Prototype.parse, self.settings.prototypes)]

    @property
    def model_names(self) -> list[str]:
        return [prototype.model for prototype in self.prototypes]

    def rename_models(self, rename: Callable[[str], str]) -> Self:
        names = tuple(str(replace(prototype, model=rename(prototype.model))) for prototype in self.prototypes)
        return replace(self, settings=replace(self.settings, prototypes=names))

    def get_settings(self) -> dict[str, Any]:
        return {"sampler": self.name, "seed": self.seed, "reasoning": self.settings}

    def get_code_versions(self) -> dict[str, object]:
        return {"wording": None if self.replays_recordings else compute_wording_hash()}

    def get_dependencies(self, config: ExperimentConfig) -> list[ExperimentRequest]:
        """The prototype bank is the panel on the pool's own questions. Only DPS itself has one."""
        if not self.settings.bank_samples:
            return []
        if not self.settings.recorded:
            return [ExperimentRequest(panel, None) for panel in self.build_panel_configs(config, is_bank=True)]
        recorded_panel = build_recorded_panel_config(config, neighbor_count=None)
        downstream_panel = self.build_panel_configs(config, is_bank=True)[-1]
        return [ExperimentRequest(recorded_panel, None), ExperimentRequest(downstream_panel, DOWNSTREAM_BANK_SIZE)]

    def build_panel_configs(self, config: ExperimentConfig, is_bank: bool) -> list[ExperimentConfig]:
        """Return an experiment for each prototype and for the downstream model, on the bank or on the queries."""
        configs = []
        for prototype in dict.fromkeys([*self.prototypes, Prototype(config.model)]):
            settings = DpsSettings(
                prototypes=(str(prototype),),
                neighbours=None if is_bank else self.settings.neighbours,
                responses=self.settings.bank_samples if is_bank else self.settings.responses,
                temperature=self.settings.temperature,
                recorded=self.settings.recorded,
            )
            method = DpsMethod(PANEL, settings, self.seed)
            configs.append(replace(config, model=prototype.model, method=method, shots=0, held_out=is_bank or None))
        return configs

    def get_priority(self) -> int:
        """A request for few samples is served by the first of many, so the larger requests run first."""
        return 0 if self.name == PANEL else self.settings.responses or 0

    def estimate_cost(self, plan: Plan, estimator: CostEstimator) -> CostEstimate:
        config = plan.config
        if self.name == "cone" and not estimator.executor.load_prompt_tokenizer(plan.model).is_causal:
            raise IclError(f"ConE needs log-probabilities, and {config.model} gives none. Leave it out of `methods`.")
        question_tokens = estimator.measure_demonstration_length(plan.task.pool, plan.model)
        response_tokens = RESPONSE_LENGTH_SHARE * (config.max_new_tokens or 0)
        shows_responses = plan.dependencies or self.name.endswith("-cot")
        demonstration_tokens = question_tokens + (response_tokens if shows_responses else 0)
        prompt_tokens = question_tokens + INSTRUCTION_TOKENS + min(config.budget, config.shots * demonstration_tokens)
        if self.name == "cone":
            prompt_tokens += (self.settings.neighbours or 0) * question_tokens
        response_count = 1 if plan.dependencies else self.settings.responses or 1  # DPS reuses its panels' samples.
        generated_tokens = response_count * response_tokens
        token_seconds = estimator.get_token_seconds(plan.model, config.dtype)
        row_seconds = token_seconds * (prompt_tokens + GENERATED_TOKEN_COST * generated_tokens)
        return estimator.build_estimate(plan, prompt_tokens + generated_tokens, row_seconds)

    def evaluate(self, plan: Plan, executor: Executor) -> Iterator[dict[int, Row]]:
        settings = plan.config.get_settings() | vars(self.settings)
        sizes = {field.name: settings[field.name] for field in fields(DpsConfig) if settings[field.name] is not None}
        generator = CachedGenerator(executor, plan.config.dtype, plan.checkpoints)
        encoder = executor.load_encoder(plan.encoder)
        context = DpsContext(plan.task, plan.config.model, DpsConfig(**sizes), generator, encoder)
        missing_positions = plan.find_missing_positions()
        chunk_size = max(1, len(missing_positions)) if self.replays_recordings else QUESTION_CHUNK_SIZE
        for start in range(0, len(missing_positions), chunk_size):
            start_time = time.perf_counter()
            positions = missing_positions[start : start + chunk_size]
            questions = [Question.from_example(plan.queries[position], plan.task) for position in positions]
            build_rows = self._build_panel_rows if self.name == PANEL else self._build_answer_rows
            rows = build_rows(plan, context, questions)
            seconds = (time.perf_counter() - start_time) / len(rows)
            yield {
                position: row | {"seconds": seconds, "options": len(question.options)}
                for position, question, row in zip(positions, questions, rows, strict=True)
            }

    def _build_answer_rows(self, plan: Plan, context: DpsContext, questions: Sequence[Question]) -> list[Row]:
        if bank := _read_bank(plan):
            answers = run_dps(context, bank, self.prototypes, questions, self.name)
        else:
            answers = BASELINES[self.name](context, questions)
        rejections = context.cached_generator.rejections
        return [
            {"error": rejections[answer.prompt]} if answer.prompt in rejections else self._build_row(question, answer)
            for question, answer in zip(questions, answers, strict=True)
        ]

    def _build_row(self, question: Question, answer: Answer) -> Row:
        is_baseline = answer.selected is None
        return {
            "picks": list(answer.picks) if is_baseline else None,  # DPS's neighbors are in the panel's rows.
            "prompt_tokens": answer.prompt_tokens,
            "correct": question.is_correct(answer.conclusion),
            "answered": answer.conclusion is not None,
            "reasoning_truncated": ends_in_reasoning(answer.text),
            "output": answer.text,
            "generated_tokens": answer.generated_tokens,
            "selected": None if is_baseline else [*map(self.settings.prototypes.index, answer.selected or ())],
        }

    def _build_panel_rows(self, plan: Plan, context: DpsContext, questions: Sequence[Question]) -> list[Row]:
        by_prototype = [
            context.sample_responses(prototype, questions, context.config.responses) for prototype in self.prototypes
        ]
        neighbors = [None] * len(questions) if plan.config.held_out else context.find_neighbors(questions).tolist()
        rows = []
        for question, picks, responses in zip(questions, neighbors, zip(*by_prototype, strict=True), strict=True):
            row: Row = {"picks": picks, "conclusions": [], "marks": [], "generated": []}
            for samples in responses:
                answers = question.extract_conclusions(response.text for response in samples)
                row["conclusions"].append([compute_seed(question.key, text) % 2**31 if text else 0 for text in answers])
                row["marks"].append([*map(question.is_correct, answers)])
                row["generated"].append([response.tokens for response in samples])
            rows.append(row)
        return rows


def list_recorded_systems(task: object) -> tuple[str, ...]:
    return tuple(RECORDINGS[check_name("recorded task", str(task), RECORDINGS)])


def build_recorded_panel_config(config: ExperimentConfig, neighbor_count: int | None) -> ExperimentConfig:
    """Return the panel of all recorded systems for the task of `config`: on the bank if `neighbor_count` is None.

    On a query, each system has one response. No option of a live model applies.
    """
    systems = list_recorded_systems(config.task)
    is_bank = neighbor_count is None
    settings = DpsSettings(systems, neighbor_count, RECORDED_BANK_SAMPLES if is_bank else 1, recorded=True)
    method = DpsMethod(PANEL, settings, seed=None)
    panel = ExperimentConfig(systems[0], "float32", config.encoder, config.task, config.pool_size, method, 0, 1600)
    return replace(panel, held_out=is_bank or None)


def _read_bank(plan: Plan) -> Bank:
    bank: Bank = {}
    for dependency in plan.dependencies:
        rows = dependency.list_rows()
        for index, name in enumerate(dependency.config.get_settings()["reasoning"].prototypes):
            accuracies = bank[Prototype.parse(name)] = np.full(len(plan.task.pool), np.nan)
            accuracies[[row["position"] for row in rows]] = [compute_accuracy(row["marks"][index]) for row in rows]
    return bank
