"""The GPU against the CPU, on tiny random models. Nothing is downloaded."""

import numpy as np
import pytest
import torch

import icl
from icl.samplers.vectors import find_nearest
from tests import tiny

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
parametrize_architectures = pytest.mark.parametrize("name", [*tiny.PACKED_ARCHITECTURES, "gemma2", "opt"])


@parametrize_architectures
def test_float32_scores_and_trajectories_match_cpu(name):
    prompts, choices = tiny.build_prompts()
    cpu = tiny.build_model(name)
    gpu = tiny.build_model(name, device="cuda")
    for options in ({}, {"trajectories": True, "whole_sequence": True}):
        pairs = list(zip(cpu.score(prompts, choices, **options), gpu.score(prompts, choices, **options), strict=True))
        for expected, score in pairs:
            np.testing.assert_allclose(score.logprobs, expected.logprobs, atol=1e-3)
    for expected, score in pairs:
        np.testing.assert_allclose(score.trajectory, expected.trajectory, atol=1e-3)
        assert score.prompt_logprob == pytest.approx(expected.prompt_logprob, abs=1e-2)


@parametrize_architectures
def test_float32_text_matches_cpu(name):
    prompts, answers = tiny.build_prompts("toy_commands", (13, 0, 2))
    cpu = tiny.build_model(name)
    gpu = tiny.build_model(name, device="cuda")
    expected = cpu.generate(prompts, 12)
    assert gpu.generate(prompts, 12) == expected
    assert [attempt.text for attempt in gpu.attempt(prompts, [answer for (answer,) in answers], 12)] == expected
    assert gpu.sample(prompts, 2, max_new_tokens=4) == cpu.sample(prompts, 2, max_new_tokens=4)


@parametrize_architectures
def test_bfloat16_scores_are_close_to_cpu(name):
    prompts, choices = tiny.build_prompts()
    gpu = tiny.build_model(name, device="cuda", dtype=torch.bfloat16)
    for expected, score in zip(
        tiny.build_model(name).score(prompts, choices), gpu.score(prompts, choices), strict=True
    ):
        np.testing.assert_allclose(score.logprobs / score.lengths, expected.logprobs / expected.lengths, atol=0.15)


def test_load_model_defaults_to_gpu(model_directory):
    assert icl.load_model(model_directory).device.type == "cuda"


def test_encoder_vectors_match_cpu(encoder_directory, tmp_path, monkeypatch):
    texts = [example.key for example in icl.load_task("toy_reviews").queries]
    expected = icl.Encoder(encoder_directory, device="cpu").embed(texts)
    monkeypatch.setenv("ICL_HOME", str(tmp_path / "other"))
    np.testing.assert_allclose(icl.Encoder(encoder_directory).embed(texts), expected, atol=1e-5)


def test_large_neighbor_search_matches_cpu():
    pool = np.random.default_rng(0).integers(-9, 9, (20_000, 16)).astype(np.float32)  # Integer products are exact.
    arguments = pool[:1000], pool, 50, [[index] for index in range(1000)]
    np.testing.assert_equal(find_nearest(*arguments), find_nearest(*arguments, device="cpu"))


def test_training_on_gpu_gives_finite_losses(model_directory, encoder_directory):
    training_options = {
        "teacher": model_directory,
        "encoder": encoder_directory,
        "instances": 20,
        "epr_epochs": 2,
        "ceil_epochs": 2,
    }
    trained = icl.train_sampler("ceil", icl.load_task("toy_notices"), **training_options)
    assert np.isfinite([record.held_out_loss for record in trained.report.curve]).all()


def test_scoring_recovers_from_a_real_out_of_memory_error():
    lm = tiny.build_model("llama", device="cuda")
    (prompt,), (choices,) = tiny.build_prompts(shots=[30])
    prompts = [f"{index} {prompt}" for index in range(400)]
    expected = [score.logprobs for score in lm.score(prompts, choices)]
    lm.max_batch_tokens = 2**20
    torch.cuda.empty_cache()
    total_bytes = torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**26) / total_bytes)
    try:
        scores = lm.score(prompts, choices)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert lm.max_batch_tokens < 2**20
    np.testing.assert_allclose([score.logprobs for score in scores], expected, atol=1e-3)
