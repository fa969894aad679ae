"""An experiment is what all experiments share, plus a method. Evaluating it gives one row for each query."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from icl.models.checkpoint import BERT, MINILM, get_public_name
from icl.storage import versions
from icl.storage.format1 import KEYS, serialize_record
from icl.storage.hashing import compute_hash
from icl.tasks.file_tasks.spec import FileSpec
from icl.tasks.load import get_task_config
from icl.tasks.metrics import METRICS

if TYPE_CHECKING:
    from icl.experiments.methods.base import Method

CHAT_REQUEST = "Reply with the answer to the last item, and nothing else."
"""Added wherever a prompt is a request to a model, and not a text that it continues."""
CHOICES_REQUEST = " Choose from: {choices}"
FILE_TASK_PREFIX = "file-"
SETTING_NAMES = KEYS["experiment"].split()


@dataclass(frozen=True)
class EvaluationConfig:
    """How a model is asked about a prompt, whichever way its demonstrations were selected.

    The fields without a docstring are those of `ExperimentConfig`.
    """

    task_key: str
    """Names the cached outcomes: a task of the catalog, or "file-" and the hash of a file task's template."""
    metric: str
    dtype: str
    budget: int
    rule: str | None
    max_new_tokens: int | None
    full_text: bool | None
    """If it is False, an output is abandoned once it cannot be correct, and a label once it cannot be the best."""
    chat: bool | None
    extracts_answers: bool
    padded_batch: int | None = None

    @property
    def is_file_task(self) -> bool:
        return self.task_key.startswith(FILE_TASK_PREFIX)


@dataclass(frozen=True)
class ExperimentConfig:
    """Everything that a user sets and that can change a row. A setting that does not apply is None."""

    model: str
    dtype: str
    encoder: str
    task: str | FileSpec
    pool_size: int | None
    method: "Method"
    shots: int
    budget: int
    keep_repeats: bool = False
    rule: str | None = None
    """How the log-probabilities of choices are normalized: see `Score.best`."""
    max_new_tokens: int | None = None
    full_text: bool | None = None
    """Whether to finish an output that can no longer be correct."""
    held_out: bool | None = None
    """Whether the queries are the pool's own examples, each excluded from its own prompt."""
    padded_batch: int | None = None
    """The batch size of the experiment in `padding.py`, whose scores are wrong on purpose."""
    chat: bool | None = None
    """Whether the prompt is a request. The planner sets it for a model that cannot score."""

    @property
    def dataset_name(self) -> str:
        """The name of the pool and queries, which experiments with other models and samplers share."""
        return f"{_serialize_setting(self.task)}/{self.pool_size or 'all'}{self.method.dataset_suffix}"

    @property
    def source_config(self) -> "ExperimentConfig | None":
        """For a trained sampler, the same experiment on the task that it was trained on."""
        source = self.method.get_settings().get("source")
        return replace(self, task=source) if source else None

    @property
    def model_names(self) -> list[str]:
        return [self.model, self.encoder, *self.method.model_names]

    @property
    def extracts_answers(self) -> bool:
        return bool(self.method.extracts_answers or self.chat or METRICS[get_task_config(self.task).metric].answer_kind)

    @property
    def evaluation(self) -> EvaluationConfig:
        task_config = get_task_config(self.task)
        return EvaluationConfig(
            task_key=self.task if isinstance(self.task, str) else FILE_TASK_PREFIX + task_config.template_hash,
            metric=task_config.metric,
            dtype=self.dtype,
            budget=self.budget,
            rule=self.rule,
            max_new_tokens=self.max_new_tokens,
            full_text=self.full_text,
            chat=self.chat,
            extracts_answers=self.extracts_answers,
            padded_batch=self.padded_batch,
        )

    def rename_models(self, rename: Callable[[str], str]) -> "ExperimentConfig":
        """Return the experiment with `rename` applied to each of its `model_names`."""
        method = self.method.rename_models(rename)
        return replace(self, model=rename(self.model), encoder=rename(self.encoder), method=method)

    def get_settings(self) -> dict[str, Any]:
        """Return the value of each of `SETTING_NAMES`, the method's own included."""
        shared_settings = {name: value for name, value in vars(self).items() if name != "method"}
        return dict.fromkeys(SETTING_NAMES) | shared_settings | self.method.get_settings()

    def serialize(self) -> dict[str, Any]:
        record = {name: _serialize_setting(value) for name, value in self.get_settings().items()}
        if not record["sampler_options"]:
            del record["sampler_options"]
        return serialize_record("experiment", record)

    def compute_id(self, revisions: Mapping[str, str], pool_hash: str, selection_hash: str | None = None) -> str:
        """Return the hash under which the rows are stored. Settings that are None are no part of it.

        Args:
            revisions: the revision of each of `model_names`.
            pool_hash: the hash of the pool's content.
            selection_hash: the hash of a trained sampler's source pool, or of the file of a user's sampler.
        """
        record = self.rename_models(get_public_name).serialize() | self._get_code_versions()
        record |= {
            "model": revisions[self.model],
            "encoder": revisions[self.encoder],
            "others": [revisions[name] for name in self.method.model_names] or None,
            "pool": pool_hash,
            "picked_by": selection_hash,
        }
        record = {name: value for name, value in record.items() if value is not None}
        source_hashes = [get_task_config(source.task).template_hash] if (source := self.source_config) else []
        return compute_hash(versions.PROTOCOL, get_task_config(self.task).template_hash, record, *source_hashes)

    def _get_code_versions(self) -> dict[str, object]:
        """Return the versions and wordings that can change the rows. The keys are part of format 1."""
        settings = self.get_settings()
        encoders = {self.encoder, *([settings["training"].encoder] if settings["training"] else [])}
        # MiniLM declares only a limit of 256 tokens, which no published input outside DPS reaches.
        unchanged_encoders = {BERT} if self.task == "math" or self.pool_size is None else {BERT, MINILM}
        uses_files = any(isinstance(settings[name], FileSpec) for name in ("task", "source"))
        return self.method.get_code_versions() | {
            "reading": versions.ANSWER_EXTRACTION if self.extracts_answers else None,
            "request": [CHAT_REQUEST, CHOICES_REQUEST] if self.chat else None,
            "files": versions.FILE_TASKS if uses_files else None,
            "pooling": versions.POOLING if encoders - unchanged_encoders else None,
        }

    def __str__(self) -> str:
        parts = [
            f"{self.task}, {self.method}",
            f"{self.shots} shots" if self.shots else "",
            "pool rows" if self.held_out else "",
            f"padded in batches of {self.padded_batch}" if self.padded_batch else "",
        ]
        return ", ".join(filter(None, parts))


@dataclass(frozen=True)
class ExperimentRequest:
    """A request for the first rows of an experiment."""

    config: ExperimentConfig
    query_count: int | None
    """None for all queries."""
    trajectory_count: int = 0
    """How many of the first rows need a trajectory."""
    needs_rand_mc: bool = False
    """Whether those rows need their Rand-MC volumes too."""
    label: str = ""
    """The value of the column `method`."""

    def merge(self, other: "ExperimentRequest") -> "ExperimentRequest":
        """Return the smallest request that covers this one and `other`, which has the same `config`."""
        return replace(
            self,
            query_count=self.query_count and other.query_count and max(self.query_count, other.query_count),
            trajectory_count=max(self.trajectory_count, other.trajectory_count),
            needs_rand_mc=self.needs_rand_mc or other.needs_rand_mc,
        )


def _serialize_setting(value: Any) -> Any:
    return value.serialize() if hasattr(value, "serialize") else value
