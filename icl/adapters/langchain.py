"""An example selector for LangChain's few-shot prompt templates."""

from typing import Any

from icl.errors import require_extra
from icl.selector.example_selector import ExampleSelector

with require_extra("langchain"):
    from langchain_core.example_selectors import BaseExampleSelector


class LangChainSelector(BaseExampleSelector):
    """Gives `k` rows of `selector`, by default its `shots`. The most relevant is last, next to the query."""

    def __init__(self, selector: ExampleSelector, k: int | None = None) -> None:
        self.selector = selector
        self.k = k

    def add_example(self, example: dict[str, Any]) -> None:
        self.selector.add_examples([example])

    def select_examples(self, input_variables: dict[str, Any]) -> list[dict[str, Any]]:
        return self.selector.select_examples(input_variables, self.k)[::-1]
