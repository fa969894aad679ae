from unittest.mock import Mock

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

import icl
from icl.models.capabilities import Score
from icl.models.engine import attention
from icl.models.engine.base import score_tokens
from icl.models.engine.packed import PackedEngine, supports_packing
from icl.models.engine.prefixes import MIN_SHARED_PROMPT_LENGTH
from tests import plain, tiny


@pytest.mark.parametrize(("name", "packed"), tiny.ENGINE_CASES)
def test_scores_and_trajectories_match_reference(name, packed):
    lm = tiny.build_model(name, packed=packed)
    model = tiny.build_reference_model(name)
    tokenizer = tiny.build_tokenizer()
    assert isinstance(lm.engine, PackedEngine) == (packed and name in tiny.PACKED_ARCHITECTURES)
    prompts, choices = tiny.build_prompts(shots=(2, 0) if name == "mamba" else (30, 0, 3, 12))
    choices[1] = [" the", " to"]
    expected = [plain.compute_choice_logprobs(model, tokenizer, *pair) for pair in zip(prompts, choices, strict=True)]
    expected_trajectories = [plain.compute_trajectory(model, tokenizer, prompt) for prompt in prompts]
    for lm.max_batch_tokens, trajectories in [(1, False), (10_000, False), (10_000, True)]:
        scores = lm.score(prompts, choices, trajectories=trajectories)
        for score, logprobs in zip(scores, expected, strict=True):
            np.testing.assert_allclose(score.logprobs, logprobs, atol=1e-3)
    assert name == "mamba" or scores[0].prompt_tokens > 256
    np.testing.assert_allclose([score.trajectory for score in scores], expected_trajectories, atol=1e-4)
    np.testing.assert_allclose(lm.trajectories(prompts), expected_trajectories, atol=1e-4)


@pytest.mark.parametrize("name", ["gpt_neo", "llama"])
def test_causal_kernel_matches_masked_blocks(name, monkeypatch):
    lm = tiny.build_model(name)
    prompts, choices = tiny.build_prompts()
    expected = [score.logprobs for score in lm.score(prompts, choices)]
    monkeypatch.setattr(attention, "MIN_CPU_CAUSAL_LENGTH", 0)
    np.testing.assert_allclose([score.logprobs for score in lm.score(prompts, choices)], expected, atol=1e-3)


@pytest.mark.parametrize("name", ["EleutherAI/gpt-neo-125m", "HuggingFaceTB/SmolLM2-135M"])
def test_pretrained_models_match_reference_at_any_batch_size(name):
    lm = icl.load_model(name, device="cpu")
    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    prompts, choices = tiny.build_prompts(shots=(17, 1))
    choices = [options[:2] for options in choices]
    expected = [
        plain.compute_choice_logprobs(model, lm.codec.tokenizer, *pair) for pair in zip(prompts, choices, strict=True)
    ]
    for lm.max_batch_tokens in (1, 4096):
        scores = lm.score(prompts, choices)
        np.testing.assert_allclose([score.logprobs for score in scores], expected, atol=1e-3, rtol=0)
    assert scores[0].prompt_tokens > 256


@pytest.mark.parametrize("packed", [True, False])
def test_whole_sequence_includes_prompt_logprob(packed):
    prompts, choices = tiny.build_prompts()
    scores = tiny.build_model(packed=packed).score(prompts, choices, whole_sequence=True)
    for prompt, options, score in zip(prompts, choices, scores, strict=True):
        sequences = [tiny.build_tokenizer().encode(prompt + option) for option in options]
        expected = [
            plain.compute_token_logprobs(tiny.build_reference_model("gpt_neo"), tokens).sum() for tokens in sequences
        ]
        np.testing.assert_allclose(score.prompt_logprob + score.logprobs, expected, atol=1e-2)
        assert score.best("sequence") == np.argmax(np.divide(expected, list(map(len, sequences))))


def test_best_choice_depends_on_normalization_rule():
    score = Score(np.array([-4.0, -9.0, -24.0]), np.array([1, 4, 10]), prompt_tokens=100, prompt_logprob=-300.0)
    assert [score.best(rule) for rule in ("sum", "mean", "sequence")] == [0, 1, 2]
    with pytest.raises(icl.IclError, match="Unknown rule 'sequence'"):
        Score(score.logprobs, score.lengths, 100).best("sequence")


def test_each_prefix_runs_once_and_logits_cover_only_scored_positions():
    lm = tiny.build_model()
    prompts, choices = tiny.build_prompts()
    lm.engine = engine = Mock(wraps=lm.engine, rope_threshold=None)

    def get_logit_chunk_sizes():
        return [len(call.args[0]) for call in engine.compute_logits.call_args_list]

    scores = lm.score(prompts, choices)
    pairs = list(lm.codec.encode_choices(prompts, choices))
    node_count = sum(
        len({tuple(choice[:end]) for choice in options for end in range(1, len(choice))}) for _, options in pairs
    )
    prefixes = {tuple(tokens[: end + 1]) for tokens, _ in pairs for end in range(len(tokens))}
    jobs = [job for call in engine.run_jobs.call_args_list for job in call.args[0]]
    assert len(prefixes) < sum(score.prompt_tokens for score in scores) - 100
    assert 0 <= sum(job.token_count for job in jobs) - len(prefixes) - node_count < MIN_SHARED_PROMPT_LENGTH
    assert sum(get_logit_chunk_sizes()) == len(prompts) + node_count
    engine.reset_mock()
    lm.score(prompts, choices, whole_sequence=True)
    assert sum(get_logit_chunk_sizes()) > 500
    assert max(get_logit_chunk_sizes()) <= 128


def test_bfloat16_model_computes_log_softmax_in_float32():
    prompts, _ = tiny.build_prompts(shots=[1])
    lm = tiny.build_model("llama", dtype=torch.bfloat16)
    states = torch.randn(1, 32, dtype=torch.bfloat16)
    with torch.inference_mode():
        logprobs, _ = score_tokens(lm.engine, states, [0] * tiny.VOCABULARY_SIZE, range(tiny.VOCABULARY_SIZE))
    assert np.exp(logprobs).sum() == pytest.approx(1, abs=1e-5)
    assert lm.trajectories(prompts).dtype == np.float32


def test_dynamic_rope_does_not_support_packing():
    config = tiny.build_reference_model("llama").config
    assert supports_packing(config)
    assert not supports_packing(
        type(config)(rope_parameters={"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4})
    )


def test_single_choice_list_applies_to_all_prompts():
    lm = tiny.build_model()
    labels = [" good", " bad"]
    shared = lm.score(["It is", "She is"], labels)
    per_prompt = lm.score(["It is", "She is"], [labels, labels])
    np.testing.assert_array_equal([score.logprobs for score in shared], [score.logprobs for score in per_prompt])


def test_empty_prompt_list_returns_empty_results():
    lm = tiny.build_model()
    assert lm.score([], []) == lm.generate([]) == lm.sample([]) == []
    assert lm.trajectories([]).shape == (0, 3, 32)


@pytest.mark.parametrize(
    ("prompts", "choices", "message"),
    [
        ("a prompt", [[" a"]], "list of strings"),
        (["a", "b"], " yes", "list of strings"),
        (["a", "b"], [[" yes"]], "one list for each prompt, got 1 for 2"),
        (["a"], [[]], "no empty list"),
        (["a"], [[""]], "no empty string"),
        ([""], [["a"]], "Prompt 0 has no token"),
        (["a", "~" * 1024], [[" the"], [" ~~~"]], "Prompt 1 has 1024 tokens.*context is 1024"),
    ],
)
def test_score_raises_on_invalid_arguments(prompts, choices, message):
    with pytest.raises(icl.IclError, match=message):
        tiny.build_model().score(prompts, choices)
