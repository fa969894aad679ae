"""A comparison before it runs: its options checked, its rows read, and its models resolved."""

import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from icl.experiments.options import parse_limit
from icl.experiments.prompts import build_evaluation_request
from icl.models.checkpoint import SMOLLM
from icl.models.executor import Executor
from icl.selector import defaults, report
from icl.selector.candidates import list_candidates, list_training_hashes
from icl.selector.comparison import Comparison
from icl.selector.labeled_rows import LabeledRows, read_table
from icl.selector.language_model import LanguageModel
from icl.selector.options import SelectorOptions, copy_options, parse_compare_options
from icl.selector.pool import EMBEDDING_CHUNK_SIZE, Pool, build_sampler_factory, embed_texts
from icl.selector.schedule import Schedule
from icl.selector.snapshot import Snapshot, build_snapshot
from icl.selector.splits import build_splits
from icl.storage.cache import NullCache
from icl.storage.hashing import compute_hash
from icl.tasks.file_tasks.records import RecordTable

EMBEDDING_SHARE = 0.3
"""Of the time budget. The rows that it does not reach stay out of the pool."""
MIN_POOL_SIZE = 2000
MIN_ROWS_PER_LABEL = 10
"""A pool that is a sample of the rows has at least this many of each label, so that no rare label is lost."""


class ComparisonJob:
    def __init__(self, file: Any, options: Mapping[str, Any], executor: Executor) -> None:
        self.options = parsed = parse_compare_options(options)
        self.executor = executor
        test_table = read_table("test", parsed.test, parsed) if parsed.test else None
        self.rows = LabeledRows(read_table("file", file, parsed), parsed, test_table)
        self.model = LanguageModel(executor.resolve_checkpoint(parsed.model or SMOLLM), self.rows, executor)
        self.model.checkpoint.check_has_weights()
        encoder_name = parsed.encoder or defaults.choose_encoder(self.rows.examples)
        self.encoder = executor.load_encoder(executor.resolve_checkpoint(encoder_name))
        for name in [*parsed.samplers, *parsed.own_samplers]:
            build_sampler_factory(name, parsed, self.encoder)(self.rows.examples[: max(parsed.shots) + 1])
        self.titles = list_candidates(self.rows, parsed, encoder_name)
        self.description = report.describe_rows(self.rows, encoder_name, self.model.checkpoint.name)

    def format_preview(self) -> str:
        """Return what a dry run shows: how the file was read, a prompt, and the methods."""
        query, *demonstrations = self.rows.examples[: self.options.shots[0] + 1]
        codec = self.executor.load_prompt_tokenizer(self.model.checkpoint)
        prompt = build_evaluation_request(self.model.config, demonstrations, query, codec).prompt
        titles = "; ".join(dict.fromkeys(self.titles.values()))
        plan = f"To compare in at most {self.options.minutes:g} minutes: {titles}."
        parts = [
            report.wrap_paragraphs([self.description, *self.rows.task.notes]),
            "A prompt with Random demonstrations:",
            "\n".join(map(report.escape_control_characters, prompt.text.splitlines())),
            report.wrap_paragraphs([plan]),
        ]
        return "\n\n".join(parts)

    def run(self, start_time: float) -> tuple[Comparison, Snapshot, list[int]]:
        """Return the comparison, a selector of its best candidate, and the row counts of its schedule."""
        download_start_time = time.monotonic()
        for checkpoint in (self.encoder.checkpoint, self.model.checkpoint):
            checkpoint.download_weights()
        start_time += time.monotonic() - download_start_time  # A slow network must not shrink the comparison.
        table = self.executor.cache.get_table("runs", "comparisons")
        schedule = Schedule(start_time, 60 * self.options.minutes, table, self._compute_key(), self.options.schedule)
        with schedule.progress_bar:
            sample_size = self._embed_sample(schedule)
            pool_indices = self._list_pool_indices(sample_size)
            examples = [self.rows.examples[index] for index in pool_indices]
            keys = [example.key for example in examples]
            pool = Pool(examples, self.encoder.embed(keys), self.encoder, self.options)
            limit = parse_limit(self.options.limit)
            splits = build_splits(
                pool, sample_size, self.rows.test_examples, limit, list_training_hashes(list(self.titles))
            )
            comparison = Comparison(list(self.titles), *splits, self.model, schedule)

        values = copy_options(self.options, SelectorOptions) | comparison.best._asdict() | self.rows.get_fixed_options()
        options = SelectorOptions(**values, regularization=comparison.regularization)
        records = RecordTable(Path(self.rows.task.title), [self.rows.records[index] for index in pool_indices])
        checkpoints = {"encoder": self.encoder.checkpoint}
        checkpoints |= {"model": self.model.checkpoint} if comparison.best.uses_model else {}
        vectors = dict(zip(keys, pool.vectors, strict=True))
        executor = self.executor.copy_with_cache(NullCache())
        return (
            comparison,
            build_snapshot(LabeledRows(records, options), options, executor, checkpoints, vectors),
            schedule.counts,
        )

    def _compute_key(self) -> str:
        pool = self.rows.examples[: parse_limit(self.options.pool_size)]
        texts = [(example.prompt_prefix, example.answer) for example in [*pool, *self.rows.test_examples]]
        revisions = self.model.checkpoint.revision, self.encoder.checkpoint.revision
        return compute_hash(texts, revisions, self.options.model_dump(exclude={"test"}))

    def _embed_sample(self, schedule: Schedule) -> int:
        """Embed the first rows into the cache, and return their count. A user's own `pool_size` has no timeout."""
        keys = [example.key for example in self.rows.examples[: parse_limit(self.options.pool_size)]]
        min_count = len(keys) if "pool_size" in self.options.model_fields_set else min(len(keys), MIN_POOL_SIZE)
        embed_texts(self.encoder, keys[:min_count])

        def embed_chunk(indices: range) -> None:
            self.encoder.embed(keys[indices.start : indices.stop])

        rows = range(min_count, len(keys))
        return schedule.run_stage("embedding", rows, EMBEDDING_SHARE, embed_chunk, EMBEDDING_CHUNK_SIZE)

    def _list_pool_indices(self, sample_size: int) -> list[int]:
        indices = []
        label_counts: Counter[str] = Counter()
        for index, example in enumerate(self.rows.examples if self.rows.labels else self.rows.examples[:sample_size]):
            label_counts[example.answer] += 1
            if index < sample_size or label_counts[example.answer] <= MIN_ROWS_PER_LABEL:
                indices.append(index)
        return indices
