"""A DSPy module that gives a predictor new demos for each call."""

from typing import Any

from icl.errors import require_extra
from icl.selector.example_selector import ExampleSelector

with require_extra("dspy"):
    import dspy


class SelectDemos(dspy.Module):  # type: ignore[misc]
    """Calls `predictor` with `k` rows of `selector` as its demos. Its signature's fields are the rows' columns.

    The demos are an argument of the call, and not the predictor's state, so concurrent calls do not mix them up.
    """

    def __init__(self, predictor: Any, selector: ExampleSelector, k: int | None = None) -> None:
        super().__init__()
        self.predictor = predictor
        self.selector = selector
        self.k = k

    def forward(self, **inputs: Any) -> Any:
        return self.predictor(demos=self._select_demos(inputs), **inputs)

    async def aforward(self, **inputs: Any) -> Any:
        return await self.predictor.acall(demos=self._select_demos(inputs), **inputs)

    def _select_demos(self, inputs: dict[str, Any]) -> list[Any]:
        return [dspy.Example(row) for row in reversed(self.selector.select_examples(inputs, self.k))]
