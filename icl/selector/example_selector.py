"""`icl.ExampleSelector`: a user's rows, ready to serve an application."""

import copy
import logging
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from icl.errors import IclError
from icl.experiments.methods.custom import is_custom_name
from icl.experiments.prompts import build_chat_instruction
from icl.experiments.sampler_spec import parse_sampler
from icl.models.checkpoint import Checkpoint
from icl.models.executor import Executor
from icl.models.resolver import resolve_checkpoint
from icl.models.tokenizer import ApproximateTokenizer
from icl.prompt import build_prompt
from icl.selector.labeled_rows import LabeledRows, Query, read_table
from icl.selector.options import SelectorOptions
from icl.selector.regression import Regression
from icl.selector.saving import SavedSelector, read_selector, write_selector
from icl.selector.snapshot import Snapshot, build_snapshot
from icl.storage.cache import NullCache
from icl.tasks.answers.extract import extract_answer
from icl.tasks.answers.reasoning import remove_reasoning
from icl.tasks.file_tasks.records import Record, RecordTable
from icl.tasks.task import Example
from icl.validation import validate_values

log = logging.getLogger("icl")


class ExampleSelector:
    """Selects examples from `rows` for a query, and predicts its answer. It is thread-safe, and stores no query.

    A query is a text. If there are several input columns, or `choices`, it is a dict with those columns.

    Args:
        rows: the path of a file, a DataFrame or a list of dicts.
        device: a torch device. The default is the best available.
        **options: the fields of `SelectorOptions`.

    Example:
        >>> rows = [{"text": example.key, "label": example.answer} for example in icl.load_task("toy_reviews").pool]
        >>> selector = icl.ExampleSelector(rows, input="text", output="label")
        >>> selector.predict(["What a dreadful hotel."])
        ['bad']
        >>> selector.select_examples("What a dreadful hotel.", k=1)
        [{'text': 'The hotel was dreadful.', 'label': 'bad'}]
    """

    _snapshot: Snapshot
    _write_lock: threading.Lock

    def __init__(self, rows: Any, *, device: str | None = None, **options: Any) -> None:
        parsed = validate_values(SelectorOptions, options)
        labeled_rows = LabeledRows(read_table("rows", rows, parsed), parsed)
        for note in labeled_rows.task.notes:
            log.warning(note)
        self._set_up(build_snapshot(labeled_rows, parsed, Executor(device, NullCache())))

    @property
    def options(self) -> dict[str, Any]:
        """The value of every option, with the defaults that were chosen for these rows."""
        return self._snapshot.options.model_dump()

    def __len__(self) -> int:
        return len(self._snapshot.rows.records)

    def select_examples(self, text: Query, k: int | None = None, *, exclude_query: bool = False) -> list[Record]:
        """Return copies of the `k` best rows for `text`, the most relevant first. `k` defaults to `shots`.

        `exclude_query` leaves out a row whose input is `text`, as an evaluation on the rows themselves must.
        """
        snapshot = self._snapshot
        _, indices = snapshot.select(text, k, exclude_query)
        return [copy.deepcopy(snapshot.rows.records[index]) for index in indices]

    def build_prompt(self, text: Query, k: int | None = None) -> str:
        """Return a prompt for a base model: as many of `k` examples as fit in `budget`, and then `text`."""
        return self._fit_demonstrations(self._snapshot, text, k)[0]

    def build_messages(self, text: Query, k: int | None = None) -> list[dict[str, str]]:
        """Return the examples of `build_prompt(text, k)` as the turns of a chat, after a system message."""
        _, query, demonstrations = self._fit_demonstrations(self._snapshot, text, k)
        turns = [("system", build_chat_instruction(query))]
        for example in reversed(demonstrations):
            turns += [("user", example.question), ("assistant", example.answer)]
        return [{"role": role, "content": content} for role, content in [*turns, ("user", query.question)]]

    def parse_reply(self, reply: str) -> Any:
        """Return the answer in a model's `reply` to a prompt or to messages: a label of the rows or None, or a text."""
        rows = self._snapshot.rows
        text = remove_reasoning(reply).strip().partition(rows.task.layout.stop)[0].strip()
        if not rows.labels:
            return text
        label = extract_answer(text, "label", rows.labels) or extract_answer(reply, "label", rows.labels)
        return rows.get_user_answer(label)

    def predict(self, texts: Iterable[Query]) -> list[Any]:
        """Return the answer to each of `texts`. A label is one of the rows' own, and None if a model wrote none."""
        snapshot = self._snapshot
        results = snapshot.predict(snapshot.rows.build_queries("texts", texts))
        for index, result in enumerate(results):
            if "error" in result:
                raise IclError(f"`texts[{index}]` cannot be answered. {result['error']}")
        return [snapshot.rows.get_user_answer(result["predicted"]) for result in results]

    def add_examples(self, rows: Any) -> None:
        """Add `rows`, given as to the constructor. One whose input is already present replaces that row."""
        with self._write_lock:
            old = self._snapshot
            table = read_table("rows", rows, old.options)
            if table.records:
                merged = LabeledRows(old.rows.merge_records(table), old.options)
                self._snapshot = old.rebuild(merged)

    def save(self, directory: str | Path) -> None:
        """Write the selector to `directory`, which must be absent, empty or an earlier selector."""
        snapshot = self._snapshot
        arrays = {"vectors": snapshot.pool.vectors}
        if snapshot.candidate.uses_regression:
            arrays |= snapshot.regression._asdict()
        saved = SavedSelector(
            options=snapshot.options.model_dump(),
            revisions={role: checkpoint.revision for role, checkpoint in snapshot.checkpoints.items()},
            labels=list(snapshot.rows.labels),
            records=snapshot.rows.records,
            keys=[example.key for example in snapshot.rows.examples],
            arrays=arrays,
        )
        write_selector(saved, directory)

    @classmethod
    def load(
        cls,
        directory: str | Path,
        *,
        device: str | None = None,
        encoder: str | Path | None = None,
        model: str | Path | None = None,
        sampler: str | None = None,
    ) -> Self:
        """Return the selector that was saved in `directory`.

        Args:
            directory: what `save` wrote.
            device: a torch device. The default is the best available.
            encoder: where the encoder now is, if its directory has moved.
            model: where the model now is, if its directory or server has moved.
            sampler: a sampler of your own, as mine.py:Mine. A saved selector never runs code that it names itself.
        """
        saved = read_selector(directory)
        if not sampler and is_custom_name(parse_sampler(saved.options["sampler"]).name):
            raise IclError(
                f"This selector was saved with {saved.options['sampler']!r}. To run it, pass it as `sampler`."
            )
        changes = {"encoder": encoder, "model": model, "sampler": sampler}
        options = validate_values(
            SelectorOptions, saved.options | {key: value for key, value in changes.items() if value}
        )
        rows = LabeledRows(RecordTable(Path(directory), saved.records), options)
        snapshot = build_snapshot(
            rows,
            options,
            Executor(device, NullCache()),
            _resolve_pinned_checkpoints(options, saved.revisions),
            dict(zip(saved.keys, saved.arrays["vectors"], strict=True)),
        )
        if "weights" in saved.arrays and saved.labels == list(rows.labels):
            snapshot.regression = Regression(saved.arrays["weights"], saved.arrays["biases"])
        return cls._from_snapshot(snapshot)

    @classmethod
    def _from_snapshot(cls, snapshot: Snapshot) -> Self:
        selector = cls.__new__(cls)
        selector._set_up(snapshot)
        return selector

    def _set_up(self, snapshot: Snapshot) -> None:
        """A call reads `_snapshot` once, and `add_examples` replaces it whole, so readers need no lock."""
        self._snapshot = snapshot
        self._write_lock = threading.Lock()

    @staticmethod
    def _fit_demonstrations(snapshot: Snapshot, text: Query, k: int | None) -> tuple[str, Example, list[Example]]:
        query, indices = snapshot.select(text, k)
        demonstrations = [snapshot.rows.examples[index] for index in indices]
        model = snapshot.model
        codec = snapshot.executor.load_prompt_tokenizer(model.checkpoint) if model else ApproximateTokenizer()
        prompt = build_prompt(demonstrations, query, codec, snapshot.options.budget)
        return prompt.text, query, demonstrations[: prompt.shots]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Frameworks copy the objects that hold a selector. The copy shares the loaded models."""
        return self._from_snapshot(self._snapshot)

    def __repr__(self) -> str:
        options = self._snapshot.options
        return f"<ExampleSelector: {len(self):,} rows, sampler {options.sampler}, predictor {options.predictor}>"


def _resolve_pinned_checkpoints(options: SelectorOptions, revisions: Mapping[str, str]) -> dict[str, Checkpoint]:
    """Local files must be the saved ones. A server's weights cannot be checked."""
    checkpoints = {}
    for role, revision in revisions.items():
        name = getattr(options, role)
        checkpoint = resolve_checkpoint(name, None if Path(name).is_absolute() else revision)
        if checkpoint.kind == "weights" and checkpoint.revision != revision:
            raise IclError(f"`{role}` is {name!r}, whose files differ from those that the selector was saved with.")
        checkpoints[role] = checkpoint
    return checkpoints
