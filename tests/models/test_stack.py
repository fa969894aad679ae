"""Stacked KV caches are a GPU's default. These tests enable them on the CPU."""

import pytest
import torch

from icl.models.engine import attention, stack
from tests import plain, tiny


def build_stacking_model(name):
    lm = tiny.build_model(name)
    lm.engine.stacks_caches = True
    return lm


def count_attention_calls(monkeypatch):
    """Return a list that gets the number of sequences of each call."""
    calls = []

    def compute_attention(query, *arguments, **options):
        calls.append(len(query))
        return torch.nn.functional.scaled_dot_product_attention(query, *arguments, **options)

    for module in (attention, stack):
        monkeypatch.setattr(module, "scaled_dot_product_attention", compute_attention)
    return calls


@pytest.mark.parametrize("name", tiny.PACKED_ARCHITECTURES)
def test_stacked_decoding_matches_plain_decoding(name, monkeypatch):
    prompts, _ = tiny.build_prompts("toy_commands", (4, 2, 3, 3))
    model = tiny.build_reference_model(name)
    expected = [plain.generate_greedy_text(model, tiny.build_tokenizer(), prompt, 12) for prompt in prompts]
    expected_samples = tiny.build_model(name).sample(prompts, 2, max_new_tokens=8)
    calls = count_attention_calls(monkeypatch)
    lm = build_stacking_model(name)
    assert lm.generate(prompts, 12) == expected
    assert max(calls) == len(prompts)
    assert lm.sample(prompts, 2, max_new_tokens=8) == expected_samples


@pytest.mark.parametrize("max_cache_tokens", [300, 10_000])
def test_texts_are_unchanged_as_sequences_join_and_leave(max_cache_tokens, monkeypatch):
    (shared_prefix,), _ = tiny.build_prompts("toy_commands", (1,))
    prompts = [f"{shared_prefix}{index * 7919}" for index in range(24)]

    def generate_texts(lm):
        lm.max_batch_tokens = 10
        max_cache_bytes = max_cache_tokens * lm.dimensions.cache_elements_per_token * 4
        monkeypatch.setattr("icl.models.local.get_max_cache_bytes", lambda _: max_cache_bytes)
        return lm.generate(prompts, 20, ["e"]), lm.sample(prompts, 3, max_new_tokens=20, stop=["e"])

    expected = generate_texts(tiny.build_model("llama"))
    calls = count_attention_calls(monkeypatch)
    assert generate_texts(build_stacking_model("llama")) == expected
    assert len(set(calls)) > 2


def test_attention_calls_of_a_step_do_not_grow_with_sequence_count(monkeypatch):
    calls = count_attention_calls(monkeypatch)
    lm = build_stacking_model("llama")
    lm.sample([f"{index} apples" for index in range(32)], 1, max_new_tokens=10)
    assert len(calls) == lm.dimensions.layers * (32 + 9)


def test_one_long_prompt_is_not_stacked_with_many_short_ones(monkeypatch):
    (long_prompt,), _ = tiny.build_prompts("toy_commands", (13,))
    calls = count_attention_calls(monkeypatch)
    build_stacking_model("llama").sample([long_prompt, "a", "b", "c"], 1, max_new_tokens=4)
    assert set(calls) == {1}
