"""Every chapter through `icl measure` on a GPU, with random weights in the shapes of GPT-Neo-2.7B and BERT.

`REHEARSE_GPU=1` runs the same on a CPU, in tiny shapes.
"""

import os

import pytest
import torch
import yaml

from icl.cli import main
from tests.benchmarks.weights import save_random_models
from tests.paper_profile import build_small_paper_profile

HAS_GPU = torch.cuda.is_available()
pytestmark = pytest.mark.skipif(not HAS_GPU and not os.environ.get("REHEARSE_GPU"), reason="there is no CUDA device")


@pytest.fixture(scope="module")
def profile_path(tmp_path_factory, model_directory, encoder_directory):
    directory = tmp_path_factory.mktemp("study")
    if HAS_GPU:
        model_directory, encoder_directory = save_random_models("gpt-neo-2.7b", directory)
    (directory / "rows.csv").write_text("input,output\n" + "".join(f"row {n},{'abc'[n % 3]}\n" for n in range(18)))
    profile = build_small_paper_profile(directory, model_directory, encoder_directory, directory / "rows.csv")
    (directory / "profile.yml").write_text(yaml.safe_dump(profile))
    return str(directory / "profile.yml")


@pytest.mark.parametrize(("chapter", "workers"), [([], []), (["--chapter", "q1_correlations"], ["--workers", "2"])])
def test_measure_leaves_no_row_missing(profile_path, chapter, workers, capsys):
    command = ["measure", "--config", profile_path, *chapter]
    assert main([*command, *workers]) == 0
    assert "To measure" in capsys.readouterr().out
    assert main([*command, "--dry-run"]) == 0
    assert "To measure" not in capsys.readouterr().out
