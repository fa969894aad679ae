import json
import re

import pytest

import icl
from icl.dps.baselines import BASELINES
from icl.dps.recordings import RECORDINGS
from icl.experiments.api import build_grid_requests
from icl.experiments.data import load_data
from icl.reporting.chapters import load_chapter
from icl.tasks.task import get_deduplication_key
from tests.grids import run_grid
from tests.notebooks.execution import run_chapter
from tests.server import get_prompt, run_mock_server

TASK = icl.load_task("toy_sums")


def build_reply(body):
    """The model "expert" is always correct, "mute" gives no answer, and "copier" repeats its last demonstration."""
    prompt = get_prompt(body)
    problems = re.findall(r"has (\d+) \w+ and (\w+) (\d+)", prompt)
    if not problems:
        return f"Story {body['seed']}"
    start, verb, change = problems[-1]
    if body["model"] == "expert":
        return f"Thought. The answer is {int(start) + int(change) * (1 if verb in ('finds', 'buys') else -1)}."
    copied_answer = ["0", *re.findall(r"answer is (\d+)", prompt)][-1]
    return "Hm." if body["model"] == "mute" else f"The answer is {copied_answer}."


@pytest.fixture
def server(results_directory):
    with run_mock_server(build_reply) as served:
        yield served


def test_chapter_tells_the_parts_of_dps_apart(server, encoder_directory):
    url, _ = server
    changes = {"model": f"{url}#copier", "prototypes": [f"{url}#mute", f"{url}#expert"], "encoder": encoder_directory}
    changes |= {"focus_queries": 40, "methods": ["knn"], "more_shots": [], "consistency_samples": [2], "neighbours": 3}
    variables = run_chapter("dps_benchmarks", "quick", **changes)
    assert variables["scores"][0][["prompting", "dps-decay"]].tolist() == pytest.approx([0, 100])
    assert {claim: text.partition(" (")[0] for claim, text in variables["findings"].items()} == {
        **dict.fromkeys(["dps", "selection", "consistency"], "holds"),
        **dict.fromkeys(["decay", "synthesis", "reranking", "last", "borrowed"], "unresolved"),
    }
    assert variables["bank"].groupby("prototype", sort=False)["accuracy"].mean().tolist() == [0, 1, 0]
    assert variables["last_scores"][0]["toy_sums", "DPS's vote"] == pytest.approx(100)
    assert variables["method_costs"]["with the bank"]["dps-decay"] == pytest.approx(3 * (2 + 1) + 3 * 3 * 8 / 40)


@pytest.mark.parametrize(
    ("method", "opening"), [("complex-cot", "Thought"), ("auto-cot", "Thought"), ("mmr-shots", "")]
)
def test_baseline_shows_only_bank_questions(server, build_grid, method, opening):
    url, requests = server
    rows = run_grid(build_grid("toy_sums", method, model=f"{url}#expert", bank_size=8, shots=2, queries=2))
    prompt = next(get_prompt(body) for body in requests if TASK.queries[0].key in get_prompt(body))
    expected = [*(TASK.pool[index].key for index in rows["picks"][0][::-1]), TASK.queries[0].key]
    assert re.findall("Question: (.*)", prompt) == expected
    assert prompt.count(f"Answer: {opening}") == 2
    assert rows["correct"].all()


def test_every_baseline_runs_on_a_local_model(build_grid):
    rows = run_grid(build_grid("toy_errands", list(BASELINES), bank_size=6, shots=2, max_new_tokens=4, queries=1))
    assert rows["sampler"].tolist() == list(BASELINES)
    assert (rows["options"] == 4).all()
    assert not (rows["correct"] & ~rows["answered"]).any()


def test_rejected_request_leaves_no_row_and_the_others_are_kept(build_grid, caplog):
    rejected_texts = {TASK.queries[2].key}
    with run_mock_server(
        lambda body: (400, {}) if any(text in get_prompt(body) for text in rejected_texts) else build_reply(body)
    ) as (url, _):
        grid = build_grid("toy_sums", "prompting", model=f"{url}#expert", queries=4)
        assert run_grid(grid)["position"].tolist() == [0, 1, 3]
        assert "1 row(s) are left out" in caplog.text
        rejected_texts.clear()
        assert run_grid(grid)["correct"].tolist() == [True] * 4


@pytest.mark.data
def test_no_query_is_in_a_bank():
    parameters = load_chapter("dps_benchmarks").validate_parameters({})
    requests = build_grid_requests(parameters["tasks"], "dps-decay", bank_size=500)
    requests += build_grid_requests(parameters["recorded"], "panel", bank_size=500, use_recordings=True)
    for request in requests:
        task = load_data(request.config, None).task
        pool_keys, query_keys = (
            {get_deduplication_key(row.key) for row in split} for split in (task.pool, task.queries)
        )
        assert len(task.pool) > 490
        assert not pool_keys & query_keys


def test_recorded_prototypes_vote_before_a_live_last_step(server, build_grid, tmp_path, monkeypatch):
    records = [
        {
            "question": query.key,
            "outputs": {
                "right": [{"response": f"Recorded. The answer is {query.answer}."}],
                "wrong": [{"response": "The answer is 999."}],
            },
        }
        for query in TASK.queries
    ]
    (tmp_path / "responses.jsonl").write_text("\n".join(map(json.dumps, records)))
    monkeypatch.setitem(RECORDINGS, "toy_sums", [f"{tmp_path}/responses.jsonl#{name}" for name in ("wrong", "right")])
    monkeypatch.setattr("icl.experiments.methods.dps.DOWNSTREAM_BANK_SIZE", 4)
    url, requests = server
    grid = build_grid("toy_sums", ["dps-decay", "dps-frequency", "cot"], model=f"{url}#copier", use_recordings=True)
    grid |= {"bank_size": 12, "neighbours": 3, "bank_samples": 1, "queries": 5}

    rows = run_grid(grid)
    assert rows.groupby("method")["correct"].mean().to_dict() == {"dps-decay": 1, "dps-frequency": 1, "cot": 0}
    assert rows.groupby("position")["query"].nunique().tolist() == [1] * 5
    prompts = [prompt for prompt in map(get_prompt, requests) if "Question:" in prompt]
    assert sum("Recorded." in prompt for prompt in prompts) == 5  # The two votes share their prompts.
    assert len(prompts) == 4 + 5 + 5

    assert not run_grid(grid | {"prototypes": ["responses#wrong"]})["correct"].any()
    with pytest.raises(icl.IclError, match="Did you mean 'responses#right'"):
        run_grid(grid | {"prototypes": ["responses#rihgt"]})


def test_held_out_baseline_answers_bank_questions_without_showing_their_answers(server, build_grid):
    grid = build_grid("toy_sums", "knn", model=f"{server[0]}#expert", bank_size=6, held_out=True, queries="all")
    rows = run_grid(grid)
    assert len(rows) == 6
    assert not any(position in picks for position, picks in enumerate(rows["picks"]))
    with pytest.raises(icl.IclError, match="`held_out` does not apply to 'auto-cot'"):
        run_grid(grid | {"samplers": "auto-cot"})
