"""Resolution of a model's name to a checkpoint."""

import os
from pathlib import Path

from icl.errors import IclError, get_first_line, suggest_name
from icl.models.checkpoint import BERT, GPT_NEO, RECORDING, SERVER, Checkpoint, find_recording, get_public_name
from icl.storage.cache import Cache
from icl.storage.hashing import compute_file_hash, compute_hash
from icl.storage.manifest import read_manifest

SUGGESTED_NAMES = [GPT_NEO, "EleutherAI/gpt-neo-2.7B", "HuggingFaceTB/SmolLM2-135M", BERT]
MODEL_FILES = {".safetensors", ".json", ".txt", ".model", ".jinja"}


def resolve_checkpoint(name: str | Path, revision: str | None = None, *, cache: Cache | None = None) -> Checkpoint:
    """Return the checkpoint that `name` denotes. No weights are downloaded.

    Args:
        name: a Hub name, a directory, `http://server/v1#model` or `responses.jsonl#system`.
        revision: the revision of a Hub name. The default is that of the published rows, or else the latest.
        cache: where results will be stored. With it, a server is probed, so that new weights get a new revision.
    """
    if not isinstance(name, str | Path):
        raise IclError(f"A model's `name` must be a string or a path, got {type(name).__name__}.")
    name = str(name)
    revision = revision or read_manifest().revisions.get(get_public_name(name))
    if SERVER.match(name):
        from icl.models.server_revision import resolve_server_revision

        checkpoint = Checkpoint(name, compute_hash(_check_address(name), os.environ.get("ICL_SERVER_BODY")))
        return resolve_server_revision(checkpoint, cache) if cache else checkpoint
    if RECORDING.search(name):
        try:
            return Checkpoint(name, compute_file_hash(find_recording(name))[:16])
        except IclError:
            if revision:
                return Checkpoint(name, revision)
            raise
    directory = Path(name).expanduser()
    if (directory / "config.json").is_file():
        return Checkpoint(str(directory.absolute()), _hash_directory(directory))
    if revision:
        return Checkpoint(name, revision)
    _check_not_local(directory)
    return Checkpoint(name, _fetch_hub_revision(name))


def _fetch_hub_revision(name: str) -> str:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "config.json")).parent.name
    except Exception as error:  # The Hub client's errors share no narrower base class.
        raise IclError(
            f"Cannot find the model {name!r}: it is not a directory with a config.json, and the Hugging Face "
            f"Hub did not give it ({get_first_line(error)}).{suggest_name(name, SUGGESTED_NAMES)} "
            "Check the name and the connection; a gated model needs `hf auth login`."
        ) from error


def _hash_directory(directory: Path) -> str:
    """Hash the model files, including the module subdirectories of sentence-transformers, such as 1_Pooling."""
    candidates = [*directory.iterdir(), *directory.glob("[0-9]*_*/*")]
    files = sorted(path for path in candidates if path.suffix in MODEL_FILES and path.is_file())
    return compute_hash([(path.relative_to(directory).as_posix(), compute_file_hash(path)) for path in files])


def _check_not_local(path: Path) -> None:
    """Raise a specific `IclError` if `path` is a local path, which here is not a transformers model."""
    if (path / "adapter_config.json").is_file():
        raise IclError(f"{path} is a PEFT adapter. Call `merge_and_unload()`, and give the directory of the result.")
    if path.suffix == ".gguf" or any(path.glob("*.gguf")):
        raise IclError(f"{path} holds GGUF weights. Serve them with llama.cpp, and give http://host:port/v1#model.")
    if path.is_absolute() or path.is_file():
        raise IclError(f"Cannot find the model {str(path)!r}: it is not a directory with a config.json.")


def _check_address(name: str) -> str:
    """Return `name` if it names a model and holds no credentials, since it is written to rows and pages."""
    address, _, model = name.partition("#")
    if "@" in address or "?" in address:
        raise IclError("A server's address may hold no password or query. Put the key in OPENAI_API_KEY.")
    if not model:
        raise IclError(f"Name the server's model after a #, as in {address}#my-model.")
    return name
