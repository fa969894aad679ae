"""The hyperparameters and the report of a training run. An instance is a pool example used as a training query."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from icl.models.checkpoint import GPT_NEO, MINILM
from icl.storage.format1 import deserialize_record, serialize_record
from icl.validation import IntAboveOne, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

BASE_SCALE = 0.1
"""CEIL's scale in the reference code."""
SCALE_INSTANCE_COUNT = 150
"""The most held-out instances on which the teacher chooses CEIL's scale."""


class TrainingConfig(BaseModel):
    """The defaults suit two cores. The `paper` profile has the papers' values."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    teacher: str = GPT_NEO
    """The language model whose preferences are learned."""
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    """The teacher's precision."""
    encoder: str = MINILM
    """The encoder that training starts from."""
    layers: PositiveInt | None = 2
    """How many of the encoder's top layers are trained. None trains all its weights."""
    instances: Annotated[int, Field(strict=True, ge=4)] = 1600
    """The most pool examples to use as queries."""
    held_out: Annotated[float, Field(gt=0, le=0.5)] = 0.2
    """The share of the instances that chooses the step to keep."""
    test_share: Annotated[float, Field(ge=0, le=0.25)] = 0.2
    """A further share, on which the ranking is reported. With 0, it is reported on the held-out share."""
    candidates: IntAboveOne = 6
    """Single examples that the teacher scores for each of EPR's instances."""
    subsets: IntAboveOne = 8
    """Sets of `subset_size` examples that it scores for each of CEIL's."""
    subset_size: PositiveInt = 8
    """Examples in each of those sets."""
    group_size: PositiveInt = 8
    """How many neighboring instances share their sets. The teacher computes a set's tokens once for all of them."""
    reranks: bool = True
    """Whether CEIL only reranks the untrained encoder's nearest neighbors. Otherwise it starts from EPR."""
    answer_weight: NonNegativeFloat = 2.0
    """The weight of an example's answer in CEIL's vector of that example. Its input has the weight 1."""
    drift_penalty: NonNegativeFloat = 3.0
    """The weight, in CEIL's loss, of the cosine distance between a query's vector and its vector before training."""
    training_scale: PositiveFloat | None = 0.01
    """CEIL's scale in training, so that one training serves every scale. None trains anew at each scale."""
    epr_epochs: PositiveInt = 1
    """Passes over the instances for EPR, which is also CEIL's first stage unless it `reranks`."""
    ceil_epochs: NonNegativeInt = 1
    """Passes for CEIL's own stage. A reranker makes more over a pool with fewer than `instances` examples."""
    batch: PositiveInt = 4
    """Instances in a step. It is small, since many in-batch negatives dilute the one hard negative."""
    learning_rate: PositiveFloat = 3e-4
    """The peak rate of AdamW."""
    warmup: PositiveInt = 10
    """Steps until that peak."""
    check_every: PositiveInt = 60
    """Steps between evaluations of the held-out loss. Training can resume from each evaluation."""
    patience: PositiveInt = 5
    """Training stops after this many evaluations with no improvement."""
    seed: NonNegativeInt = 43
    """The seed of all that is random."""

    @property
    def default_scale(self) -> float | None:
        """None if the teacher chooses CEIL's scale. It does not where each scale would need a training of its own."""
        return None if self.training_scale else BASE_SCALE

    def rename_models(self, rename: Callable[[str], str]) -> "TrainingConfig":
        return self.model_copy(update={"teacher": rename(self.teacher), "encoder": rename(self.encoder)})

    def serialize(self) -> dict[str, Any]:
        return serialize_record("training", dict(self))

    @classmethod
    def deserialize(cls, record: Mapping[str, Any]) -> "TrainingConfig":
        return cls(**deserialize_record("training", record))


class EvaluationRecord(BaseModel):
    step: int
    training_loss: float | None
    """The mean since the previous evaluation."""
    held_out_loss: float


class TrainingReport(BaseModel):
    sampler: Literal["epr", "ceil"]
    source: str
    scale: float | None
    recipe: TrainingConfig
    curve: list[EvaluationRecord]
    before: list[float]
    """For each test instance, or group that shares its sets, the rank correlation with the teacher's scores."""
    after: list[float]
    preferences: str
    """The name of the cache table that holds the teacher's scores."""
    input_hashes: list[str] = Field([], exclude_if=lambda hashes: not hashes)
    """For a user's file, the hashes of the inputs that training saw. `icl compare` does not evaluate on them."""

    @field_validator("recipe", mode="before")
    @classmethod
    def _deserialize_recipe(cls, recipe: Any) -> Any:
        return TrainingConfig.deserialize(recipe) if isinstance(recipe, dict) else recipe
