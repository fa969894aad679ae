"""Loading of catalog tasks and file tasks."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from icl.errors import IclError, check_name, check_path
from icl.storage.hashing import compute_hash
from icl.tasks.catalog import BUILT_IN, CATALOG
from icl.tasks.config import TaskConfig
from icl.tasks.file_tasks.file_task import FileTask, open_file_task
from icl.tasks.file_tasks.readers import TableFile
from icl.tasks.file_tasks.spec import FileSpec
from icl.tasks.sources import read_split
from icl.tasks.task import Example, Task, get_deduplication_key
from icl.validation import ListOf, validate_values

log = logging.getLogger("icl")
MAX_INVALID_FRACTION = 0.005
"""The fraction of a benchmark's records that may be malformed, as a few of MathQA's are. They are skipped."""


def load_task(name: str | Path | FileSpec, *, pool_size: int | None = None, **options: Any) -> Task:
    """Load a task of the catalog, or a file. Without a `test` file, every row of a file is also a query.

    Args:
        name: a name that `icl list` prints, or the path of a file.
        pool_size: the size of a fixed random sample of the pool. The default keeps all of it.
        **options: for a file, the fields of `FileSpec`.

    Example:
        >>> icl.load_task("toy_reviews", pool_size=20)
        <Task toy_reviews: labels, 20 pool rows, 100 queries>
    """
    if pool_size is not None and pool_size < 1:
        raise IclError(f"`pool_size` must be >= 1, got {pool_size}.")
    if isinstance(name, FileSpec):
        return load_file_task(name, pool_size)
    check_path("name", name)
    if options or Path(name).suffix:
        spec = validate_values(FileSpec, {"file": name, "leave_one_out": True} | options, "file option")
        return load_file_task(spec, pool_size)
    train, validation = load_splits(str(name))
    return build_task(str(name), train, validation, pool_size)


def parse_task(value: object) -> str | FileSpec:
    """Return the task that `value` denotes: a name, a file's path, or a mapping of `file` and its options."""
    if isinstance(value, FileSpec):
        return value
    if isinstance(value, Mapping):
        return validate_values(FileSpec, value, "file option")
    return parse_task({"file": value}) if Path(str(value)).suffix else check_name("task", str(value), CATALOG)


def _assign_unique_titles(tasks: list[str | FileSpec]) -> list[str | FileSpec]:
    """Rename a second `a.csv` to `a.csv (2)`, since results identify a file task by its title."""
    titles = {task for task in tasks if isinstance(task, str)}
    for index, task in enumerate(tasks):
        if isinstance(task, FileSpec):
            if str(task) in titles:
                tasks[index] = task.model_copy(update={"title": f"{task} ({index + 1})"})
            titles.add(str(tasks[index]))
    return tasks


TaskName = Annotated[str | FileSpec, BeforeValidator(parse_task)]
TaskList = Annotated[ListOf[TaskName], AfterValidator(_assign_unique_titles)]


def get_task_config(task: str | FileSpec) -> TaskConfig | FileTask:
    """Return an object with a task's `title`, `kind` and `metric`. Data is read only for a file.

    Args:
        task: a name of the catalog, or a file as `run_experiments` takes it.

    Example:
        >>> icl.get_task_config("mtop").kind
        'generation'
    """
    return open_file_task(task) if isinstance(task, FileSpec) else CATALOG[check_name("task", task, CATALOG)]


def load_file_task(spec: FileSpec, pool_size: int | None, query_count: int | None = None) -> Task:
    file = open_file_task(spec)
    pool, queries = file.build_splits(pool_size, query_count)
    return Task(file.title, file.kind, file.metric, tuple(pool), tuple(queries), file.layout, file_spec=spec)


def load_queries(task: Task, queries: Iterable[str | Example] | str | Path) -> list[Example]:
    """Return unlabeled `queries` as examples of `task`. They are texts, examples, or a file with its input columns."""
    if not isinstance(queries, str | Path):
        query_list = list(queries)
        if not all(isinstance(query, str | Example) for query in query_list):
            raise IclError("`queries` must be strings or `icl.Example`s, or the path of a file.")
        return [task.build_query(query) if isinstance(query, str) else query for query in query_list]
    if not task.file_spec:
        raise IclError(f"`queries` can be a path only for a file task. For {task.name}, pass a list of strings.")
    spec = task.file_spec
    return open_file_task(spec).read_unlabeled(TableFile(Path(queries).expanduser(), spec.encoding, spec.sheet))


def load_splits(name: str) -> list[list[Example]]:
    """Return the examples of the train and validation splits of the catalog task `name`, in the dataset's order."""
    config = CATALOG[check_name("task", name, CATALOG)]
    remedy = f"use a built-in task ({', '.join(BUILT_IN)})"
    splits = []
    for split in ("train", "validation"):
        records = config.source(split) if config.is_synthetic else read_split(name, split, config.source, remedy)
        examples: list[Example] = []
        errors = []
        for index, record in enumerate(records, start=1):
            try:
                examples.append(config.build_example(record))
            except (KeyError, TypeError, ValueError, AttributeError, SyntaxError) as error:
                errors.append(f"Row {index} of the {split} split of {name} has a missing or invalid value ({error}).")
        if len(errors) > MAX_INVALID_FRACTION * len(examples):
            raise IclError(f"{errors[0]} Its columns, types and label indices must match the Hugging Face Hub copy.")
        if errors:
            log.warning(f"{errors[0]} It is skipped, with {len(errors) - 1} more.")
        if not examples:
            raise IclError(f"The {split} split of {name} has no rows. Check its file under ICL_DATA.")
        splits.append(examples)
    return splits


def build_task(name: str, train: Sequence[Example], validation: Sequence[Example], pool_size: int | None) -> Task:
    config = CATALOG[name]
    first_by_key: dict[str, Example] = {}
    for example in train:
        first_by_key.setdefault(get_deduplication_key(example.key), example)
    pool = _shuffle_by_hash(first_by_key.values())[:pool_size]
    return Task(name, config.kind, config.metric, pool, _shuffle_by_hash(validation), is_benchmark=True)


def _shuffle_by_hash(examples: Iterable[Example]) -> tuple[Example, ...]:
    """Sort by content hash, which no file order or random generator affects."""
    copy_counts: Counter[str] = Counter()

    def compute_sort_key(example: Example) -> str:
        copy_counts[example.id] += 1  # Copies of an example get different keys, so every prefix is a uniform sample.
        return compute_hash(example.id, copy_counts[example.id])

    return tuple(sorted(examples, key=compute_sort_key))
