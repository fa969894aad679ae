"""A user's rows, both as they were given and as examples for samplers and prompts."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from icl.errors import IclError
from icl.selector.options import SharedOptions, copy_options
from icl.tasks.file_tasks.file_task import FileTask
from icl.tasks.file_tasks.readers import TableFile
from icl.tasks.file_tasks.records import Record, RecordTable, format_value, parse_records
from icl.tasks.file_tasks.spec import FileSpec, RowOptions
from icl.tasks.task import Example, normalize_unicode

Query = str | Mapping[str, Any]
"""A text, or a dict with the input columns."""


def read_table(argument: str, rows: Any, options: RowOptions) -> RecordTable:
    """Read `rows`, the value of `argument`: a file's path, a DataFrame or a list of dicts."""
    names = [*options.input, options.output, *options.choices]
    if isinstance(rows, str | os.PathLike):
        return TableFile(Path(rows).expanduser(), options.encoding, options.sheet).read_records(names)
    return parse_records(argument, rows, names)


class LabeledRows:
    """The usable rows of `table`, in a shuffled order that does not depend on the table's."""

    def __init__(self, table: RecordTable, options: SharedOptions, test_table: RecordTable | None = None) -> None:
        spec = FileSpec(**copy_options(options, RowOptions), file=str(table.path))
        self.task = FileTask(spec, [table, test_table] if test_table else [table], options.spell_labels)
        self.options = options
        self.records: list[Record] = []
        self.examples: list[Example] = []
        for row_index, example in self.task.iterate_rows():
            self.records.append(table.records[row_index])
            self.examples.append(example)
        self.test_examples = [example for _, example in self.task.iterate_rows(split=1)] if test_table else []

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels as the model sees them. A task of another kind has none."""
        return self.examples[0].choices if self.task.kind == "labels" else ()

    def get_fixed_options(self) -> dict[str, Any]:
        """Return the options under which other rows are read as these were."""
        return {"kind": {"labels": "labels", "generation": "text"}.get(self.task.kind)}

    def get_user_answer(self, answer: str | None) -> Any:
        """Return `answer` as the rows give it: a label in its own spelling and type, and any other answer as it is."""
        return self._user_labels.get(answer, answer)

    def build_queries(self, argument: str, queries: Iterable[Query]) -> list[Example]:
        """Return `queries`, the value of `argument`, as examples without answers."""
        names = [*self.options.input, *self.options.choices]
        if not hasattr(queries, "columns"):
            if isinstance(queries, str | Mapping) or not isinstance(queries, Iterable):
                raise IclError(f'`{argument}` must be a list, such as ["some text"], got {type(queries).__name__}.')
            queries = [_parse_query(argument, query, names) for query in queries]
        table = parse_records(argument, queries, names)
        return self.task.read_unlabeled(table) if table.records else []

    def merge_records(self, table: RecordTable) -> RecordTable:
        """Return these rows and those of `table`, each of which replaces a row with the same input."""
        self.task.read_unlabeled(table)  # It raises if a row has no input.
        for index, record in enumerate(table.records):
            answer = format_value(record[self.options.output])
            if not isinstance(answer, str) or not normalize_unicode(answer):
                raise IclError(f"Row {index + 1} of {table.path} needs one {self.options.output!r}, got {answer!r}.")
        merged = replace(table, records=[*self.records, *table.records], lines=())
        records_by_input = dict(zip(self.task.list_duplicate_keys(merged), merged.records, strict=True))
        return replace(merged, records=list(records_by_input.values()))

    @cached_property
    def _user_labels(self) -> dict[str | None, Any]:
        values = {
            example.answer: record[self.options.output]
            for example, record in zip(self.examples, self.records, strict=True)
        }
        return {
            word: self.task.get_label(word) if isinstance(values.get(word, ""), str) else values[word]
            for word in self.labels
        }


def _parse_query(argument: str, query: object, names: Sequence[str]) -> Mapping[str, Any]:
    if isinstance(query, Mapping):
        return {name: query[name] for name in names} if set(names) <= query.keys() else query
    if isinstance(query, str) and len(names) == 1:
        return {names[0]: query}
    expected = "a string" if len(names) == 1 else f"a dict with the keys {names}"
    raise IclError(
        f"A query in `{argument}` must be {expected}, got {str(query)[:40]!r} of type {type(query).__name__}."
    )
