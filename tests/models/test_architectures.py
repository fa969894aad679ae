"""Models whose positions, widths, templates or packaging are unusual."""

import copy
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

import icl
from icl.models.checkpoint import Checkpoint
from icl.models.local import LocalModel
from icl.models.tokenizer import PromptTokenizer
from icl.storage import paths
from tests import plain, tiny

PROMPT = "Today Ada has run out of bread, so Ada"


@pytest.mark.parametrize("tokens_below_threshold", [-3, 0, 2, 30])
def test_longrope_matches_reference_on_both_sides_of_threshold(tokens_below_threshold):
    tokenizer = tiny.build_tokenizer()
    choices = [" walks to the bakery.", " calls the vet."]
    threshold = len(tokenizer.encode(PROMPT)) + tokens_below_threshold
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [1.0, 4.0, 9.0, 16.0]}
    options = (
        tiny.COMMON_CONFIG | tiny.LLAMA_CONFIG | {"pad_token_id": 0, "original_max_position_embeddings": threshold}
    )
    torch.manual_seed(0)
    reference = AutoModelForCausalLM.from_config(AutoConfig.for_model("phi3", **options, rope_parameters=rope)).eval()
    model = LocalModel(copy.deepcopy(reference), tokenizer)
    expected = plain.compute_choice_logprobs(reference, tokenizer, PROMPT, choices)
    np.testing.assert_allclose(model.score([PROMPT], choices)[0].logprobs, expected, atol=1e-3)
    prompts = [f"{PROMPT[:22]} x", PROMPT, f"{PROMPT} walks to the bakery and calls the vet. " * 3]
    texts = [plain.generate_greedy_text(reference, tokenizer, prompt, 8) for prompt in prompts]
    assert model.generate(prompts, 8) == texts
    assert [attempt.text for attempt in model.attempt(prompts, texts, 8)] == texts


def test_projected_embedding_scores_but_raises_on_trajectories():
    model = LocalModel(copy.deepcopy(tiny.build_reference_model("opt", word_embed_proj_dim=16)), tiny.build_tokenizer())
    assert np.isfinite(model.score([PROMPT], [" a"])[0].logprobs).all()
    with pytest.raises(icl.IclError, match=r"widths \[16, 32\]"):
        model.trajectories([PROMPT])


def test_multimodal_model_scores_match_reference(tmp_path):
    text_config = tiny.COMMON_CONFIG | tiny.LLAMA_CONFIG | {"model_type": "mistral", "head_dim": 8}
    vision = {"model_type": "pixtral", "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = AutoConfig.for_model("mistral3", text_config=text_config, vision_config=vision | {"intermediate_size": 16})
    reference = AutoModelForImageTextToText.from_config(config).eval()
    (score,) = icl.load_model(tiny.save_model(reference, tmp_path)).score([PROMPT], [" calls the vet."])
    expected = plain.compute_choice_logprobs(reference, tiny.build_tokenizer(), PROMPT, [" calls the vet."])
    np.testing.assert_allclose(score.logprobs, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("template_end", "expected_end"),
    [
        ("{% if enable_thinking is false %}<think></think>{% endif %}", "<think></think>"),
        ("<think>", "<think>\n</think>\n\n"),
        ("{{ strftime_now('%Y') }}", "2024"),
    ],
)
def test_chat_template_disables_thinking_and_fixes_date(template_end, expected_end):
    tokenizer = copy.deepcopy(tiny.build_tokenizer())
    tokenizer.chat_template = tiny.CHAT_TEMPLATE + template_end
    assert PromptTokenizer(tokenizer, 100).apply_chat_template("a").endswith(f"assistant: {expected_end}")


@pytest.mark.parametrize(
    ("file", "message"), [("adapter_config.json", "PEFT"), ("a.gguf", "GGUF"), ("a", "config.json")]
)
def test_load_model_names_unsupported_directory_format(tmp_path, file, message):
    (tmp_path / file).touch()
    with pytest.raises(icl.IclError, match=message):
        icl.load_model(tmp_path)


def test_load_model_raises_on_mps_device(model_directory):
    with pytest.raises(icl.IclError, match="'mps' is not supported"):
        icl.load_model(model_directory, device="mps")


def test_published_name_resolves_to_manifest_revision(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "RESULTS", tmp_path)
    (tmp_path / "manifest.json").write_text(json.dumps({"revisions": {"a/b": "1234"}}))
    assert icl.Encoder("a/b").checkpoint == Checkpoint("a/b", "1234")


def test_loading_gpt_neo_opens_no_connection(tmp_path):
    program = f"""
import os, sys, icl
def exit_on_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        os._exit(3)
sys.addaudithook(exit_on_network)
icl.load_model({tiny.save_model(tiny.build_reference_model("gpt_neo"), tmp_path)!r}).generate(["a"], 1)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
