"""The serializer of format 1: the keys of every record that is stored, or hashed into a stored name.

The keys and their order are literal, so that renaming or adding a field of a class raises an error here, and does not
silently orphan what users have stored. `rows.py` has the columns of a row.
"""

from collections.abc import Mapping
from typing import Any

from icl.errors import IclError

FORMAT = 1
KEYS = {
    "experiment": "model dtype encoder task pool_size sampler shots budget keep_repeats scale source seed rule "
    "max_new_tokens full_text held_out padded_batch chat training reasoning sampler_options",
    "dps": "prototypes neighbours responses bank_samples temperature recorded",
    "training": "teacher dtype encoder layers instances held_out candidates subsets subset_size epr_epochs ceil_epochs "
    "batch learning_rate warmup check_every patience seed "
    "test_share group_size reranks answer_weight drift_penalty training_scale",
    "file_task": "input output test kind choices words template instruction encoding sheet file leave_one_out",
    "prompt_format": "separator stop instruction terminated chat",
    "sampling": "max_new_tokens stop temperature n seed",
    "pooling": "modes max_tokens prefix pools_prefix lowercases later_modules dimension_count",
}
SPARSE_RECORD_TYPES = {"experiment", "file_task"}
"""In these records, an absent key has its default."""
IMPLICIT_VALUES: dict[str, dict[str, Any]] = {
    "training": {
        "test_share": 0.0,
        "group_size": 1,
        "reranks": False,
        "answer_weight": 0.0,
        "drift_penalty": 0.0,
        "training_scale": None,
    }
}
"""The value of each key that a record may lack. It is not stored, so a record from before that key keeps its hash."""


def serialize_record(record_type: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return `values` in the key order of `record_type`. Raise `IclError` on an unknown or missing key."""
    keys = KEYS[record_type].split()
    implicit_values = IMPLICIT_VALUES.get(record_type, {})
    required_keys = set() if record_type in SPARSE_RECORD_TYPES else set(keys) - implicit_values.keys()
    if invalid_keys := (required_keys - values.keys()) | (values.keys() - set(keys)):
        raise IclError(
            f"A record of type {record_type!r} differs from format {FORMAT} in the keys {sorted(invalid_keys)}. "
            "If a later version of icl wrote it, upgrade."
        )
    return {key: values[key] for key in keys if key in values and (key, values[key]) not in implicit_values.items()}


def deserialize_record(record_type: str, record: Mapping[str, Any]) -> dict[str, Any]:
    """Return a stored `record` with its implicit values. Raise `IclError` as `serialize_record` does."""
    return IMPLICIT_VALUES[record_type] | serialize_record(record_type, record)


def complete_experiment_record(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return `record` with None for each absent key. `sampler_options` is stored only where it is set."""
    return dict.fromkeys(key for key in KEYS["experiment"].split() if key != "sampler_options") | dict(record)


def serialize_values(record_type: str, values: Mapping[str, Any]) -> list[Any]:
    """Return the values of `serialize_record` alone, for the hashes that take no keys."""
    return list(serialize_record(record_type, values).values())
