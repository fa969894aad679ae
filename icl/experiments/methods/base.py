"""What the planner, the cost estimate and the runner need from any method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from icl.experiments.config import ExperimentConfig, ExperimentRequest
from icl.experiments.plan import Plan
from icl.models.executor import Executor
from icl.storage.rows import Row

if TYPE_CHECKING:
    from icl.experiments.cost import CostEstimate, CostEstimator
    from icl.experiments.planner import Planner


@dataclass(frozen=True)
class Method(ABC):
    """A way to build a prompt for a query: a sampler with its options, a trained one, or a method of DPS."""

    name: str
    """The value of the column `sampler`."""

    extracts_answers: ClassVar[bool] = False
    """Whether answers are read from free text, whatever the task."""
    is_custom: ClassVar[bool] = False
    """Whether it is a user's code or file, whose rows are never published."""

    @property
    def dataset_suffix(self) -> str:
        """Nonempty for a method that splits the data in its own way."""
        return ""

    @property
    def model_names(self) -> list[str]:
        """The models that the method uses, besides the experiment's model and encoder."""
        return []

    def rename_models(self, rename: Callable[[str], str]) -> Self:
        return self

    @abstractmethod
    def get_settings(self) -> dict[str, Any]:
        """Return the method's part of `ExperimentConfig.get_settings`."""

    def get_code_versions(self) -> dict[str, object]:
        """Return the method's part of the versions in an experiment's id."""
        return {}

    def get_dependencies(self, config: ExperimentConfig) -> list[ExperimentRequest]:
        """Return the requests for the rows that `evaluate` reads."""
        return []

    def get_priority(self) -> int:
        """Among the experiments of one model, those of higher priority run first."""
        return 0

    def load_rows(self, plan: Plan, planner: "Planner") -> None:
        """Give `plan` its id and the rows that exist."""
        plan.load_rows(planner.compute_id(plan.config, plan.data))

    @abstractmethod
    def estimate_cost(self, plan: Plan, estimator: "CostEstimator") -> "CostEstimate":
        """Return the cost of the missing rows, or raise whatever error would stop `evaluate`. No weights are loaded."""

    @abstractmethod
    def evaluate(self, plan: Plan, executor: Executor) -> Iterator[dict[int, Row]]:
        """Yield batches of the missing rows, by position. A query that cannot be run has only the key "error"."""

    def __str__(self) -> str:
        return self.name
