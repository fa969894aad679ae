"""From a user's task, sampler and options to experiment requests.

An option that cannot affect a method is left out of its configuration, so that its rows are shared.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from icl.errors import IclError, check_name
from icl.experiments.config import ExperimentConfig, ExperimentRequest
from icl.experiments.methods.base import Method
from icl.experiments.methods.custom import build_custom_method, is_custom_name
from icl.experiments.methods.dps import (
    DPS_METHODS,
    PANEL,
    ZERO_SHOT_METHODS,
    DpsMethod,
    DpsSettings,
    build_recorded_panel_config,
    list_recorded_systems,
)
from icl.experiments.methods.intervention import INTERVENTIONS, LEVELS, InterventionMethod
from icl.experiments.methods.sampler import SamplerMethod
from icl.experiments.methods.trained import TrainedMethod
from icl.experiments.options import DPS_DEFAULTS, ExperimentOptions, parse_limit
from icl.experiments.sampler_spec import ParsedSampler, format_call
from icl.samplers.registry import SAMPLERS
from icl.tasks.file_tasks.spec import FileSpec
from icl.tasks.load import get_task_config
from icl.tasks.metrics import METRICS
from icl.tasks.task import DEFAULT_NORMALIZATIONS
from icl.validation import validate_values

DPS_OPTION_NAMES = [
    "encoder",
    "prototypes",
    "neighbours",
    "responses",
    "bank_samples",
    "temperature",
    "cone_candidates",
]

captured_requests: ContextVar[list[ExperimentRequest] | None] = ContextVar("captured_requests", default=None)


@contextmanager
def capture_requests() -> Iterator[list[ExperimentRequest]]:
    """Within the block, `icl.run_experiments` adds its requests to the list, and returns no rows."""
    requests: list[ExperimentRequest] = []
    token = captured_requests.set(requests)
    try:
        yield requests
    finally:
        captured_requests.reset(token)


def build_requests(
    task: str | FileSpec, sampler: ParsedSampler, options: ExperimentOptions, custom_seed: int | None = None
) -> list[ExperimentRequest]:
    """Return the request for `sampler` on `task`. The method "panel" has one for each prototype.

    `custom_seed` is passed to a user's sampler that has the parameter `seed`.
    """
    label_options = sampler.options
    if isinstance(sampler.target, type) or is_custom_name(sampler.target):
        method = build_custom_method(sampler.target, sampler.options, custom_seed)
        configs = [_build_config(task, method, options)]
    elif sampler.name in DPS_METHODS:
        defaults = {name: value for name, value in DPS_DEFAULTS.items() if name not in options.model_fields_set}
        options = _override_options(options.model_copy(update=defaults), sampler, DPS_OPTION_NAMES)
        configs = _build_dps_configs(task, sampler.name, options)
    elif sampler.name in INTERVENTIONS:
        _override_options(options, sampler, ["level"])
        level = check_name(f"{sampler.name} level", str(sampler.options.get("level", LEVELS[-1])), LEVELS)
        configs = [_build_config(task, InterventionMethod(sampler.name, level), options)]
    else:
        config, label_options = _build_sampler_config(task, sampler, options)
        configs = [config]
    label = format_call(sampler.name, label_options)
    query_count = parse_limit(options.queries)
    trajectory_count = min(options.trajectories, query_count or options.trajectories)
    return [ExperimentRequest(config, query_count, trajectory_count, options.rand_mc, label) for config in configs]


def _override_options(options: ExperimentOptions, sampler: ParsedSampler, valid_names: list[str]) -> ExperimentOptions:
    """Return `options` with those of the sampler's own options that are among its fields."""
    for name in sampler.options:
        if not valid_names:
            raise IclError(f"The sampler {sampler.name!r} has no options, got {name!r}.")
        check_name(f"{sampler.name} option", name, valid_names)
    overrides = {name: value for name, value in sampler.options.items() if name in ExperimentOptions.model_fields}
    validated = validate_values(ExperimentOptions, overrides, f"{sampler.name} option")
    return options.model_copy(update={name: getattr(validated, name) for name in overrides})


def _build_sampler_config(
    task: str | FileSpec, sampler: ParsedSampler, options: ExperimentOptions
) -> tuple[ExperimentConfig, dict[str, Any]]:
    """Return the configuration for a sampler of the registry, and the options to show in its label."""
    spec = SAMPLERS[sampler.name]
    if "encoder" not in options.model_fields_set:
        options = options.model_copy(update={"encoder": spec.default_encoder})
    defaults = spec.options | ({"encoder": None} if "encoder" in spec.parameters else {})
    if spec.is_trained:
        defaults = {"source": None} | ({"scale": options.recipe.default_scale} if sampler.name == "ceil" else {})
        options = options.model_copy(update={"scale": options.ceil_scale or options.recipe.default_scale})
    options = _override_options(options, sampler, list(defaults))
    values = {}
    for name, default in defaults.items():
        value = getattr(options, name, sampler.options.get(name, default))
        values[name] = value if default is None or spec.is_trained else spec.parse_option(sampler.name, name, value)
    changed = {name: value for name, value in values.items() if value != defaults[name] and name != "encoder"}
    method: Method
    if spec.is_trained:
        method = TrainedMethod(sampler.name, options.source or task, options.recipe, values.get("scale"))
    else:
        stored = {name: value for name, value in values.items() if name in ("seed", "scale", *changed)}
        method = SamplerMethod(sampler.name, tuple(sorted(stored.items())))
    label_names = [name for name in values if name in sampler.options or (name in changed and name != "seed")]
    label_options = {name: str(values[name]) if name == "source" else values[name] for name in label_names}
    return _build_config(task, method, options), label_options


def _build_config(task: str | FileSpec, method: Method, options: ExperimentOptions) -> ExperimentConfig:
    task_config = get_task_config(task)
    is_leave_one_out = options.held_out or (isinstance(task, FileSpec) and task.leave_one_out)
    config = ExperimentConfig(
        model=options.model,
        dtype=options.dtype,
        encoder=options.encoder,
        task=task,
        pool_size=parse_limit(options.pool_size),
        method=method,
        shots=options.shots,
        budget=options.budget,
        keep_repeats=options.keep_repeats and not is_leave_one_out,
        held_out=options.held_out or None,
        chat=options.chat or None,
    )
    if task_config.kind == "generation":
        full_text = options.full_text or METRICS[task_config.metric].needs_text
        return replace(config, max_new_tokens=options.max_new_tokens, full_text=full_text)
    rule = "sequence" if options.whole_sequence or options.padded_batch else DEFAULT_NORMALIZATIONS[task_config.kind]
    return replace(config, rule=rule, padded_batch=options.padded_batch)


def _build_dps_configs(task: str | FileSpec, name: str, options: ExperimentOptions) -> list[ExperimentConfig]:
    if options.held_out and name in ("complex-cot", "auto-cot"):
        raise IclError(f"`held_out` does not apply to {name!r}, whose fixed demonstrations could include the query.")
    settings = DpsSettings()
    if name.startswith("dps-") and options.use_recordings:  # Each recorded system votes with one response.
        settings = DpsSettings(
            _get_recorded_prototypes(task, options), options.neighbours, 1, options.bank_samples, options.temperature
        )
    elif name.startswith("dps-") or name == PANEL:
        sizes = options.neighbours, options.responses, options.bank_samples
        settings = DpsSettings(tuple(options.prototypes), *sizes, options.temperature)
    elif name.startswith("sc-"):
        settings = DpsSettings(responses=options.responses, temperature=options.temperature)
    elif name == "cone":
        settings = DpsSettings(neighbours=options.cone_candidates)
    method = DpsMethod(name, replace(settings, recorded=options.use_recordings), options.seed)
    config = ExperimentConfig(
        model=options.model,
        dtype=options.dtype,
        encoder=options.encoder,
        task=task,
        pool_size=options.bank_size,
        method=method,
        shots=0 if name in ZERO_SHOT_METHODS else options.shots,
        budget=options.budget,
        max_new_tokens=options.max_new_tokens,
        held_out=options.held_out or None,
    )
    if name == PANEL and options.use_recordings:
        return [build_recorded_panel_config(config, None if options.held_out else options.neighbours)]
    return method.build_panel_configs(config, options.held_out) if name == PANEL else [config]


def _get_recorded_prototypes(task: str | FileSpec, options: ExperimentOptions) -> tuple[str, ...]:
    """Return the recorded systems that `prototypes` names as `file#system`, or all of them if it is not set."""
    systems = list_recorded_systems(task)
    if "prototypes" not in options.model_fields_set:
        return systems
    by_name = {re.sub(r".*/(\w+)\.[\w.]+#", r"\1#", system): system for system in systems}
    return tuple(by_name[check_name("recorded system", name, by_name)] for name in options.prototypes)
