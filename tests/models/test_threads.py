"""Concurrent calls return the same results as sequential ones."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import icl
from tests import tiny


@pytest.mark.parametrize("name", ["llama", "gpt_neo", "opt"])
def test_concurrent_generation_matches_sequential(name):
    model = tiny.build_model(name)
    prompts, _ = tiny.build_prompts("toy_commands", range(12))
    expected = model.generate(prompts, 8)
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(lambda prompt: model.generate([prompt], 8)[0], prompts)) == expected


def test_models_and_encoders_load_concurrently(model_directory, encoder_directory):
    def load_and_run_models(_):
        return icl.load_model(model_directory).generate(["The soup"], 3), icl.Encoder(encoder_directory).embed(["a"])

    with ThreadPoolExecutor(4) as executor:
        texts, vectors = zip(*executor.map(load_and_run_models, range(8)), strict=True)
    assert texts == (texts[0],) * 8
    np.testing.assert_allclose(vectors, [vectors[0]] * 8, atol=1e-6)
