"""`manifest.json`, the index of the published rows."""

import json
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict

from icl.errors import IclError, get_first_line
from icl.storage import paths
from icl.storage.format1 import FORMAT, complete_experiment_record
from icl.storage.hashing import compute_hash

FILE_NAME = "manifest.json"


class Dataset(BaseModel):
    """The content hashes of a pool and its queries, which identify them in any copy of the data."""

    pool: list[str]
    queries: list[str]
    available: int
    """The number of queries that the data has in all."""

    @cached_property
    def pool_hash(self) -> str:
        return compute_hash(self.pool)


class Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: int = FORMAT
    revisions: dict[str, str] = {}
    """The commit of each model and encoder."""
    runs: dict[str, dict[str, Any]] = {}
    """The hardware, library versions and commit behind each value of the column `run`."""
    cells: dict[str, Annotated[dict[str, Any], AfterValidator(complete_experiment_record)]] = {}
    """The record of each experiment, by its id."""
    datasets: dict[str, Dataset] = {}
    trained: dict[str, dict[str, Any]] = {}
    """The training report behind each value of the column `weights`."""


def read_manifest() -> Manifest:
    """Return the manifest, or an empty one if nothing is published. Callers share it, and must not modify it."""
    path = paths.RESULTS / FILE_NAME
    if not path.exists():
        return Manifest()
    status = path.stat()
    return _parse_manifest(path, status.st_ino, status.st_size, status.st_mtime_ns)


def build_read_error(path: Path, error: Exception) -> IclError:
    return IclError(f"Cannot read {path}: {get_first_line(error)}. Restore it with git, or install icl again.")


@lru_cache(maxsize=1)
def _parse_manifest(path: Path, *file_status: int) -> Manifest:
    try:
        content = json.loads(path.read_bytes())
        if (version := content.get("format", FORMAT)) <= FORMAT:
            return Manifest.model_validate(content)
    except (ValueError, TypeError, AttributeError) as error:
        raise build_read_error(path, error) from error
    raise IclError(f"{path} has format {version}, and this version reads up to {FORMAT}. Upgrade icl.")
