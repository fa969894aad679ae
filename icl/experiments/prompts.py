"""From a query and its demonstrations to what a model is asked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from icl.experiments.config import CHAT_REQUEST, CHOICES_REQUEST, EvaluationConfig
from icl.models.tokenizer import PromptTokenizer
from icl.prompt import Prompt, build_continuations, build_prompt
from icl.tasks.task import Example

SPARE_TOKENS = 16
"""Added to the answer's own tokens, for a model that generates its choice."""
TOKEN_LIMIT_STEP = 32
"""A query's own token limit is rounded up to a multiple of this, since a batch has one limit."""


@dataclass(frozen=True)
class EvaluationRequest:
    prompt: Prompt
    query: Example
    continuations: list[str]
    """What follows the prompt for each choice, or for the gold answer if the query has no choices."""
    needs_trajectory: bool
    max_new_tokens: int
    """It is 0 where choices are scored."""

    @property
    def gold_answers(self) -> list[str]:
        return [self.query.answer, *self.query.aliases]


def build_evaluation_request(
    config: EvaluationConfig,
    demonstrations: Sequence[Example],
    query: Example,
    codec: PromptTokenizer,
    needs_trajectory: bool = False,
) -> EvaluationRequest:
    """The prompt leaves enough of the context for the longest choice, or for the output and the gold answer."""
    layout = query.layout
    if config.chat:
        layout = replace(layout, chat=True, instruction=build_chat_instruction(query))
    continuations = build_continuations(query, codec, layout)
    answer_tokens = max(map(len, codec.tokenize(continuations)))
    max_new_tokens = config.max_new_tokens or 0
    if config.is_file_task and not query.choices:  # No answer is truncated.
        expected_tokens = answer_tokens
        if not query.answer:  # The demonstrations' answers give an estimate.
            lengths = map(len, codec.tokenize([example.answer for example in demonstrations]))
            expected_tokens = min(2 * max(lengths, default=0), codec.context_length // 2)
        max_new_tokens = max(max_new_tokens, _compute_token_limit(expected_tokens, codec))
    elif query.choices and not codec.is_causal:
        max_new_tokens = _compute_token_limit(answer_tokens, codec)
    reserved_tokens = max(max_new_tokens, answer_tokens) if codec.is_causal else 1
    prompt = build_prompt(demonstrations, query, codec, config.budget, reserved_tokens, layout)
    return EvaluationRequest(prompt, query, continuations, needs_trajectory, max_new_tokens)


def build_chat_instruction(query: Example) -> str:
    """Return the task's instruction, followed by the request for a bare answer and by the choices of `query`."""
    choices = CHOICES_REQUEST.format(choices="; ".join(query.choices)) if query.choices else ""
    return f"{query.layout.instruction} {CHAT_REQUEST}{choices}".strip()


def _compute_token_limit(answer_tokens: int, codec: PromptTokenizer) -> int:
    """A model that cannot score gets twice the tokens, since a server's are only estimated."""
    limit = answer_tokens if codec.is_causal else 2 * answer_tokens + SPARE_TOKENS
    return -(-limit // TOKEN_LIMIT_STEP) * TOKEN_LIMIT_STEP
