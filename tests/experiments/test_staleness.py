"""Whatever changes a result changes its key."""

from collections import defaultdict

import pytest

import icl
from icl.dps.prototypes import CachedGenerator
from icl.experiments.api import build_grid_requests
from icl.models.base import SamplingParams
from icl.models.checkpoint import GPT_NEO, Checkpoint
from icl.models.executor import Executor
from icl.models.resolver import resolve_checkpoint
from icl.tasks.task import DEFAULT_FORMAT, PromptFormat
from icl.training.teacher import get_table_name
from tests import tiny
from tests.grids import plan_grid, run_grid
from tests.server import run_mock_server


def build_config(task, sampler, **options):
    return build_grid_requests(task, sampler, **options)[0].config


CONFIGS = {
    "scored": build_config("toy_reviews", "bm25"),
    "chat": build_config("toy_reviews", "bm25", chat=True),
    "trained": build_config("toy_reviews", "epr"),
    "live": build_config("toy_sums", "cot"),
    "recorded": build_config("gsm8k", "panel", use_recordings=True),
    "other encoder": build_config("toy_reviews", "bm25", encoder="BAAI/bge-large-en-v1.5"),
}


@pytest.mark.parametrize(
    ("constant", "expected"),
    [
        ("storage.versions.PROTOCOL", set(CONFIGS)),
        ("storage.versions.ANSWER_EXTRACTION", {"chat", "live", "recorded"}),
        ("storage.versions.TRAINING", {"trained"}),
        ("storage.versions.POOLING", {"other encoder"}),
        ("experiments.config.CHAT_REQUEST", {"chat"}),
        *((f"dps.wording.{name}", {"live"}) for name in ("INSTRUCTIONS", "STEP_BY_STEP", "ANALOGY", "QUERY", "STOP")),
    ],
)
def test_an_edit_changes_exactly_the_ids_that_it_affects(constant, expected, monkeypatch):
    before = {name: config.compute_id(defaultdict(str), "") for name, config in CONFIGS.items()}
    monkeypatch.setattr(f"icl.{constant}", "edited")
    assert {
        name for name, config in CONFIGS.items() if config.compute_id(defaultdict(str), "") != before[name]
    } == expected


def test_a_new_protocol_or_instruction_reaches_the_tables_behind_the_rows(encoder_directory, monkeypatch):
    encoded_batches, teacher = [], Checkpoint(GPT_NEO, "1")
    names = {
        get_table_name(teacher, "float32", "a", layout)
        for layout in (DEFAULT_FORMAT, PromptFormat(instruction="Route it."))
    }
    with run_mock_server(lambda _: "text") as (url, seen):
        for protocol in (1, 1, 2):
            monkeypatch.setattr("icl.storage.versions.PROTOCOL", protocol)
            icl.Encoder(encoder_directory).embed(["a"], encoded_batches.append)
            generator = CachedGenerator(Executor(), "float32", {"m": resolve_checkpoint(f"{url}#m")})
            generator.generate_responses("m", ["a"], SamplingParams())
            names.add(get_table_name(teacher, "float32", "a", DEFAULT_FORMAT))
    assert (len(encoded_batches), len(seen), len(names)) == (2, 2, 3)


def test_experiments_of_a_model_that_cannot_score_count_as_chat(build_grid, tmp_path):
    (plan,) = plan_grid(build_grid(model=tiny.save_model(tiny.build_seq2seq_model(), tmp_path / "t5")))
    assert plan.config.chat


def test_a_custom_samplers_id_does_not_depend_on_the_number_of_queries(build_grid, tmp_path):
    source = "import os\nclass Mine:\n def __init__(self, pool): pass\n"
    source += " def select(self, texts, k): return [range(int(os.environ['START']), 99)[:k]] * len(texts)"
    (tmp_path / "mine.py").write_text(source)
    results = []
    for start, query_count in (("0", 2), ("0", 3), ("5", 3)):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("START", start)
            results.append(run_grid(build_grid(samplers=[f"{tmp_path}/mine.py:Mine"], queries=query_count)))
    assert results[0]["cell"][0] == results[1]["cell"][0]
    assert {picks[0] for picks in results[2]["picks"]} == {5}


def test_auto_dtype_is_resolved_by_the_executor(build_grid):
    class BfloatExecutor(Executor):
        def resolve_dtype(self, dtype):
            return "bfloat16"

    assert set(run_grid(build_grid(dtype="auto", queries=1), BfloatExecutor())["dtype"]) == {"bfloat16"}
