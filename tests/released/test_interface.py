"""Identities, datasets, estimates and the public interface, against the values that commit a064035 gave."""

import gzip
import json
import re
from pathlib import Path

import pandas as pd
import pytest

import icl
from icl.analysis import bootstrap
from icl.experiments.config import ExperimentConfig
from icl.experiments.published import deserialize_config
from icl.storage.hashing import compute_hash
from tests.released.estimates import compute_estimates
from tests.released.interface import describe_options, describe_signatures

FIXTURES = Path(__file__).parent
ESTIMATES = pd.read_csv(FIXTURES / "estimates.csv")
RENAMED = {
    "Layout": "PromptFormat",
    "barred": "excluded_indices",
    "compute": "compute_batches",
    "cue": "prompt_prefix",
    "host": "executor",
    "most": "get_max_shot_count",
    "room": "reserved_tokens",
    "tuning": "fine_tuned_weights",
    "unseen": "find_uncached",
}
"""The exported names that the released manual does not show. CHANGELOG.md lists them."""


def read_json(name):
    return json.loads((FIXTURES / name).read_bytes())


def test_released_cells_keep_their_identities_unless_they_extract_answers(monkeypatch):
    released = json.loads(gzip.decompress((FIXTURES / "identities.json.gz").read_bytes()))
    assert len(released["cells"]) == 846
    for experiment_id, record in released["cells"].items():
        config = deserialize_config(record)
        pool_hashes = [released["pools"][user.dataset_name] for user in (config, config.source_config) if user]
        assert (config.compute_id(released["revisions"], *pool_hashes) == experiment_id) == (not record["reasoning"])
        if record["reasoning"]:
            with monkeypatch.context() as patch:
                released_versions = {"reading": None if record["reasoning"]["recorded"] else 2}
                patch.setattr(ExperimentConfig, "_get_code_versions", lambda _, versions=released_versions: versions)
                assert config.compute_id(released["revisions"], *pool_hashes) == experiment_id, config


@pytest.mark.parametrize(("name", "expected"), read_json("pool_hashes.json").items())
def test_built_in_task_keeps_its_pool_and_queries(name, expected):
    task = icl.load_task(name)
    assert [compute_hash([example.id for example in split]) for split in (task.pool, task.queries)] == expected


@pytest.mark.parametrize("page", ESTIMATES["page"].unique())
def test_chapter_keeps_its_estimates(page, monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLE_COUNT", bootstrap.RESAMPLE_CHUNK_SIZE)
    expected = ESTIMATES[ESTIMATES["page"] == page].set_index("name")["estimate"].to_dict()
    if page == "dps_benchmarks":  # Its answers are extracted anew. Recorded responses may move by a few queries.
        expected = {name: estimate for name, estimate in expected.items() if name.startswith("recorded/")}
    if page == "your_task":  # Its baselines without a model have moved to `icl compare`. See CHANGELOG.md.
        expected = {name: estimate for name, estimate in expected.items() if "(no model)" not in name}
    tolerance = 0.3 if page == "dps_benchmarks" else 1e-4
    estimates = compute_estimates(page)
    assert {name: estimates[name] for name in expected} == pytest.approx(expected, abs=tolerance, nan_ok=True)


def test_released_parameters_keep_their_names_positions_and_defaults():
    signatures = describe_signatures()
    text = (FIXTURES / "signatures.json").read_text()
    for old_name, new_name in RENAMED.items():
        text = re.sub(rf'(?<=[".]){old_name}(?=["(])', new_name, text)
    released_signatures = json.loads(text)
    released_signatures["build_prompt"][-1][2] = "None"  # `layout` now defaults to the query's. See CHANGELOG.md.
    released_signatures["train_sampler"][2][2] = "None"  # `scale` is now the teacher's choice. See CHANGELOG.md.
    for name, released in released_signatures.items():
        positional = [parameter for parameter in released if parameter[1] == "POSITIONAL_OR_KEYWORD"]
        assert signatures[name][: len(positional)] == positional, name
        assert all(parameter in signatures[name] for parameter in released), name


def test_released_flags_and_chapter_parameters_exist():
    options = describe_options()
    for name, released in read_json("options.json").items():
        assert set(released) <= set(options[name]), name
