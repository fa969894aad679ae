"""A model's exact files. Neither pickles nor remote code are ever loaded."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from icl.errors import IclError, get_first_line
from icl.models.transformers_guard import guard_transformers
from icl.storage.hashing import compute_hash

BERT = "google-bert/bert-base-uncased"
MPNET = "sentence-transformers/all-mpnet-base-v2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M"
GPT_NEO = "EleutherAI/gpt-neo-125m"
SERVER = re.compile("https?://")
RECORDING = re.compile(r"\.jsonl(\.gz)?#", re.IGNORECASE)
WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json")


@dataclass(frozen=True)
class Checkpoint:
    """A Hub repository with its commit, a directory or recording with the hash of its files, or a server's model."""

    name: str
    revision: str

    @property
    def kind(self) -> Literal["weights", "server", "recorded"]:
        return "server" if SERVER.match(self.name) else "recorded" if RECORDING.search(self.name) else "weights"

    def find_file(self, relative_path: str) -> Path | None:
        """Return the local path of the model's file `relative_path`, downloading it if necessary, or None if absent."""
        if Path(self.name).is_dir():
            path = Path(self.name, relative_path)
            return path if path.is_file() else None
        from huggingface_hub import errors, hf_hub_download

        try:
            return Path(hf_hub_download(self.name, relative_path, revision=self.revision))
        except errors.EntryNotFoundError:
            return None
        except Exception as error:  # The Hub client's errors share no narrower base class.
            raise IclError(f"Cannot get {relative_path} of {self.name!r}: {get_first_line(error)}.") from error

    def read_json(self, relative_path: str) -> Any:
        """Return the content of the model's JSON file `relative_path`, or None if it is absent."""
        try:
            return json.loads(path.read_bytes()) if (path := self.find_file(relative_path)) else None
        except ValueError as error:
            raise IclError(f"Cannot read {relative_path} of {self.name!r}: {get_first_line(error)}.") from error

    def check_has_weights(self) -> None:
        """Raise `IclError` if the model has no safetensors weights, without downloading them."""
        if self.kind == "weights" and not self._has_weight_file():
            raise IclError(f"The model {self.name!r} has no safetensors weights, and pickles are never loaded.")

    def download_weights(self) -> None:
        """Fetch the weights that are not yet on this machine."""
        single_file, index_file = WEIGHT_FILES
        if self.kind == "weights" and not self.find_file(single_file):
            for file in set((self.read_json(index_file) or {}).get("weight_map", {}).values()):
                self.find_file(file)

    def _has_weight_file(self) -> bool:
        if Path(self.name).is_dir():
            return any(Path(self.name, file).exists() for file in WEIGHT_FILES)
        from huggingface_hub import file_exists, try_to_load_from_cache

        cached_paths = (try_to_load_from_cache(self.name, file, revision=self.revision) for file in WEIGHT_FILES)
        is_cached = any(isinstance(path, str) for path in cached_paths)
        try:
            return is_cached or any(file_exists(self.name, file, revision=self.revision) for file in WEIGHT_FILES)
        except Exception as error:  # The Hub client's errors share no narrower base class.
            raise IclError(f"Cannot get the weights of {self.name!r}: {get_first_line(error)}.") from error

    def load_config(self) -> Any:
        return self._load_pretrained("AutoConfig")

    def load_tokenizer(self) -> Any:
        tokenizer = self._load_pretrained("AutoTokenizer")
        if not tokenizer.encode("a", add_special_tokens=False):
            raise IclError(f"The model {self.name!r} has no tokenizer. Save one beside it with `save_pretrained`.")
        return tokenizer

    def load_weights(self, auto_class: str, **options: Any) -> Any:
        """Load the model with the transformers class `auto_class`. Missing weights raise, and are not randomized."""
        model, report = self._load_pretrained(auto_class, use_safetensors=True, output_loading_info=True, **options)
        if missing_keys := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
            raise IclError(
                f"The model {self.name!r} is missing {len(missing_keys)} weights of a {type(model).__name__}, such as "
                f"{missing_keys[0]}. Give a complete checkpoint of that class."
            )
        return model.eval()

    def _load_pretrained(self, auto_class: str, **options: Any) -> Any:
        try:
            with guard_transformers():
                import transformers

                return getattr(transformers, auto_class).from_pretrained(
                    self.name, revision=self.revision, trust_remote_code=False, **options
                )
        except Exception as error:  # transformers, tokenizers and safetensors share no narrower base class.
            raise IclError(
                f"Cannot load the model {self.name!r}: {get_first_line(error)}. It needs a tokenizer, safetensors "
                "weights and an architecture that transformers has."
            ) from error


def get_public_name(name: str) -> str:
    """Return the name under which a model is published. It has no server address or absolute path."""
    if not SERVER.match(name) and not Path(name).expanduser().is_absolute():
        return name
    return f"local:{get_short_name(name)}-{compute_hash(name)[:8]}"


def get_short_name(name: str) -> str:
    """Return a model's name without its organization, directory or server.

    Args:
        name: a name that `load_model` takes.

    Example:
        >>> icl.reporting.get_short_name("EleutherAI/gpt-neo-125m")
        'gpt-neo-125m'
    """
    return re.split(r"[/\\#]", name.rstrip("/"))[-1]


def find_recording(name: str) -> Path:
    """Return the file of `name`, which is `file#system`, in the working directory or else in `ICL_DATA`."""
    file = Path(name.partition("#")[0]).expanduser()
    for path in (file, Path(os.environ.get("ICL_DATA", "")).expanduser() / file):
        if path.is_file():
            return path
    raise IclError(f"Cannot find the recorded responses {file} in the working directory or in ICL_DATA.")
