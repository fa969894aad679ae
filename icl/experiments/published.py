"""The published experiments as configurations and as a DataFrame."""

import logging
from collections.abc import Iterable
from typing import Any

import pandas as pd

from icl.experiments.config import ExperimentConfig
from icl.experiments.methods.base import Method
from icl.experiments.methods.dps import DpsMethod, DpsSettings
from icl.experiments.methods.intervention import INTERVENTIONS, InterventionMethod
from icl.experiments.methods.sampler import SamplerMethod
from icl.experiments.methods.trained import TrainedMethod
from icl.experiments.options import ExperimentOptions
from icl.experiments.requests import build_requests
from icl.experiments.results import build_results_frame
from icl.experiments.sampler_spec import ParsedSampler, format_call
from icl.samplers.training_config import TrainingConfig, TrainingReport
from icl.storage.cache import Cache
from icl.storage.format1 import serialize_record
from icl.storage.manifest import Manifest, read_manifest
from icl.storage.published_results import PublishedResults

log = logging.getLogger("icl")


def published(*, dps: bool = False, held_out: bool = False, outdated: bool = False) -> pd.DataFrame:
    """Return the published rows, with their experiments' settings. No dataset, model or network is needed.

    `method` shows every setting that is not the default, so `model`, `task` and `method` identify an experiment. The
    rows of the padding experiment are wrong on purpose, and are always left out.

    Args:
        dps: return the rows of DPS and its baselines, in place of those of the samplers.
        held_out: return the rows whose queries are pool examples.
        outdated: return the rows that an earlier version of the code computed differently.

    Example:
        >>> rows = icl.published().query("task == 'sst5' and method == 'bm25' and position < 50")
        >>> rows.groupby("model")["correct"].mean()["EleutherAI/gpt-neo-125m"]
        0.2
    """
    results = PublishedResults()
    configs = {
        experiment_id: config
        for experiment_id, config in deserialize_configs(results.manifest).items()
        if isinstance(config.method, DpsMethod) == dps and bool(config.held_out) == held_out and not config.padded_batch
    }
    labeled_configs = [(experiment_id, config, _describe_config(config)) for experiment_id, config in configs.items()]
    rows = build_results_frame(results.read_all_tables(), labeled_configs)
    is_outdated = rows["cell"].isin(find_outdated_ids(results.manifest, configs))
    if is_outdated.any() and not outdated:
        log.warning(f"{is_outdated.sum():,} rows of an earlier version are left out. `outdated=True` returns them.")
    return rows[is_outdated == outdated].reset_index(drop=True)


def deserialize_configs(manifest: Manifest) -> dict[str, ExperimentConfig]:
    return {experiment_id: deserialize_config(record) for experiment_id, record in manifest.cells.items()}


def deserialize_config(record: dict[str, Any]) -> ExperimentConfig:
    """The inverse of `ExperimentConfig.serialize`, for the methods that can be published."""
    values = {name: value for name, value in serialize_record("experiment", record).items() if value is not None}
    name = values.pop("sampler")
    method: Method
    if settings := values.pop("reasoning", None):
        settings = serialize_record("dps", settings) | {"prototypes": tuple(settings["prototypes"])}
        method = DpsMethod(name, DpsSettings(**settings), values.pop("seed", None))
    elif training := values.pop("training", None):
        training = TrainingConfig.deserialize(training)
        method = TrainedMethod(name, values.pop("source"), training, values.pop("scale", None))
    elif name in INTERVENTIONS:
        method = InterventionMethod(name, **values.pop("sampler_options"))
    else:
        options = values.pop("sampler_options", {})
        options |= {key: values.pop(key) for key in ("seed", "scale") if key in values}
        method = SamplerMethod(name, tuple(sorted(options.items())))
    return ExperimentConfig(pool_size=values.pop("pool_size", None), method=method, **values)


def find_outdated_ids(manifest: Manifest, configs: dict[str, ExperimentConfig]) -> set[str]:
    """Return the ids that this code would not give their `configs`, since it would compute other rows."""
    outdated_ids = set()
    for experiment_id, config in configs.items():
        pool_hashes = [
            manifest.datasets[user.dataset_name].pool_hash for user in (config, config.source_config) if user
        ]
        if experiment_id != config.compute_id(manifest.revisions, *pool_hashes):
            outdated_ids.add(experiment_id)
    return outdated_ids


def load_training_reports(weights_hashes: Iterable[str]) -> dict[str, TrainingReport]:
    """Return the report behind each of `weights_hashes`, which are values of the column `weights`."""
    keys = list(dict.fromkeys(weights_hashes))
    reports = Cache().get_table("runs", "trained").read(keys) | read_manifest().trained
    return {key: TrainingReport.model_validate(reports[key]) for key in keys if key in reports}


def _describe_config(config: ExperimentConfig) -> str:
    """Return the method with each setting that differs from what `icl.run_experiments` gives it by default."""
    options = ExperimentOptions(held_out=bool(config.held_out))
    default_config = build_requests(config.task, ParsedSampler(config.method.name, {}), options)[0].config
    defaults = _flatten_record(default_config.serialize())
    settings = _flatten_record(config.serialize())
    changed = {name: value for name, value in settings.items() if value != defaults.get(name) and name != "model"}
    return format_call(config.method.name, changed)


def _flatten_record(record: dict[str, Any]) -> dict[str, Any]:
    recipe = record.pop("training")
    training = {f"training.{name}": value for name, value in TrainingConfig.deserialize(recipe)} if recipe else {}
    nested: dict[str, Any] = (record.pop("reasoning") or {}) | record.pop("sampler_options", {}) | training
    return record | nested
