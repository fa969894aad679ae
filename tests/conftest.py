import os
import tempfile

import pytest
from hypothesis import settings

from icl.models.local import LocalModel
from icl.storage import paths
from tests import tiny

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test reads or writes the user's store."""
    monkeypatch.setenv("ICL_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def pytest_configure(config):
    directory = tempfile.TemporaryDirectory()  # The store of nbval's kernels, which take no fixtures.
    config.add_cleanup(directory.cleanup)
    os.environ["ICL_HOME"] = directory.name
    config.addinivalue_line("markers", "data: needs the benchmarks in ICL_DATA")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("data") and not os.environ.get("ICL_DATA"):
            item.add_marker(pytest.mark.skip(reason=f"ICL_DATA is not set: {item.originalname} needs the benchmarks"))


@pytest.fixture(scope="session")
def model_directory(tmp_path_factory):
    return tiny.save_model(tiny.build_reference_model("llama", num_hidden_layers=6), tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def encoder_directory(tmp_path_factory):
    return tiny.save_model(tiny.build_encoder(), tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def results_directory(tmp_path, monkeypatch):
    """Nothing is published to begin with."""
    monkeypatch.setattr(paths, "RESULTS", tmp_path / "results")
    return tmp_path / "results"


@pytest.fixture
def build_grid(model_directory, encoder_directory, results_directory):
    """Returns the arguments of `icl.run_experiments` for the tiny models."""
    defaults = {"model": model_directory, "encoder": encoder_directory, "shots": 3, "queries": 6, "max_new_tokens": 8}
    return lambda tasks="toy_reviews", samplers="bm25", **changes: (
        {"tasks": tasks, "samplers": samplers} | defaults | changes
    )


@pytest.fixture
def evaluated_prompts(monkeypatch):
    """Every prompt that reaches a model."""
    recorded_prompts = []
    for method in (LocalModel.score_batches, LocalModel.generate_batches_with_reference):

        def record_prompts(self, prompts, *arguments, original=method, **options):
            recorded_prompts.extend(prompts)
            return original(self, prompts, *arguments, **options)

        monkeypatch.setattr(LocalModel, method.__name__, record_prompts)
    return recorded_prompts
