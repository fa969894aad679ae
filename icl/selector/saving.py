"""The directory of a saved selector, in format 1.

The data files are named by their content, and the manifest that lists them is replaced last. So an interrupted save
leaves the earlier selector whole.
"""

import hashlib
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy
from filelock import FileLock

from icl.arrays import Floats
from icl.errors import IclError, check_path, get_first_line
from icl.storage.atomic_write import write_atomically
from icl.tasks.file_tasks.records import Record

FORMAT = 1
MANIFEST_NAME = "selector.json"
LOCK_NAME = ".selector.lock"
_DATA_NAME = r"rows-[0-9a-f]{16}\.parquet|arrays-[0-9a-f]{16}\.safetensors"
_OWN_NAME = re.compile(rf"{_DATA_NAME}|\.({_DATA_NAME}|selector\.json)\.[0-9a-f]+\.part")


class SavedSelector(NamedTuple):
    options: dict[str, Any]
    revisions: dict[str, str]
    """Of "encoder", and of "model" if there is one."""
    labels: list[str]
    """The order of the regression's weights."""
    records: list[Record]
    keys: list[str]
    """The text that was embedded for each record."""
    arrays: dict[str, Floats]
    """"vectors", and for a regression "weights" and "biases"."""


def check_can_save(directory: str | Path) -> Path:
    """Return `directory` as a path. Raise `IclError` unless it is absent, empty or a saved selector."""
    check_path("directory", directory)
    path = Path(directory).expanduser()
    if not next(parent for parent in (path, *path.absolute().parents) if parent.exists()).is_dir():
        raise IclError(f"Cannot save a selector as {path}, since a file is in its path. Name a directory.")
    if (path / MANIFEST_NAME).exists():
        _read_manifest(path)
    elif any(not _OWN_NAME.fullmatch(file.name) and file.name != LOCK_NAME for file in path.glob("*")):
        raise IclError(f"The directory {path} holds other files than a selector's. Name a new or an empty one.")
    return path


def write_selector(selector: SavedSelector, directory: str | Path) -> None:
    path = check_can_save(directory)
    parquet = pa.BufferOutputStream()
    pq.write_table(pa.table({"text": selector.keys, "row": [*map(json.dumps, selector.records)]}), parquet)
    contents = {"rows": parquet.getvalue().to_pybytes(), "arrays": safetensors.numpy.save(selector.arrays)}
    names = {
        "rows": f"rows-{_compute_digest(contents['rows'])}.parquet",
        "arrays": f"arrays-{_compute_digest(contents['arrays'])}.safetensors",
    }
    manifest = {"format": FORMAT, "files": names}
    manifest |= {"options": selector.options, "revisions": selector.revisions, "labels": selector.labels}
    files = {names[role]: content for role, content in contents.items()}
    files[MANIFEST_NAME] = json.dumps(manifest, indent=1).encode()
    try:
        path.mkdir(parents=True, exist_ok=True)
        with FileLock(path / LOCK_NAME):
            for name, content in files.items():
                with write_atomically(path / name) as temporary_path:
                    temporary_path.write_bytes(content)
            for file in path.iterdir():
                if _OWN_NAME.fullmatch(file.name) and file.name not in files:
                    file.unlink()
    except OSError as error:
        raise IclError(f"Cannot save the selector in {path}: {get_first_line(error)}.") from error


def read_selector(directory: str | Path) -> SavedSelector:
    check_path("directory", directory)
    path = Path(directory).expanduser()
    manifest = _read_manifest(path)
    try:
        contents = {role: _read_data_file(path, name) for role, name in manifest["files"].items()}
        table = pq.read_table(pa.BufferReader(contents["rows"]))
        return SavedSelector(
            options=dict(manifest["options"]),
            revisions=dict(manifest["revisions"]),
            labels=list(manifest["labels"]),
            records=[*map(json.loads, table["row"].to_pylist())],
            keys=table["text"].to_pylist(),
            arrays=safetensors.numpy.load(contents["arrays"]),
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        if _read_manifest(path) != manifest:  # Another process has saved it anew.
            return read_selector(path)
        raise IclError(f"The selector in {path} is damaged: {get_first_line(error)}. Copy or save it again.") from error


def _read_manifest(directory: Path) -> dict[str, Any]:
    try:
        manifest = dict(json.loads((directory / MANIFEST_NAME).read_bytes()))
        format_version = manifest["format"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise IclError(f"The directory {directory} holds no saved selector: {get_first_line(error)}.") from error
    if format_version != FORMAT:
        raise IclError(f"The selector in {directory} has format {format_version!r}, not {FORMAT}. Upgrade icl.")
    return manifest


def _read_data_file(directory: Path, name: str) -> bytes:
    if not re.fullmatch(_DATA_NAME, name):
        raise ValueError(f"{name!r} is not the name of a data file")
    content = (directory / name).read_bytes()
    if _compute_digest(content) not in name:
        raise ValueError(f"{name} has changed")
    return content


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
