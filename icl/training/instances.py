"""The examples that training sees. An *instance* is one of them that serves as a query."""

from dataclasses import replace

import numpy as np

from icl.arrays import Indices
from icl.errors import IclError
from icl.samplers.training_config import TrainingConfig
from icl.tasks.task import Example, Task, remove_queries_from_pool


def get_training_examples(task: Task, config: TrainingConfig) -> tuple[Example, ...]:
    """Return the pool, less any example that is also a query. The first of them are the instances.

    In a leave-one-out task, the first third is held out, so that the sampler can be evaluated on it.
    """
    if task.is_leave_one_out:
        task = replace(task, queries=task.pool[: len(task.pool) // 3])
    pool = remove_queries_from_pool(task).pool
    min_count = max(config.candidates, config.subset_size + 1, 3) + 1
    if len(pool) < min_count:
        raise IclError(f"`recipe` needs {min_count} pool examples that are not queries; {task.name} has {len(pool)}.")
    return pool


def split_instances(example_count: int, config: TrainingConfig) -> list[Indices]:
    """Return the test, held-out and training instances. The first is empty if `test_share` is 0."""
    count = min(config.instances, example_count)
    test_count = max(1, round(count * config.test_share)) if config.test_share else 0
    held_out_count = max(1, round(count * config.held_out))
    return np.split(np.arange(count), [test_count, test_count + held_out_count])
