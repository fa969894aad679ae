"""The options of `icl.ExampleSelector` and `icl.compare`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from icl.experiments.options import ModelName
from icl.experiments.sampler_spec import SamplerName
from icl.models.checkpoint import BERT, GPT_NEO
from icl.tasks.file_tasks.spec import FilePath, RowOptions
from icl.validation import (
    Dtype,
    IntOrAll,
    ListOf,
    NonEmptyListOf,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    parse_list,
    validate_values,
)

Predictor = Literal["regression", "vote", "model", "shortlist", "blend"]
"""`icl/selector/prediction.py` says what each one does."""
MODEL_FREE_PREDICTORS = ("regression", "vote")


class SharedOptions(RowOptions):
    """What all the candidates of a comparison have in common."""

    encoder: ModelName | None = Field(
        default=None, description="the sentence encoder; by default MiniLM, multilingual if the text is"
    )
    model: ModelName | None = Field(
        default=None, description="a Hub name, a directory or a server; by default SmolLM2-135M"
    )
    dtype: Dtype = Field(default="auto", description="the model's precision")
    chat: bool = Field(default=False, description="whether prompts go into the model's chat template")
    budget: PositiveInt = Field(default=1600, description="tokens for the demonstrations and the query")
    max_new_tokens: PositiveInt = Field(default=300, description="the token limit of generated text")
    seed: NonNegativeInt = Field(default=43, description="the seed of all that is random")
    scale: PositiveFloat = Field(default=0.05, description="the DPP's diversity scale")
    spell_labels: bool = Field(default=True, description="whether a label such as card_lost is shown as words")


class SelectorOptions(SharedOptions):
    """None stands for a default that depends on the rows. A built selector has a value for each that it uses."""

    sampler: SamplerName | None = Field(
        default=None,
        description='such as "mmr(weight=0.3)" or "mine.py:Mine"; by default "coverage" for free text, else "hybrid"',
    )
    shots: NonNegativeInt = Field(default=8, description="demonstrations for each query")
    predictor: Predictor | None = Field(
        default=None,
        description='"regression", "vote", "model", "shortlist" (the model, on the labels shown) or "blend" (that '
        "plus the "
        'regression); by default "regression" for labels, unless `model` is set',
    )
    regularization: PositiveFloat | None = Field(
        default=None, description="the regression's penalty, 1 / C; by default, chosen by cross-validation"
    )


class CompareOptions(SharedOptions):
    test: FilePath | None = Field(default=None, description="a file of rows to evaluate on, with the same columns")
    shots: NonEmptyListOf[PositiveInt] = Field(default=[8], description="the numbers of demonstrations to try")
    samplers: NonEmptyListOf[SamplerName] = Field(
        default=["coverage", "hybrid", "bm25"], description="the samplers to compare, besides Random"
    )
    own_samplers: ListOf[SamplerName] = Field(default=[], description="further samplers of your own, as mine.py:Mine")
    limit: IntOrAll = Field(default=1500, description='the most rows to evaluate on, or "all"')
    pool_size: IntOrAll = Field(default=20_000, description='the most rows to select from, or "all"')
    minutes: PositiveFloat = Field(default=5, description="the time budget")
    schedule: Annotated[list[NonNegativeInt], BeforeValidator(parse_list)] = Field(
        default=[], description="the row count of each stage of an earlier run, to repeat it with no time budget"
    )
    papers: bool = Field(default=False, description="whether the defaults are the papers' settings")


PAPER_SETTINGS = {
    "model": GPT_NEO,
    "encoder": BERT,
    "samplers": ["bm25", "topk", "dpp", "balanced"],
    "pool_size": 2000,
    "spell_labels": False,
}


def parse_compare_options(options: Mapping[str, Any]) -> CompareOptions:
    parsed = validate_values(CompareOptions, options)
    return validate_values(CompareOptions, {**PAPER_SETTINGS, **options}) if parsed.papers else parsed


def copy_options(options: BaseModel, target: type[BaseModel]) -> dict[str, Any]:
    """Return the values of `options` for the fields that `target` has."""
    return options.model_dump(include=set(target.model_fields))
