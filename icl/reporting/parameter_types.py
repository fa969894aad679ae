"""The types with which a notebook annotates its parameters. `Page` validates and converts the values by them."""

from typing import Annotated

from pydantic import Field

from icl.experiments.options import ModelName as ModelName
from icl.experiments.options import PrototypeName as PrototypeName
from icl.experiments.sampler_spec import SamplerName as SamplerName
from icl.samplers.training_config import TrainingConfig as TrainingConfig
from icl.tasks.load import TaskList as TaskList
from icl.tasks.load import TaskName as TaskName
from icl.validation import Dtype as Dtype
from icl.validation import IntAboveOne as IntAboveOne
from icl.validation import IntOrAll as IntOrAll
from icl.validation import ListOf as ListOf
from icl.validation import NonEmptyListOf as NonEmptyListOf
from icl.validation import NonNegativeInt as NonNegativeInt
from icl.validation import PositiveFloat as PositiveFloat
from icl.validation import PositiveInt as PositiveInt

NonEmptyTaskList = Annotated[TaskList, Field(min_length=1)]


def find_smallest_count(*counts: IntOrAll) -> IntOrAll:
    """Return the smallest of some numbers of queries.

    Args:
        *counts: each is an integer or "all".

    Example:
        >>> icl.reporting.find_smallest_count("all", 200, 50)
        50
    """
    return min((count for count in counts if count != "all"), default="all")
