"""Training a sampler on a labeled task. The result and every intermediate stage are cached."""

import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from icl.errors import IclError, check_name
from icl.lrpg import list_candidate_scales
from icl.models.checkpoint import MINILM
from icl.models.device import resolve_device
from icl.models.executor import Executor
from icl.models.pooling import PoolingConfig, read_pooling_config
from icl.samplers.trained import CEIL
from icl.samplers.trained_weights import Trained
from icl.samplers.training_config import BASE_SCALE, SCALE_INSTANCE_COUNT, TrainingConfig, TrainingReport
from icl.storage import versions
from icl.storage.format1 import serialize_record, serialize_values
from icl.storage.hashing import compute_hash
from icl.storage.sqlite_table import create_private_directory
from icl.tasks.task import Task, check_task, get_deduplication_key
from icl.training import ceil, epr
from icl.training.instances import get_training_examples, split_instances
from icl.training.loop import Objective, compute_rank_correlations, fit_encoder
from icl.training.teacher import Teacher
from icl.training.trainable_encoder import TrainableEncoder
from icl.validation import validate_values

_LOCK = threading.RLock()
"""Training seeds torch's global generator, so only one thread may train at a time."""


def train_sampler(
    sampler: str, task: Task, *, scale: float | None = None, device: str | None = None, **recipe: Any
) -> Trained:
    """Train a sampler on what a language model prefers. The result is cached, and an interrupted call resumes.

    Args:
        sampler: "epr" or "ceil".
        task: the task on whose pool it is trained.
        scale: CEIL's weight of diversity. By default, the teacher chooses among 0.01, 0.1 and 1.
        device: a torch device. The default is the best available.
        **recipe: the fields of `TrainingConfig`.

    Example:
        >>> task = icl.load_task("toy_notices", pool_size=12)
        >>> icl.train_sampler("epr", task, instances=4, candidates=2).report.sampler
        'epr'
    """
    check_task(task)
    config = validate_values(TrainingConfig, recipe, "part of a recipe")
    if scale is not None and not 0 < scale < np.inf:
        raise IclError(f"`scale` must be a finite positive number, got {scale}.")
    check_name("trained sampler", sampler, ["epr", "ceil"])
    return load_or_train_sampler(sampler, task, config, scale, Executor(device))


def load_or_train_sampler(
    name: str, task: Task, config: TrainingConfig, scale: float | None, executor: Executor
) -> Trained:
    """Return the sampler `name`. CEIL with no `scale` gets the recipe's default, or else the teacher's choice."""
    if name == "epr":
        return _load_or_train(task, config, None, executor)
    if fixed_scale := scale or config.default_scale:
        return _load_or_train(task, config, fixed_scale, executor)
    trained = _load_or_train(task, config, BASE_SCALE, executor)
    return _replace_scale(trained, _choose_scale(trained, task, executor))


def _choose_scale(trained: Trained, task: Task, executor: Executor) -> float:
    """Return the scale whose selections for the first held-out instances have the teacher's highest mean score."""
    config = trained.report.recipe
    examples = get_training_examples(task, config)
    instances = split_instances(len(examples), config)[1][:SCALE_INSTANCE_COUNT].tolist()
    keys = [examples[index].key for index in instances]
    sampler = CEIL(examples, trained, keep_repeats=True, executor=executor)
    teacher = Teacher(executor, task, config)

    def score_selections(scale: float) -> float:
        sampler.scale = scale
        picks = sampler.select(keys, config.subset_size, excluded=[[index] for index in instances])
        return float(teacher.compute_scores(examples, picks[:, None], instances[0]).mean())

    return max(list_candidate_scales(BASE_SCALE), key=score_selections)


def get_sampler_path(task: Task, config: TrainingConfig, scale: float | None, executor: Executor) -> Path:
    """Return the path at which the cache keeps a trained sampler."""
    teacher = executor.resolve_checkpoint(config.teacher)
    encoder = executor.resolve_checkpoint(config.encoder)
    example_ids = [example.id for example in get_training_examples(task, config)]
    layout = serialize_record("prompt_format", vars(task.layout))
    inputs = config.serialize(), teacher.revision, encoder.revision, task.name, example_ids, layout
    suffix: list[object] = [*versions.get_protocol_suffix()]
    if not task.is_benchmark:
        suffix.append({"files": versions.FILE_TASKS})
    is_published_setting = task.is_benchmark and encoder.name == MINILM
    if not is_published_setting and (pooling := read_pooling_config(encoder)) != PoolingConfig():
        suffix.append(serialize_values("pooling", vars(pooling)))
    name = compute_hash(versions.TRAINING, _get_training_scale(config, scale), inputs, *suffix)
    return executor.cache.directory / "samplers" / f"{name}.safetensors"


def _load_or_train(task: Task, config: TrainingConfig, scale: float | None, executor: Executor) -> Trained:
    """Return CEIL at `scale`, or EPR if `scale` is None, from the cache if it has them."""
    with _LOCK:
        path = get_sampler_path(task, config, scale, executor)
        if path.exists():
            trained = Trained.load(path)
        else:
            trained = _train_and_save(task, config, _get_training_scale(config, scale), executor, path)
    return _replace_scale(trained, scale)


def _replace_scale(trained: Trained, scale: float | None) -> Trained:
    return replace(trained, report=trained.report.model_copy(update={"scale": scale}))


def _get_training_scale(config: TrainingConfig, scale: float | None) -> float | None:
    return scale and (config.training_scale or scale)


def _train_and_save(task: Task, config: TrainingConfig, scale: float | None, executor: Executor, path: Path) -> Trained:
    examples = get_training_examples(task, config)
    teacher_checkpoint = executor.resolve_checkpoint(config.teacher)
    encoder_checkpoint = executor.resolve_checkpoint(config.encoder)
    if not executor.load_prompt_tokenizer(teacher_checkpoint).is_causal:
        raise IclError(f"`teacher` must be a local causal model, which can score answers, got {config.teacher!r}.")
    create_private_directory(path.parent)
    trained_epr = _load_or_train(task, config, None, executor) if scale and not config.reranks else None
    pool_weights = trained_epr.pool_weights if trained_epr else {}
    teacher = Teacher(executor, task, config)
    keys = [example.key for example in examples]
    parts = split_instances(len(examples), config)
    _, held_out, training = parts
    encoder = TrainableEncoder(encoder_checkpoint, config.layers, resolve_device(executor.device))
    encoder.load_weights(pool_weights)
    objective: Objective
    if scale:
        pool_encoder = executor.load_encoder(encoder_checkpoint, trained_epr.pool_side if trained_epr else None)
        objective, groups_by_part = ceil.build_objective(encoder, pool_encoder, examples, parts, teacher, config, scale)
    else:
        subsets = epr.find_candidates(examples, task, sum(map(len, parts)), config.candidates)
        objective = epr.ContrastiveObjective(encoder, keys, teacher.rank_subsets(examples, subsets))
        groups_by_part = [list(part[:, None]) for part in parts]
    test_groups = groups_by_part[0] or groups_by_part[1]
    epoch_count = config.ceil_epochs if scale else config.epr_epochs
    if scale and config.reranks:  # A small pool gets as many steps as a full one, since no EPR stage precedes them.
        epoch_count = round(epoch_count * config.instances / sum(map(len, parts)))
    state_path = path.with_suffix(".state")
    initial_correlations = compute_rank_correlations(objective, test_groups, config.batch)
    curve = fit_encoder(encoder, objective, (training, held_out), epoch_count, config, state_path)
    report = TrainingReport(
        sampler="ceil" if scale else "epr",
        source=task.name,
        scale=scale,
        recipe=config,
        curve=curve,
        before=initial_correlations,
        after=compute_rank_correlations(objective, test_groups, config.batch),
        preferences=teacher.table_name,
        input_hashes=[] if task.is_benchmark else sorted({compute_hash(get_deduplication_key(key)) for key in keys}),
    )
    weights = encoder.copy_weights()
    trained = Trained(encoder_checkpoint, report, pool_weights if scale else weights, weights)
    trained.save(path)
    state_path.unlink(missing_ok=True)
    return trained
