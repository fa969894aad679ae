import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import icl
from icl.models.checkpoint import Checkpoint
from icl.models.resolver import resolve_checkpoint
from tests import tiny


@pytest.fixture
def model_copy(model_directory, tmp_path):
    return Path(shutil.copytree(model_directory, tmp_path / "copy"))


def test_local_checkpoint_revision_depends_on_file_contents_not_path(model_copy, model_directory):
    original_revision = resolve_checkpoint(model_directory).revision
    assert resolve_checkpoint(model_copy).revision == original_revision
    tiny.save_model(tiny.build_reference_model("llama", seed=1, num_hidden_layers=6), model_copy)
    assert resolve_checkpoint(model_copy, revision="abc").revision not in ("abc", original_revision)


def test_unknown_model_error_suggests_closest_name(monkeypatch):
    def raise_not_found(*_):
        raise OSError("404 Client Error.\nA long explanation")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", raise_not_found)
    with pytest.raises(icl.IclError, match=r"\(404 Client Error\)\. Did you mean 'EleutherAI/gpt-neo-125m'"):
        icl.load_model("EleutherAI/gpt-neo-12m")


def test_load_model_raises_on_encoder(encoder_directory):
    with pytest.raises(icl.IclError, match="is a bert model, not a causal"):
        icl.load_model(encoder_directory)


def test_load_model_raises_on_missing_weights(model_copy):
    weights = load_file(model_copy / "model.safetensors")
    del weights["lm_head.weight"]
    save_file(weights, model_copy / "model.safetensors")
    with pytest.raises(icl.IclError, match=r"is missing 1 weights.*lm_head"):
        icl.load_model(model_copy)


def test_load_model_does_not_load_pickles(model_copy):
    torch.save(load_file(model_copy / "model.safetensors"), model_copy / "pytorch_model.bin")
    (model_copy / "model.safetensors").unlink()
    with pytest.raises(icl.IclError, match="safetensors"):
        icl.load_model(model_copy)


def test_load_model_does_not_run_custom_code(model_copy):
    (model_copy / "custom.py").write_text(f"open({str(model_copy / 'ran')!r}, 'w')")
    (model_copy / "config.json").write_text(
        json.dumps({"model_type": "custom", "auto_map": {"AutoConfig": "custom.CustomConfig"}})
    )
    with pytest.raises(icl.IclError, match="custom code"):
        icl.load_model(model_copy)
    assert not (model_copy / "ran").exists()


def test_load_model_raises_on_missing_tokenizer(model_copy):
    for path in model_copy.glob("tokenizer*"):
        path.unlink()
    with pytest.raises(icl.IclError, match="tokenizer"):
        icl.load_model(model_copy)


@pytest.mark.parametrize(("option", "message"), [({"device": "abacus"}, "device"), ({"dtype": "float23"}, "float32")])
def test_load_model_raises_on_invalid_device_or_dtype(model_directory, option, message):
    with pytest.raises(icl.IclError, match=message):
        icl.load_model(model_directory, **option)


def test_encoder_returns_normalized_means_and_caches_them(encoder_directory, monkeypatch):
    texts = ["the film", "a long way up to the attic", "the film", "the soup", "~" * 600]
    model = tiny.build_encoder().eval()
    with torch.inference_mode():
        means = [model(torch.tensor([tiny.build_tokenizer().encode(text)[:512]]))[0][0].mean(dim=0) for text in texts]
    vectors = icl.Encoder(encoder_directory).embed(texts)
    np.testing.assert_allclose(vectors, [mean / mean.norm() for mean in means], atol=1e-5)
    monkeypatch.delattr(Checkpoint, "load_weights")
    np.testing.assert_array_equal(icl.Encoder(encoder_directory).embed(texts[::-1]), vectors[::-1])
    assert icl.Encoder(encoder_directory).find_uncached([*texts, "new"]) == ["new"]
