"""A trained sampler as one safetensors file, with its training report."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from icl.errors import IclError, get_first_line
from icl.models.checkpoint import Checkpoint
from icl.models.encoder import FineTunedWeights
from icl.models.resolver import resolve_checkpoint
from icl.samplers.training_config import TrainingReport
from icl.storage.atomic_write import write_atomically
from icl.storage.hashing import compute_hash

FORMAT = "1"
Weights = Mapping[str, Tensor]


class _Header(BaseModel):
    encoder: Checkpoint
    report: TrainingReport


@dataclass(frozen=True, eq=False, repr=False)
class Trained:
    """A trained sampler, which `train_sampler` returns and `EPR` and `CEIL` take.

    Args:
        encoder: the encoder that training started from.
        report: the recipe, the loss curve, and the rank correlations with the teacher `before` and `after`.
        pool_weights: the weights that differ from those of `encoder`, for pool examples.
        query_weights: the same for queries.

    Example:
        >>> task = icl.load_task("toy_notices", pool_size=12)
        >>> icl.train_sampler("epr", task, instances=4, candidates=2).save("mine.safetensors")
        >>> icl.Trained.load("mine.safetensors").report.source
        'toy_notices'
    """

    encoder: Checkpoint
    report: TrainingReport
    pool_weights: Weights
    query_weights: Weights

    @cached_property
    def pool_side(self) -> FineTunedWeights:
        return FineTunedWeights(_hash_weights(self.pool_weights), self.pool_weights)

    @cached_property
    def query_side(self) -> FineTunedWeights:
        return FineTunedWeights(_hash_weights(self.query_weights), self.query_weights)

    @property
    def hash(self) -> str:
        """The hash of the weights and the training settings, since runs that never improve have equal weights."""
        settings = self.report.model_dump(include={"sampler", "source", "scale"})
        settings["recipe"] = self.report.recipe.serialize()
        return compute_hash(self.encoder.revision, self.pool_side.hash, self.query_side.hash, settings)

    def save(self, path: str | Path) -> None:
        """Write the sampler to `path` in safetensors format."""
        groups = {"pool": self.pool_weights} | ({"query": self.query_weights} if self.report.scale else {})
        write_tensors(Path(path), groups, _Header(encoder=self.encoder, report=self.report).model_dump_json())

    @classmethod
    def load(cls, path: str | Path) -> "Trained":
        """Read the sampler that `save` wrote to `path`."""
        groups, header_json = read_tensors(Path(path))
        try:
            header = _Header.model_validate_json(header_json)
        except ValidationError:
            raise IclError(f"{path} is not a trained sampler. Give a file that `Trained.save` wrote.") from None
        if resolve_checkpoint(header.encoder.name, header.encoder.revision).revision != header.encoder.revision:
            raise IclError(f"{path} was trained from other weights than those now in {header.encoder.name}.")
        pool_weights = groups.get("pool", {})
        return cls(header.encoder, header.report, pool_weights, groups.get("query", pool_weights))


def write_tensors(path: Path, groups: Mapping[str, Weights], header_json: str) -> None:
    tensors: dict[str, Tensor] = {}
    for group, weights in groups.items():
        tensors |= {f"{group}/{name}": tensor.cpu().contiguous() for name, tensor in weights.items()}
    try:
        with write_atomically(path) as temporary_path:
            save_file(tensors, temporary_path, {"icl_format": FORMAT, "icl": header_json})
    except (OSError, SafetensorError) as error:
        raise IclError(f"Cannot write {path}: {get_first_line(error)}. Check the free disk space.") from error


def read_tensors(path: Path) -> tuple[dict[str, dict[str, Tensor]], str]:
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if (file_format := metadata.get("icl_format", FORMAT)) != FORMAT:
                raise IclError(f"{path} has format {file_format}, and this version reads {FORMAT}. Upgrade icl.")
            for key in file.keys():  # noqa: SIM118 (`file` is not a mapping)
                group, _, name = key.partition("/")
                groups[group][name] = file.get_tensor(key).clone()
    except (OSError, SafetensorError) as error:
        raise IclError(
            f"Cannot read {path}: {get_first_line(error)}. If it is corrupt, delete it and retrain."
        ) from error
    return dict(groups), metadata.get("icl", "")


def _hash_weights(weights: Weights) -> str:
    return compute_hash({name: sha256(tensor.numpy().tobytes()).hexdigest() for name, tensor in weights.items()})
