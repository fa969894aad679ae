"""The keyword options of `icl.run_experiments`, with their types, defaults and meanings."""

import os
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from icl.dps.prototypes import Prototype
from icl.models.checkpoint import BERT, GPT_NEO, MINILM
from icl.samplers.training_config import TrainingConfig
from icl.tasks.load import TaskName
from icl.validation import Dtype, IntOrAll, NonEmptyListOf, NonNegativeInt, PositiveFloat, PositiveInt

ModelName = Annotated[str, BeforeValidator(lambda name: os.fspath(name) if isinstance(name, os.PathLike) else name)]
PrototypeName = Annotated[ModelName, AfterValidator(lambda name: str(Prototype.parse(name)))]

DPS_MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct", "google/flan-t5-base"]
DPS_DEFAULTS = {"model": DPS_MODELS[0], "encoder": MINILM, "shots": 4, "max_new_tokens": 96}
"""The defaults that differ for DPS and its baselines."""


class PromptOptions(BaseModel):
    """The options of the learning-free samplers. The defaults are those of the published rows."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    model: ModelName = Field(default=GPT_NEO, description="the language model: a Hub name, a directory or a server")
    dtype: Dtype = Field(default="float32", description="the model's precision")
    encoder: ModelName = Field(
        default=BERT, description="the encoder for samplers, relevance and diversity, unless the sampler has its own"
    )
    shots: NonNegativeInt = Field(default=8, description="demonstrations for each query")
    budget: PositiveInt = Field(default=1600, description="tokens for the demonstrations and the query")
    seed: NonNegativeInt = Field(default=43, description="the seed of all that is random")
    scale: PositiveFloat = Field(default=0.05, description="the DPP's diversity scale")
    queries: IntOrAll = Field(default=100, description='queries for each experiment, or "all"')
    pool_size: IntOrAll = Field(default=2000, description='examples kept of each pool, or "all"')
    trajectories: NonNegativeInt = Field(default=0, description="how many first rows keep a trajectory")
    keep_repeats: bool = Field(default=False, description="whether a demonstration may have the query's own input")
    whole_sequence: bool = Field(
        default=False, description="whether choices are ranked by the mean over the prompt too"
    )
    max_new_tokens: PositiveInt = Field(default=300, description="the token limit of generated text")
    full_text: bool = Field(default=False, description="whether to finish outputs that can no longer match")
    chat: bool = Field(default=False, description="whether prompts go into the model's chat template")


class ExperimentOptions(PromptOptions):
    held_out: bool = Field(
        default=False, description="whether the queries are pool examples, each left out of its own prompt"
    )
    rand_mc: bool = Field(default=False, description="whether rows with a trajectory also get their Rand-MC volumes")
    padded_batch: PositiveInt | None = Field(
        default=None, description="the batch size of the left-padding experiment, whose rows are wrong on purpose"
    )

    source: TaskName | None = Field(
        default=None, description="the task that EPR and CEIL are trained on; by default, each task"
    )
    recipe: TrainingConfig = Field(default=TrainingConfig(), description="how EPR and CEIL are trained")
    ceil_scale: PositiveFloat | None = Field(
        default=None, description="CEIL's diversity scale; by default, the teacher's choice"
    )

    prototypes: NonEmptyListOf[PrototypeName] = Field(
        default=[f"{model}{prompting}" for model in DPS_MODELS for prompting in ("", "|cot")],
        description="the prototypes of DPS, each written model or model|cot",
    )
    bank_size: PositiveInt = Field(default=32, description="N: questions in the prototype bank")
    neighbours: PositiveInt = Field(default=12, description="M: bank questions on which prototypes are compared")
    responses: PositiveInt = Field(
        default=3, description="D: samples from each selected prototype, or for self-consistency"
    )
    bank_samples: PositiveInt = Field(default=2, description="samples behind a prototype's accuracy on a bank question")
    temperature: PositiveFloat = Field(default=0.7, description="the temperature of all sampling")
    cone_candidates: PositiveInt = Field(default=8, description="the nearest bank questions that ConE reranks")
    use_recordings: bool = Field(
        default=False,
        description="whether DPS's prototypes are recorded systems, and the bank is among their questions",
    )


def parse_limit(value: IntOrAll) -> int | None:
    """Return None for "all"."""
    return None if value == "all" else value
