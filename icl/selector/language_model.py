"""A selector's language model, asked exactly as an experiment asks it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from icl.errors import IclError
from icl.experiments.config import FILE_TASK_PREFIX, EvaluationConfig
from icl.experiments.outcomes import evaluate_queries
from icl.models.base import collect_in_order
from icl.models.checkpoint import Checkpoint
from icl.models.executor import Executor
from icl.selector.labeled_rows import LabeledRows
from icl.storage.rows import Row
from icl.tasks.task import DEFAULT_NORMALIZATIONS, Example

MIN_PRUNED_LABEL_COUNT = 40
"""Branch and bound takes three passes, so fewer labels are all scored in one. The threshold is an estimate."""


@dataclass
class LanguageModel:
    """The model `checkpoint` on the task of `rows`. Nothing is loaded before the first prompt."""

    checkpoint: Checkpoint
    rows: LabeledRows
    executor: Executor

    def __post_init__(self) -> None:
        if self.checkpoint.kind == "recorded":
            raise IclError(f"`model` is the recording {self.checkpoint.name!r}, which cannot answer a new prompt.")

    @cached_property
    def config(self) -> EvaluationConfig:
        task = self.rows.task
        options = self.rows.options
        rule = DEFAULT_NORMALIZATIONS.get(task.kind)
        is_request = options.chat or not self.executor.can_score(self.checkpoint, rule)
        return EvaluationConfig(
            task_key=FILE_TASK_PREFIX + task.template_hash,
            metric=task.metric,
            dtype=self.executor.resolve_dtype(options.dtype),
            budget=options.budget,
            rule=rule,
            max_new_tokens=None if rule else options.max_new_tokens,
            full_text=None if rule else False,
            chat=is_request,
            extracts_answers=is_request,
        )

    def answer_queries(
        self, queries: Sequence[Example], demonstrations: Sequence[Sequence[Example]], best_only: bool
    ) -> list[Row]:
        """Return each query's outcome, with its `prompt` and how many `shots` fit. A failure has only an `error`.

        Queries with gold answers are generated only for as long as they can still match. `best_only` says that
        no log-probability but the best label's is needed.
        """
        if not queries:
            return []
        config = self.config if self.config.rule or queries[0].answer else replace(self.config, full_text=True)
        if best_only and len(self.rows.labels) >= MIN_PRUNED_LABEL_COUNT:
            config = replace(config, full_text=False)
        batches = evaluate_queries(
            self.executor, self.checkpoint, config, queries, demonstrations, [False] * len(queries)
        )
        return [
            outcome | ({"prompt": request.prompt.text, "shots": request.prompt.shots} if request else {})
            for request, outcome in collect_in_order(batches)
        ]
