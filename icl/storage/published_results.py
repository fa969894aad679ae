"""The published rows: one Parquet file for each task. Reading them needs no dataset, model or network."""

import io
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from icl.errors import IclError
from icl.storage import paths
from icl.storage.atomic_write import write_atomically
from icl.storage.manifest import FILE_NAME, Manifest, build_read_error, read_manifest
from icl.storage.rows import SCHEMA, Row, build_table

TEACHER_SCORES_FILE = "preferences.parquet"
MAX_BYTES = 40_000_000

TeacherScores = dict[str, dict[str, float]]
"""The scores behind the trained samplers, by the name of their cache table and then by key."""


class PublishedResults:
    def __init__(self) -> None:
        self.directory = paths.RESULTS
        self._tables: dict[str, pa.Table] = {}

    @cached_property
    def manifest(self) -> Manifest:
        return read_manifest()

    def read_table(self, task_name: str) -> pa.Table:
        if task_name not in self._tables:
            path = self.directory / f"{task_name}.parquet"
            try:
                table = pq.read_table(path, schema=SCHEMA)
            except (OSError, pa.ArrowException) as error:
                raise build_read_error(path, error) from error
            if len(table.group_by(["cell", "position"]).aggregate([])) < len(table):
                raise build_read_error(path, ValueError("it has several rows for one position of an experiment"))
            self._tables[task_name] = table
        return self._tables[task_name]

    def read_all_tables(self) -> pa.Table:
        task_names = dict.fromkeys(record["task"] for record in self.manifest.cells.values())
        return pa.concat_tables([SCHEMA.empty_table(), *map(self.read_table, task_names)])

    def read_rows(self, experiment_id: str) -> dict[str, Row]:
        """Return an experiment's rows by query id, without the columns that are empty in all of them."""
        if experiment_id not in self.manifest.cells:
            return {}
        table = self.read_table(self.manifest.cells[experiment_id]["task"])
        table = table.filter(pc.equal(table["cell"], experiment_id))
        filled_columns = [name for name in table.column_names if table[name].null_count < len(table)]
        return {row["query"]: row for row in table.select(filled_columns).to_pylist()}

    def read_teacher_scores(self) -> TeacherScores:
        if not (path := self.directory / TEACHER_SCORES_FILE).exists():
            return {}
        try:
            tables = pd.read_parquet(path).groupby("table")
        except (OSError, pa.ArrowException) as error:
            raise build_read_error(path, error) from error
        return {str(name): dict(zip(table["key"], table["score"].tolist(), strict=True)) for name, table in tables}

    def write_files(self, manifest: Manifest, rows: Mapping[str, list[Row]], teacher_scores: TeacherScores) -> None:
        """Replace the published files. `rows` are by task name. All files are written before any is replaced."""
        files = {f"{task_name}.parquet": _encode_parquet(build_table(rows[task_name])) for task_name in rows}
        if teacher_scores:
            records = [
                {"table": name, "key": key, "score": score}
                for name, scores in sorted(teacher_scores.items())
                for key, score in sorted(scores.items())
            ]
            schema = pa.schema({"table": pa.string(), "key": pa.string(), "score": pa.float32()})
            files[TEACHER_SCORES_FILE] = _encode_parquet(pa.Table.from_pylist(records, schema))
        files[FILE_NAME] = (manifest.model_dump_json(indent=1) + "\n").encode()  # Last, since readers start from it.
        if (byte_count := sum(map(len, files.values()))) > MAX_BYTES:
            raise IclError(
                f"The published rows would take {byte_count / 1e6:.1f} MB, and the limit is {MAX_BYTES / 1e6:g} MB. "
                "Publish fewer queries or trajectories. Nothing was changed."
            )
        with ExitStack() as stack:  # It unwinds in reverse order.
            for name, content in reversed(files.items()):
                stack.enter_context(write_atomically(self.directory / name)).write_bytes(content)


def _encode_parquet(table: pa.Table) -> bytes:
    buffer = io.BytesIO()
    pq.write_table(
        table,
        buffer,
        compression="zstd",
        compression_level=19,
        use_dictionary=[
            "cell",
            "query",
            "run",
            "seconds",
            "selection_seconds",
            "weights",
            "table",
            "picks.list.element",
        ],
        use_byte_stream_split=[
            f"{field.name}.list.element" for field in SCHEMA if field.type == pa.list_(pa.float32())
        ],
    )
    return buffer.getvalue()
