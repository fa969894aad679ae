"""A user's file as a task: row filtering, inference of the task type, and the verbalizer of its labels."""

import gc
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import count, repeat
from pathlib import Path
from string import ascii_lowercase
from typing import Any, NamedTuple

from icl.errors import IclError, check_name
from icl.storage.format1 import serialize_values
from icl.storage.hashing import argsort_by_hash, compute_hash
from icl.tasks.answers.text import normalize_answer
from icl.tasks.file_tasks import labels
from icl.tasks.file_tasks.readers import MAX_VALUE_LENGTH, TableFile
from icl.tasks.file_tasks.records import RecordTable
from icl.tasks.file_tasks.spec import FileSpec
from icl.tasks.file_tasks.template import compile_template
from icl.tasks.task import Example, PromptFormat, TaskType, get_deduplication_key, normalize_case, normalize_unicode

log = logging.getLogger("icl")
MAX_LISTED_COUNT = 5
_INNER_SPACES = re.compile(r"(?<=\S) +")


Table = TableFile | RecordTable


class Entry(NamedTuple):
    line: int
    inputs: Sequence[str]
    answer: str
    choices: tuple[str, ...]
    row_index: int
    """The row's index in its table."""


def open_file_task(spec: FileSpec) -> "FileTask":
    """Return the task that `spec` describes. It is read again whenever one of its files has changed."""
    paths = [Path(path) for path in (spec.file, spec.test) if path]
    statuses = [path.stat() for path in paths if path.exists()]
    return _load_version(spec, *((status.st_ino, status.st_size, status.st_ctime_ns) for status in statuses))


@lru_cache(maxsize=8)
def _load_version(spec: FileSpec, *status: object) -> "FileTask":
    was_gc_enabled = gc.isenabled()
    gc.disable()  # Cycle detection over millions of new rows, which have no cycles, would dominate the run time.
    try:
        return FileTask(
            spec, [TableFile(Path(path), spec.encoding, spec.sheet) for path in (spec.file, spec.test) if path]
        )
    finally:
        if was_gc_enabled:
            gc.enable()


class FileTask:
    """A parsed file, with the metadata attributes of `TaskConfig`. `notes` report skipped rows and merged labels.

    Args:
        spec: how the rows are read.
        tables: the rows, and then the test rows if there are any.
        spells_labels: whether a label such as `card_lost` is shown to the model as words.
    """

    is_synthetic = False

    def __init__(self, spec: FileSpec, tables: Sequence[Table], spells_labels: bool = False) -> None:
        self.spec = spec
        self.title = str(spec)
        self.notes: list[str] = []
        if normalize_case(spec.output) in map(normalize_case, spec.input):
            raise IclError(f"The column {spec.output!r} is both an input and the output, and would leak the answer.")
        self._template = compile_template(spec.template, spec.input, spec.output)
        self._splits = [*map(self._read_usable_entries, tables)]
        self.row_count = len(self._splits[0])
        if self.row_count < 3:
            raise IclError(f"{spec.file} has {self.row_count} usable rows, fewer than 3. {' '.join(self.notes)}")
        answers = Counter(entry.answer for split in self._splits for entry in split)
        self.kind = self._infer_kind(answers)
        self.metric = "text" if self.kind == "generation" else "accuracy"
        self._label_by_word: dict[str, str] = {}
        self._word_by_spelling: dict[str, str] = {}
        if self.kind == "labels":
            self._assign_words(answers, spells_labels)
        self._words = tuple(self._label_by_word)
        marker = "###"
        while any(marker in answer for answer in answers):
            marker += "#"
        is_multiline = self.kind != "labels" and any("\n" in answer for answer in answers)
        stop = f"\n{marker}" if is_multiline else "\n"
        self.layout = PromptFormat(stop + "\n", stop, normalize_unicode(spec.instruction), terminated=True)
        self.template_hash = compute_hash(self.kind, self.metric, serialize_values("prompt_format", vars(self.layout)))
        self._unlogged_notes = iter(self.notes)

    def build_splits(self, pool_size: int | None, query_count: int | None) -> tuple[list[Example], list[Example]]:
        """Return the first `pool_size` pool examples and `query_count` queries. The first call logs `notes`."""
        for note in self._unlogged_notes:
            log.warning(note)
        pool, queries = self._splits[0], self._splits[-1]
        if not self.spec.test and not self.spec.leave_one_out:
            pool, queries = pool[len(pool) // 3 :], pool[: len(pool) // 3]
        return [*map(self._build_example, pool[:pool_size])], [*map(self._build_example, queries[:query_count])]

    def iterate_rows(self, split: int = 0) -> Iterator[tuple[int, Example]]:
        """Yield the index and the example of each usable row of the table at index `split`, in the shuffled order."""
        return ((entry.row_index, self._build_example(entry)) for entry in self._splits[split])

    def list_duplicate_keys(self, table: Table) -> list[object]:
        """Return a value for each row of `table`, which is equal for rows that have the same input."""
        return [*map(_get_duplicate_key, self._read_entries(table, is_labeled=False))]

    def read_unlabeled(self, table: Table) -> list[Example]:
        """Return the rows of `table`, which need no answers, in their order."""
        path = table.path
        entries = self._read_entries(table, is_labeled=False)
        for entry in entries:
            if not any(entry.inputs) or (self.spec.choices and not entry.choices):
                raise IclError(f"Line {entry.line} of {path} has no input or no choices, and cannot be answered.")
        if not entries:
            raise IclError(f"{path} has no rows below its header.")
        return [*map(self._build_example, entries)]

    def get_label(self, answer: str) -> str:
        """Return the file's most frequent spelling of the label whose word is `answer`, or else `answer`."""
        return self._label_by_word.get(answer, answer)

    def _build_example(self, entry: Entry) -> Example:
        answer = self._word_by_spelling.get(entry.answer, entry.answer)
        prompt_prefix = self._template.format(*entry.inputs)
        choices = entry.choices or self._words
        return Example(" ".join(entry.inputs), answer, prompt_prefix, choices, layout=self.layout, line=entry.line)

    def _read_entries(self, table: Table, is_labeled: bool = True) -> list[Entry]:
        spec = self.spec
        path = str(table.path)
        names = [*spec.input, spec.output] if is_labeled else spec.input
        rows = table.read_columns([*names, *spec.choices])
        lines = [line for line, _ in rows]
        columns = [_normalize_values([row[index] for _, row in rows], lines, path) for index in range(len(names))]
        answers = columns.pop() if is_labeled else repeat("")
        choices = (_parse_choices(row[len(names) :], line, path) for line, row in rows) if spec.choices else repeat(())
        entries = [*map(Entry, lines, zip(*columns, strict=True), answers, choices, count())]
        return _resolve_choices(entries, spec.choices, path) if spec.choices else entries

    def _read_usable_entries(self, table: Table) -> list[Entry]:
        """Return the distinct rows that have an input and one answer, in an order independent of the file's."""
        skipped_lines: dict[str, list[int]] = defaultdict(list)
        first: dict[object, Entry] = {}
        duplicates: dict[object, list[Entry]] = defaultdict(list)
        for entry in self._read_entries(table):
            if not entry.answer or not any(entry.inputs):
                skipped_lines["with no input" if entry.answer else "with no answer"].append(entry.line)
            elif first.setdefault(key := _get_duplicate_key(entry), entry) is not entry:
                duplicates[key].append(entry)
        conflicts = []
        conflict_row_count = 0
        for key, entries in duplicates.items():
            lines = [entry.line for entry in entries]
            if all(normalize_answer(entry.answer) == normalize_answer(first[key].answer) for entry in entries):
                skipped_lines["repeating an earlier row"] += lines
            else:
                original = first.pop(key)
                conflicts.append(f"{original.inputs[0][:40]!r} (lines {_format_list([original.line, *lines])})")
                conflict_row_count += 1 + len(lines)
        note_prefix = f"{table.path.name}: left out"
        for reason, lines in skipped_lines.items():
            self.notes.append(f"{note_prefix} {len(lines):,} row(s) {reason} (line {_format_list(sorted(lines))}).")
        if conflicts:
            reason = f"that give one input different answers: {_format_list(conflicts)}"
            self.notes.append(f"{note_prefix} {conflict_row_count:,} rows {reason}.")
        if not first:
            raise IclError(f"{table.path} has no usable rows. {' '.join(self.notes)}")
        entries = sorted(first.values(), key=lambda entry: (entry.inputs, entry.choices))
        order = argsort_by_hash([get_deduplication_key(" ".join(entry.inputs)) for entry in entries])
        return [entries[index] for index in order]

    def _infer_kind(self, answers: Counter[str]) -> TaskType:
        if self.spec.choices:
            return "choices"
        if self.spec.kind or self.spec.words:
            return "generation" if self.spec.kind == "text" else "labels"
        labels.check_not_scores(answers, self.spec.output)
        if len(answers) > 10 * labels.MAX_LABEL_COUNT or any("\n" in answer for answer in answers):
            return "generation"
        max_label_count = min(labels.MAX_LABEL_COUNT, answers.total() / 2)
        if len(labels.group_spellings(answers, sort_tags=True)) <= max_label_count:
            labels.check_not_tag_sets(answers, self.spec.output)
        return "labels" if len(labels.group_spellings(answers)) <= max_label_count else "generation"

    def _assign_words(self, answers: Counter[str], spells_labels: bool) -> None:
        """Assign each label the word that the model sees, and note spellings that merge or differ only in case."""
        groups = labels.group_spellings(answers, sort_tags=bool(labels.find_tag_set(answers)))
        if not 2 <= len(groups) <= labels.MAX_LABEL_COUNT:
            raise IclError(
                f"The column {self.spec.output!r} has {len(groups):,} distinct answer(s), and a classification task "
                f"needs from 2 to {labels.MAX_LABEL_COUNT}. Check the column, or set `kind` to text."
            )
        label_by_key = {normalize_answer(spelling): spellings[0] for spellings in groups for spelling in spellings}
        custom_words = labels.spell_as_words([label for label, *_ in groups]) if spells_labels else {}
        for name, word in self.spec.words.items():
            custom_words[label_by_key[check_name("label", normalize_answer(name), label_by_key)]] = word
        for spellings in groups:
            word = " ".join(normalize_unicode(custom_words.get(spellings[0], spellings[0])).split())
            self._label_by_word[word] = spellings[0]
            self._word_by_spelling |= dict.fromkeys(spellings, word)
        if len(set(map(normalize_answer, self._label_by_word))) < len(groups):
            raise IclError(f"`words` must not give two labels the same word, got {self.spec.words}.")
        if merged := [f"{', '.join(map(repr, others))} as {label!r}" for label, *others in groups if others]:
            self.notes.append(f"{self.title}: merged spellings of a label, and read {_format_list(merged)}.")
        case_counts = Counter(normalize_case(spellings[0]) for spellings in groups)
        if distinct := [repr(label) for label, *_ in groups if case_counts[normalize_case(label)] > 1]:
            self.notes.append(f"{self.title}: kept apart labels that differ only in case: {_format_list(distinct)}.")


def _normalize_values(values: Sequence[Any], lines: Iterable[int], path: str) -> list[str]:
    for line, value in zip(lines, values, strict=False):
        if not isinstance(value, str):
            raise IclError(f"Line {line} of {path} has a list where one value is expected.")
        if len(value) > MAX_VALUE_LENGTH:
            raise IclError(f"Line {line} of {path} has a value of over {MAX_VALUE_LENGTH:,} characters.")
    return [*map(normalize_unicode, values)]


def _parse_choices(values: Sequence[Any], line: int, path: str) -> tuple[str, ...]:
    return tuple(_normalize_values(values[0] if isinstance(values[0], list) else values, repeat(line), path))


def _get_duplicate_key(entry: Entry) -> object:
    """Return the inputs and choices of `entry`, with the inputs' runs of spaces within a line collapsed."""
    return tuple(_INNER_SPACES.sub(" ", text) if "  " in text else text for text in entry.inputs), entry.choices


def _resolve_choices(entries: list[Entry], columns: Sequence[str], path: str) -> list[Entry]:
    """Replace each answer by its choice. All answers use one notation: the choice's text, column, letter or index."""
    labeled = [entry for entry in entries if entry.answer]
    notations: dict[str, Callable[[Entry], Iterable[str]]] = {
        "text": lambda entry: map(normalize_case, entry.choices),
        "column": lambda _: map(normalize_case, columns),
        "letter": lambda _: ascii_lowercase,
        "index from 0": lambda _: map(str, count(0)),
        "index from 1": lambda _: map(str, count(1)),
    }

    def find_choice(entry: Entry, notation: str) -> str:
        if notation == "text" and entry.answer in entry.choices:  # Two choices may differ only in case.
            return entry.answer
        return dict(zip(notations[notation](entry), entry.choices, strict=False)).get(normalize_case(entry.answer), "")

    unmatched = {notation: [entry for entry in labeled if not find_choice(entry, notation)] for notation in notations}
    notation = min(notations, key=lambda name: len(unmatched[name]))
    if unmatched[notation]:
        line, _, answer, *_ = unmatched[notation][0]
        raise IclError(f"The answer {answer[:40]!r} at line {line} of {path} is none of that row's choices.")
    if labeled and notation == "index from 0" and not unmatched["index from 1"]:
        raise IclError(f"The answers in {path} could index the choices from 0 or from 1. Use their text or letters.")
    return [
        entry._replace(answer=entry.answer and find_choice(entry, notation), choices=tuple(filter(None, entry.choices)))
        for entry in entries
    ]


def _format_list(items: Sequence[object]) -> str:
    omitted_count = len(items) - MAX_LISTED_COUNT
    return ", ".join(map(str, items[:MAX_LISTED_COUNT])) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")
