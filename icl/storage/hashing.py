"""Content hashes: the names of examples, pools, experiments and prompts."""

import hashlib
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path


def compute_hash(*parts: object) -> str:
    """Return sixteen hexadecimal digits that depend on nothing but the JSON value of `parts`."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def compute_seed(*parts: object) -> int:
    """Return a random seed that depends only on `parts`, so that a draw does not depend on order or batching."""
    return int(compute_hash(*parts), 16)


def argsort_by_hash(texts: Sequence[str]) -> list[int]:
    """Return the indices of `texts` in the order of their hashes. Equal texts keep their order."""
    hashes = [hashlib.sha256(text.encode(errors="replace")).digest() for text in texts]
    return sorted(range(len(texts)), key=hashes.__getitem__)


def compute_file_hash(path: Path) -> str:
    """Return the SHA-256 of a file. It is read again only if it has changed."""
    status = path.stat()
    return _hash_file_version(path.absolute(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@cache
def _hash_file_version(path: Path, *status: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
