"""Tasks, their examples, and the normal forms of their texts."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from icl.errors import IclError
from icl.storage.hashing import compute_hash

if TYPE_CHECKING:
    from icl.tasks.file_tasks.spec import FileSpec

TaskType = Literal["labels", "choices", "generation"]
DEFAULT_NORMALIZATIONS: dict[TaskType, str] = {"labels": "sum", "choices": "mean"}
"""The default log-likelihood normalization of each task type: see `Score.best`."""

_ACCENTS = re.compile("[\u0300-\u036f]")
_WORDS = re.compile(r"[^\W_]+|\S")


@dataclass(frozen=True)
class PromptFormat:
    """How examples are joined into a prompt."""

    separator: str = "\n"
    stop: str = "\n"
    """The stop sequence of an answer: a prefix of the separator."""
    instruction: str = ""
    terminated: bool = False
    """Whether choices are scored with `stop`, so that a choice can outscore one that is its prefix."""
    chat: bool = False
    """Whether the prompt is a user's turn in the model's chat template."""


DEFAULT_FORMAT = PromptFormat()


@dataclass(frozen=True)
class Example:
    """A pool example or a query.

    Args:
        key: the input text, on which samplers retrieve. It contains neither the answer nor the choices.
        answer: the gold answer.
        prompt_prefix: the filled template up to the answer, including the space or tab before it.
        choices: the candidate answers, unless the task is one of generation.
        aliases: other correct answers.
        rationale: a worked solution, if the dataset has one.
        layout: the prompt format of the example's task.
        line: the example's line number in a user's file.

    Example:
        >>> icl.Example("2 + 2", "4", prompt_prefix="2 + 2 = ").demonstration
        '2 + 2 = 4'
    """

    key: str
    answer: str
    prompt_prefix: str
    choices: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    rationale: str = ""
    layout: PromptFormat = field(default=DEFAULT_FORMAT, compare=False, repr=False)
    line: int | None = field(default=None, compare=False, repr=False)

    @cached_property
    def id(self) -> str:
        """A hash of the content: the same in any split of any copy of the dataset."""
        return compute_hash(
            self.key, self.answer, self.prompt_prefix, self.choices, self.aliases, *filter(None, [self.rationale])
        )

    @property
    def demonstration(self) -> str:
        return self.prompt_prefix + self.answer

    @property
    def question(self) -> str:
        """The end of a prompt. A trailing space is left to the answer, whose first token carries it."""
        return self.prompt_prefix.rstrip(" ")

    def continuation(self, answer: str) -> str:
        """Return the text that follows `question` to give `answer`."""
        return self.prompt_prefix[len(self.question) :] + answer


@dataclass(frozen=True, repr=False)
class Task:
    """A pool of solved examples, and the queries to answer. `load_task` returns one.

    Args:
        name: the task's name.
        kind: "labels", "choices" or "generation".
        metric: the name of the metric that scores answers.
        pool: the deduplicated examples.
        queries: in a fixed shuffled order.
        layout: the prompt format.
        is_benchmark: whether it is a task of the catalog, which follows the papers' protocol.
        file_spec: the path and options of a user's file.

    Example:
        >>> icl.load_task("toy_reviews").build_query("What a view.").question
        'What a view. It is'
    """

    name: str
    kind: TaskType
    metric: str
    pool: tuple[Example, ...]
    queries: tuple[Example, ...]
    layout: PromptFormat = DEFAULT_FORMAT
    is_benchmark: bool = False
    file_spec: "FileSpec | None" = field(default=None, compare=False)

    @property
    def is_leave_one_out(self) -> bool:
        """Whether the pool examples are the first queries."""
        return self.queries[: len(self.pool)] == self.pool

    def build_query(self, text: str, choices: Sequence[str] = ()) -> Example:
        """Return a query of `text` and `choices`. If the template has several fields, `text` must be preformatted."""
        sample = next((example for example in self.pool if example.prompt_prefix.count(example.key) == 1), None)
        prompt_prefix = sample.prompt_prefix.replace(sample.key, text) if sample else text
        labels = self.pool[0].choices if self.kind == "labels" else ()
        return Example(text, "", prompt_prefix, tuple(choices) or labels, layout=self.layout)

    def __repr__(self) -> str:
        return f"<Task {self.name}: {self.kind}, {len(self.pool):,} pool rows, {len(self.queries):,} queries>"


def check_task(task: object) -> None:
    if not isinstance(task, Task):
        raise IclError(f"`task` must be the result of `icl.load_task`, got {type(task).__name__}.")


def get_deduplication_key(text: str) -> str:
    """Return the form that duplicate inputs share. Like uncased BERT, it ignores case, accents and spacing."""
    lower = text.lower()
    return " ".join(_WORDS.findall(lower if lower.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFD", lower))))


def normalize_case(text: str) -> str:
    """Fold case and collapse whitespace."""
    return " ".join(text.casefold().split())


def normalize_unicode(text: str) -> str:
    """Normalize what differs between saved copies of `text`: line breaks, spaces, accents and outer whitespace."""
    if not text.isascii():
        text = text.encode(errors="replace").decode()  # JSON can encode a lone surrogate.
        text = unicodedata.normalize("NFC", text).replace("\u00a0", " ").strip("\ufeff\u200b")
    return (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text).strip()


def remove_queries_from_pool(task: Task) -> Task:
    """Return `task` without the pool examples that duplicate a query's input."""
    query_keys = {get_deduplication_key(query.key) for query in task.queries}
    pool = tuple(example for example in task.pool if get_deduplication_key(example.key) not in query_keys)
    return replace(task, pool=pool)
