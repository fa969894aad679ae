"""The JSON Lines file of predictions. Nothing that it held before is lost, unless the user asks."""

import itertools
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from icl.errors import IclError
from icl.progress import track_batches
from icl.selector.candidates import get_title
from icl.selector.example_selector import ExampleSelector
from icl.selector.report import wrap_paragraphs
from icl.selector.snapshot import Snapshot
from icl.storage.atomic_write import write_atomically
from icl.storage.cache import DirectoryCache
from icl.tasks.file_tasks.readers import TableFile
from icl.tasks.task import Example

QUERY_CHUNK_SIZE = 256
KEYS = {"line", "input", "prediction", "method", "demonstrations", "prompt", "error"}


def predict_file(selector: ExampleSelector, file: TableFile, path: Path, overwrite: bool) -> str:
    """Write the predictions of `selector` for the rows of `file` to `path`, and return a message.

    Until then a hidden directory beside `path` caches vectors and answers, so that an interrupted run resumes.
    """
    snapshot = selector._snapshot
    queries = snapshot.rows.task.read_unlabeled(file)
    check_can_write(path, queries, overwrite)
    cache = DirectoryCache(path.with_name(f".{path.name}.icl-partial"))
    snapshot = snapshot.copy_with_cache(cache)
    records = predict_records(snapshot, queries, get_title(snapshot.candidate, snapshot.pool.encoder.checkpoint.name))
    message = write_predictions(records, path, overwrite)
    shutil.rmtree(cache.directory, ignore_errors=True)
    return wrap_paragraphs([*describe_failures(records), message])


def predict_records(snapshot: Snapshot, queries: Sequence[Example], method: str) -> list[dict[str, Any]]:
    """Return a record for each of `queries`. One that cannot be run has an "error" in place of a prediction.

    The regression reads no examples, so its "demonstrations" are the nearest ones.
    """
    get_user_answer = snapshot.rows.get_user_answer
    candidate = snapshot.candidate
    records = []
    chunks = [queries[start : start + QUERY_CHUNK_SIZE] for start in range(0, len(queries), QUERY_CHUNK_SIZE)]
    for chunk in track_batches(chunks, len(queries), "predictions"):
        results = snapshot.predict(chunk)
        picks = [result["picks"] for result in results]
        if candidate.predictor == "regression":
            picks = snapshot.pool.select(candidate.sampler, chunk, candidate.shots)
        for query, result, indices in zip(chunk, results, picks, strict=True):
            examples = [snapshot.pool.examples[index] for index in indices]
            record = {
                "line": query.line,
                "input": query.key,
                "prediction": get_user_answer(result["predicted"]),
                "method": method,
                "demonstrations": [{"input": shot.key, "output": get_user_answer(shot.answer)} for shot in examples],
                "prompt": result.get("prompt"),
            }
            records.append(record | ({"error": result["error"]} if "error" in result else {}))
    if all("error" in record for record in records):
        raise IclError(f"No query could be answered. Line {records[0]['line']}: {records[0]['error']}")
    return records


def describe_failures(records: Sequence[dict[str, Any]]) -> list[str]:
    if not (failures := [record for record in records if "error" in record]):
        return []
    return [
        f"{len(failures):,} unlabelled row(s) have no prediction. Line {failures[0]['line']}: {failures[0]['error']}"
    ]


def check_can_write(path: Path, queries: Sequence[Example], overwrite: bool) -> None:
    """Refuse an existing file unless it holds plain predictions for the same `queries`."""
    if not path.parent.is_dir():
        raise IclError(f"There is no directory {path.parent} to write {path.name} in.")
    if overwrite or not path.exists() or not path.stat().st_size:
        return
    try:
        with path.open("rb") as file:
            records = [*map(json.loads, itertools.islice(file, len(queries) + 1))]
        inputs = [record["input"] for record in records if record.keys() <= KEYS]
    except (ValueError, AttributeError, KeyError):
        inputs = None
    if inputs != [query.key for query in queries]:
        raise IclError(
            f"{path} holds something other than the predictions for these queries, and would be overwritten. Choose "
            "another `out`, or set `overwrite`."
        )


def write_predictions(records: Sequence[dict[str, Any]], path: Path, overwrite: bool) -> str:
    """Write `records` to `path`, and return a message that says so, and where any other content of it is kept."""
    content = "".join(json.dumps(record) + "\n" for record in records).encode()
    message = f"Wrote {len(records):,} predictions to {path}."
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
        if not overwrite and path.exists() and path.read_bytes() not in (b"", content):
            candidates = (path.with_name(f"{path.stem}.{number}{path.suffix}") for number in itertools.count(1))
            backup_path = path.rename(next(candidate for candidate in candidates if not candidate.exists()))
            message += f" Its earlier content is now in {backup_path}."
    return message
