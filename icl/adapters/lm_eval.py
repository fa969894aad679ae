"""A few-shot sampler for a task of lm-evaluation-harness."""

from typing import Any

from icl.errors import IclError, require_extra
from icl.selector.example_selector import ExampleSelector

with require_extra("lm-eval"):
    from lm_eval.api.samplers import ContextSampler


class SelectorSampler(ContextSampler):  # type: ignore[misc]
    """Selects each document's few-shot examples with `selector`, whose rows have the columns of the documents."""

    def __init__(self, selector: ExampleSelector) -> None:
        super().__init__()
        self.selector = selector
        self._document: dict[str, Any] | None = None

    def attach(self, task: Any) -> None:
        """Become the sampler of `task`. lm-eval tells a sampler the document only where it is among the examples."""
        build_context = task.fewshot_context

        def record_document(doc: dict[str, Any], *arguments: Any, **options: Any) -> Any:
            self._document = doc
            return build_context(doc, *arguments, **options)

        task.fewshot_context = record_document
        task.sampler = self

    def sample(self, n: int, eval_doc: dict[str, Any] | None = None, **_: Any) -> list[dict[str, Any]]:
        """Return `n` rows, the most relevant last. A row with the document's own input would leak, and is left out."""
        if not (document := eval_doc or self._document):
            raise IclError("`SelectorSampler` has no document to select for. Call `attach(task)` first.")
        return self.selector.select_examples(document, n, exclude_query=True)[::-1]
