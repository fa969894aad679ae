"""Shared prefixes of prompts and of choices give the results of separate forward passes."""

import itertools
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl.models.engine.prefixes import build_trie
from icl.models.tokenizer import PromptTokenizer, count_shared_tokens
from tests import plain, tiny

WORDS = [" the", " attic", " fan", " off", " to"]
LABELS = ["".join(words) for length in (1, 2, 3) for words in itertools.product(WORDS, repeat=length)]


@given(st.lists(st.lists(st.integers(0, 2), max_size=4), max_size=8))
def test_trie_has_each_prefix_once(sequences):
    trie = build_trie(sequences)
    prefixes = {
        node: tuple(tokens[: depth + 1])
        for tokens, path in zip(sequences, trie.paths, strict=True)
        for depth, node in enumerate(path)
    }
    assert [[trie.tokens[node] for node in path] for path in trie.paths] == sequences
    assert len(set(prefixes.values())) == len(trie.tokens)
    for (node, prefix), (other, other_prefix) in itertools.product(prefixes.items(), repeat=2):
        assert (node <= other < trie.subtree_ends[node]) == (other_prefix[: len(prefix)] == prefix)


@pytest.mark.parametrize("name", ["gpt_neo_local_last", "llama", "mistral"])
def test_labels_across_several_blocks_match_reference_and_pruning_keeps_the_best(name):
    lm = tiny.build_model(name)
    prompts, _ = tiny.build_prompts("toy_commands", (2, 3))
    labels = [f"{label}.\n" for label in LABELS] + WORDS[:1]
    reference = tiny.build_reference_model(name), tiny.build_tokenizer()
    expected = np.array([plain.compute_choice_logprobs(*reference, prompt, labels) for prompt in prompts])
    np.testing.assert_allclose([score.logprobs for score in lm.score(prompts, labels)], expected, atol=1e-3)
    for count in (len(labels), len(labels) - 1):
        pruned = np.array([score.logprobs for score in lm.score(prompts, labels[:count], best_only=True)])
        is_scored = np.isfinite(pruned)
        np.testing.assert_allclose(pruned[is_scored], expected[:, :count][is_scored], atol=1e-3)
        assert pruned.argmax(axis=1).tolist() == expected[:, :count].argmax(axis=1).tolist()


def test_pruning_skips_choices_whose_first_token_loses():
    lm = tiny.build_model("llama")
    (first_tokens,) = lm.score(["turn"], WORDS[:1] + WORDS[3:])
    best, *others = np.array(WORDS[:1] + WORDS[3:])[np.argsort(-first_tokens.logprobs)].tolist()
    (score,) = lm.score(["turn"], [best, *(f"{word} the attic" for word in others)], best_only=True)
    assert np.isneginf(score.logprobs).tolist() == [False, True, True]


@pytest.mark.parametrize("packed", [True, False])
def test_nested_and_equal_prompts_match_separate_calls(packed):
    lm = tiny.build_model("llama", packed=packed)
    (stem,), _ = tiny.build_prompts("toy_commands", (3,))
    prompts = [stem + " at 7", stem, "other", stem[:90], stem, stem + " at 9 turn"]
    for flags in ({}, {"trajectories": True, "whole_sequence": True}):
        separate = [lm.score([prompt], WORDS, **flags)[0] for prompt in prompts]
        for lm.max_batch_tokens in (1, 1000):
            for actual, expected in zip(lm.score(prompts, WORDS, **flags), separate, strict=True):
                np.testing.assert_allclose(actual.logprobs, expected.logprobs, atol=1e-3)
                assert actual.prompt_logprob == pytest.approx(expected.prompt_logprob, abs=1e-2)
                assert not flags or np.allclose(actual.trajectory, expected.trajectory, atol=1e-4)


@pytest.mark.parametrize("name", ["lfm2", "qwen3_next"])
def test_hybrid_model_runs_each_token_once(name):
    lm = tiny.build_model(name)
    lm.engine._model = model = Mock(wraps=lm.engine._model, device="cpu")
    (attempt,) = lm.attempt(tiny.build_prompts(shots=[3])[0], ["a"], 10)
    token_count = sum(call.kwargs["input_ids"].numel() for call in model.call_args_list)
    assert token_count < attempt.prompt_tokens + attempt.tokens


@given(st.text("ab \n:", min_size=1, max_size=5), st.text("the fan\n", min_size=1, max_size=6), st.integers(1, 150))
def test_choices_joined_to_the_prompts_end_are_tokenized_as_the_whole_text(ending, choice, repeat_count):
    codec = PromptTokenizer(tiny.build_tokenizer(bos=True), 1024)
    prompt = "turn the attic fan off " * 9 + ending * repeat_count
    prompt_tokens, joined = codec.encode([prompt, prompt + choice])
    length = count_shared_tokens(prompt_tokens, [joined])
    assert list(codec.encode_choices([prompt], [[choice]])) == [(joined[:length], [joined[length:]])]
