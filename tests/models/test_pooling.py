"""An encoder's declared settings, against sentence-transformers."""

import json
import shutil

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer

import icl
from icl.models.engine.bert import compute_gelu
from icl.models.pooling import MODE_FLAGS
from icl.models.resolver import resolve_checkpoint
from icl.storage.cache import NullCache
from icl.training.trainable_encoder import TrainableEncoder

TEXTS = ["The soup was dull.", "Ada has 5 pens and finds 2. " * 9]


def assert_same_vectors(directory, **options):
    expected = SentenceTransformer(directory).encode(TEXTS, normalize_embeddings=True, **options)
    np.testing.assert_allclose(icl.Encoder(directory).embed(TEXTS), expected, atol=1e-5)
    padded = TrainableEncoder(resolve_checkpoint(directory), 1, torch.device("cpu")).embed_without_gradient(TEXTS)
    np.testing.assert_allclose(torch.nn.functional.normalize(padded), expected, atol=1e-5)


@pytest.mark.parametrize("mode", MODE_FLAGS)
def test_pooling_mode_token_limit_and_dense_layer_match_library(encoder_directory, tmp_path, mode):
    modules = [Transformer(encoder_directory, max_seq_length=20), Pooling(32, mode), Dense(32, 8), Normalize()]
    SentenceTransformer(modules=modules).save(str(tmp_path / "encoder"), create_model_card=False)
    assert_same_vectors(str(tmp_path / "encoder"))


@pytest.mark.parametrize("include_prompt", [True, False])
def test_older_format_and_query_prefix_match_library(encoder_directory, tmp_path, include_prompt):
    directory = shutil.copytree(encoder_directory, tmp_path / "encoder")
    default_vectors = icl.Encoder(directory).embed(TEXTS)
    modules = [("Transformer", ""), ("Pooling", "1_Pooling")]
    files = {
        "modules.json": [
            {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{module_type}"}
            for index, (module_type, path) in enumerate(modules)
        ],
        "1_Pooling/config.json": {
            "word_embedding_dimension": 32,
            "pooling_mode_mean_tokens": True,
            "include_prompt": include_prompt,
        },
        "sentence_bert_config.json": {"max_seq_length": 30, "do_lower_case": True},
        "config_sentence_transformers.json": {"prompts": {"query": "query: "}},
    }
    (directory / "1_Pooling").mkdir()
    for name, content in files.items():
        (directory / name).write_text(json.dumps(content))
    assert_same_vectors(str(directory), prompt_name="query")
    assert not np.allclose(icl.Encoder(directory).embed(TEXTS), default_vectors, atol=1e-3)


def test_sampler_accepts_encoder_name_or_object(encoder_directory):
    pool = icl.load_task("toy_reviews", pool_size=9).pool
    by_name, by_object = (icl.DPP(pool, encoder=value) for value in (encoder_directory, icl.Encoder(encoder_directory)))
    assert by_name.select(TEXTS, 2).tolist() == by_object.select(TEXTS, 2).tolist()


@pytest.mark.parametrize("text", ["a", "one query alone, of some more tokens than a kernel is wide"])
def test_single_query_in_numpy_equals_the_same_text_in_a_batch(encoder_directory, text):
    encoder = icl.Encoder(encoder_directory, cache=NullCache())
    for weight in encoder._model.model.parameters():  # Norms and biases start as ones and zeros, which hide bugs.
        weight.data += 0.1 * torch.randn(weight.shape, generator=torch.Generator().manual_seed(weight.numel()))
    in_batch = encoder.embed([text, "other"])[0]
    encoder._model.model.forward = None
    assert encoder.embed([text])[0] == pytest.approx(in_batch, abs=1e-5)


def test_gelu_equals_torch():
    values = torch.linspace(-30, 30, 6001)
    assert compute_gelu(values.numpy()) == pytest.approx(torch.nn.functional.gelu(values.double()).numpy(), abs=1e-6)
