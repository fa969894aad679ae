"""The definition of a catalog task: its source, and how its records become examples."""

from collections.abc import Callable
from dataclasses import dataclass

from icl.storage.hashing import compute_hash
from icl.tasks.builtin import SyntheticSource
from icl.tasks.parsers import Answers, LabelParser
from icl.tasks.sources import Record, Source
from icl.tasks.task import DEFAULT_FORMAT, Example, TaskType


@dataclass(frozen=True)
class TaskConfig:
    """`key` and `prompt_prefix` are format strings over a record's columns. `read` parses its answers and choices."""

    title: str
    kind: TaskType
    source: Source
    key: str
    prompt_prefix: str
    parse_answers: Callable[[Record], Answers]
    metric: str = "accuracy"
    collapse_spaces: bool = False
    parse_rationale: Callable[[Record], str] = lambda _: ""

    layout = DEFAULT_FORMAT

    @property
    def is_synthetic(self) -> bool:
        return isinstance(self.source, SyntheticSource)

    @property
    def template_hash(self) -> str:
        """A hash of the templates, the label words and the metric. It needs no data."""
        words = self.parse_answers.words if isinstance(self.parse_answers, LabelParser) else ()
        return compute_hash(self.kind, self.key, self.prompt_prefix, words, self.metric, self.collapse_spaces)

    def build_example(self, record: Record) -> Example:
        def clean_text(text: str) -> str:  # Copies of a dataset differ in outer whitespace.
            return " ".join(text.split()) if self.collapse_spaces else text.strip()

        fields = {name: clean_text(value) for name, value in record.items() if isinstance(value, str)}
        answers, choices = (tuple(map(clean_text, texts)) for texts in self.parse_answers(record))
        answer, *aliases = answers
        key = self.key.format_map(fields)
        prompt_prefix = self.prompt_prefix.format_map(fields | {"key": key})
        return Example(key, answer, prompt_prefix, choices, tuple(aliases), self.parse_rationale(record).strip())
