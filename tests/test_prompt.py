import pytest
from hypothesis import given
from hypothesis import strategies as st

import icl
from icl.models.tokenizer import PromptTokenizer
from tests import tiny

TASK = icl.load_task("toy_reviews")
QUERY = TASK.queries[0]


def test_the_most_relevant_demonstration_is_next_to_the_query():
    demonstrations = [icl.Example("a", "good", "a It is "), icl.Example("b", "bad", "b It is ")]
    prompt = icl.build_prompt(
        demonstrations, icl.Example("c", "OK", "c It is "), PromptTokenizer(tiny.build_tokenizer(), 100)
    )
    assert (prompt.text, prompt.shots) == ("b It is bad\na It is good\nc It is", 2)


@given(budget=st.integers(1, 300), context_length=st.integers(40, 300), reserved_tokens=st.integers(0, 20))
def test_prompt_keeps_maximum_number_of_whole_demonstrations(budget, context_length, reserved_tokens):
    def count_tokens(text):
        return len(tiny.build_tokenizer().encode(text))

    def is_within_limits(shots):
        lines = [*(example.demonstration for example in TASK.pool[:shots][::-1]), QUERY.question]
        return (
            sum(map(count_tokens, lines)) < budget
            and count_tokens("\n".join(lines)) + reserved_tokens <= context_length
        )

    prompt = icl.build_prompt(
        TASK.pool[:30], QUERY, PromptTokenizer(tiny.build_tokenizer(), context_length), budget, reserved_tokens
    )
    assert prompt.text.split("\n")[-2::-1] == [example.demonstration for example in TASK.pool[: prompt.shots]]
    assert prompt.tokens == count_tokens(prompt.text)
    assert prompt.shots == max((shots for shots in range(31) if is_within_limits(shots)), default=0)


def test_build_prompt_raises_on_query_longer_than_context():
    with pytest.raises(icl.IclError, match="context is 5"):
        icl.build_prompt([], QUERY, PromptTokenizer(tiny.build_tokenizer(), 5))
