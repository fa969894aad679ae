"""What measured a row: hardware, libraries and commit."""

import platform
import subprocess
from importlib.metadata import version

from icl.storage.cache import Cache
from icl.storage.hashing import compute_hash
from icl.storage.paths import ROOT

LIBRARIES = "icl torch transformers tokenizers numpy scipy nltk sacrebleu math-verify text2num"


def record_run(hardware: str, cache: Cache) -> str:
    """Store `hardware` with the library versions and the commit, and return the value of the column `run`."""
    versions = {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES.split()}
    run = {"hardware": hardware, "versions": versions, "commit": _read_commit()}
    cache.get_table("runs", "runs").write({compute_hash(run): run})
    return compute_hash(run)


def _read_commit() -> str | None:
    if not (ROOT / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip() or None
