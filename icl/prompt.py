"""Construction of a prompt from demonstrations and a query, within a token budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING

from icl.errors import PromptError
from icl.tasks.task import Example, PromptFormat

if TYPE_CHECKING:
    from icl.models.tokenizer import PromptTokenizer


@dataclass(frozen=True)
class Prompt:
    text: str
    shots: int
    """The number of demonstrations that fit, counted from the first."""
    tokens: int


def build_prompt(
    demonstrations: Sequence[Example],
    query: Example,
    codec: "PromptTokenizer",
    budget: int = 1600,
    reserved_tokens: int = 0,
    layout: PromptFormat | None = None,
) -> Prompt:
    """Join as many whole demonstrations as fit, and then the query. The result has `text`, `shots` and `tokens`.

    Args:
        demonstrations: the most relevant first, which goes next to the query.
        query: the example to answer.
        codec: the model's tokenizer, `lm.codec`.
        budget: as in CEIL, the demonstrations and the query must total under this many tokens, separators excluded.
        reserved_tokens: how much of the model's context stays free for the answer.
        layout: the prompt format. The default is that of the query's task.

    Example:
        >>> task = icl.load_task("toy_reviews")
        >>> lm = icl.load_model("EleutherAI/gpt-neo-125m")
        >>> print(icl.build_prompt(task.pool[:2], task.queries[0], lm.codec).text)
        Honestly, that museum is ordinary. It is OK
        The hotel was dreadful. It is bad
        The album was fair enough. It is
    """
    layout = layout or query.layout
    texts = [example.demonstration for example in demonstrations]
    lengths = list(map(len, codec.tokenize([layout.instruction + query.question, *texts])))
    token_limit = min(budget, codec.context_length - reserved_tokens)
    max_shots = sum(total < token_limit for total in list(accumulate(lengths))[1:])
    for shots in range(max_shots, -1, -1):
        text = layout.separator.join([*filter(None, [layout.instruction]), *reversed(texts[:shots]), query.question])
        text = codec.apply_chat_template(text) if layout.chat else text
        token_count = len(next(codec.encode([text])))
        if token_count + reserved_tokens <= codec.context_length:
            return Prompt(text, shots, token_count)
    raise PromptError(
        f"The query {query.key[:40]!r}... has {token_count} tokens and needs {reserved_tokens} more for its answer, "
        f"but the model's context is {codec.context_length}. Shorten it, or use a model with a longer context."
    )


def build_continuations(query: Example, codec: "PromptTokenizer", layout: PromptFormat | None = None) -> list[str]:
    """Return the text after the prompt for each choice of a query, or for its answer if it has no choices.

    Args:
        query: the example to answer.
        codec: the model's tokenizer, which supplies the end-of-turn token of a chat.
        layout: the prompt format. The default is that of the query's task.

    Example:
        >>> lm = icl.load_model("EleutherAI/gpt-neo-125m")
        >>> icl.build_continuations(icl.load_task("toy_reviews").queries[0], lm.codec)
        [' bad', ' OK', ' good']
    """
    layout = layout or query.layout
    answers = query.choices or (query.answer,)
    if layout.chat:
        return [answer + (codec.end_of_turn if codec.is_causal else "") for answer in answers]
    end = layout.stop if layout.terminated or not query.choices else ""
    return [query.continuation(answer) + end for answer in answers]
