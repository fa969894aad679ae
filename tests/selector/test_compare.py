import json
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import icl
from icl.cli import main
from icl.reporting.profiles import load_profile
from icl.selector.results import compute_macro_f1
from tests import tiny
from tests.notebooks.execution import run_chapter
from tests.selector.conftest import ROWS, TEAMS, write_csv
from tests.server import get_prompt, run_mock_server

FIRST = "class Mine:\n def __init__(self, pool): pass\n def select(self, texts, k): return [range(k)] * len(texts)"
WORDS = ["apple", "river", "stone", "cloud", "paper", "tiger", "light", "music", "glass", "horse", "bread"]


def write_random_rows(path, row_count, seed=0, suffixes=("",)):
    """Write rows whose labels are independent of their texts, and return each text's label."""
    generator = np.random.default_rng(seed)
    rows = [(" ".join(generator.choice(WORDS, 9)), generator.choice(["x", "y"])) for _ in range(row_count)]
    labels = {text + suffix: label for text, label in rows for suffix in suffixes}
    write_csv(path, labels.items())
    return labels


def get_query(body):
    return ["", *re.findall("text: (.*)", get_prompt(body))][-1]


def test_macro_f1_by_hand():
    assert compute_macro_f1(list("aabb"), ["a", "c", "a", None]) == pytest.approx(100 * (0.5 + 0 + 0) / 3)


def test_no_row_sees_itself_and_the_quoted_accuracy_is_of_the_holdout_rows(compare, evaluated_prompts):
    result = compare(shots=[2, 3])
    assert all(len(inputs := re.findall("text: (.*)", prompt)) == len(set(inputs)) for prompt in evaluated_prompts)
    validation, holdout = (result.rows[result.rows["split"] == name] for name in ("validation", "holdout"))
    assert not set(holdout["input"]) & set(validation["input"])
    measured = 100 * validation.groupby(["method", "shots"])["correct"].mean()
    table = result.set_index(["method", "shots"])
    assert table["accuracy"][measured.index].tolist() == pytest.approx(measured.tolist())
    assert table["vs_random"]["TopK-BM25", 3] == pytest.approx(measured["TopK-BM25", 3] - measured["Random", 3])
    assert result.choice["accuracy"] == pytest.approx(
        100 * holdout[holdout["method"] == result.choice["method"]]["correct"].mean()
    )
    assert {"regression (no model)", "Coverage", "TopK-hybrid, shown labels", "TopK-hybrid + regression"} < {
        *result["method"]
    }


def test_holdout_answers_cannot_affect_the_choice(compare, tmp_path):
    rows = compare().rows
    holdout_inputs = set(rows[rows["split"] == "holdout"]["input"])
    write_csv(tmp_path / "t.csv", [[text, "loans" if text in holdout_inputs else team] for text, team in ROWS])
    before, after = (
        frame.query("split == 'validation'").sort_values(["method", "position"]) for frame in (rows, compare().rows)
    )
    assert before["predicted"].tolist() == after["predicted"].tolist()


@pytest.mark.parametrize("seed", range(3))
def test_random_labels_give_no_winner_even_with_near_duplicates(compare, tmp_path, seed):
    write_random_rows(tmp_path / "t.csv", 60, seed, suffixes=("", "?", " please"))
    result = compare(samplers="bm25", save="s")
    assert (result.choice["method"], result.selector, result["chosen"].any()) == (None, None, False)
    assert result.verdict.startswith("No winner")
    assert "60 of 60 evaluated rows have near-duplicates" in " ".join(result.notes)
    assert not (tmp_path / "s").exists()


def test_model_is_chosen_where_it_beats_the_baselines_and_losers_are_dropped_early(compare, tmp_path):
    labels = write_random_rows(tmp_path / "t.csv", 200)

    def reply(body):
        return labels.get(get_query(body), "x") if get_prompt(body).count("text: ") > 1 else "x"

    with run_mock_server(reply) as (url, _):
        result = compare(model=f"{url}#m", save="s")
        assert icl.ExampleSelector.load("s").predict(["a new text"]) == ["x"]
    assert (result.choice["predictor"], result.choice["accuracy"]) == ("model", 100)
    row_counts = result.set_index("method")["queries"]
    assert row_counts["zero-shot"] < row_counts[result.choice["method"]] / 3
    assert "No language model" not in result.verdict


def test_model_that_loses_to_a_baseline_is_not_recommended(compare, tmp_path):
    write_csv(tmp_path / "t.csv", [[f"{WORDS[n % 3]} {n}", f"answer {n % 3}"] for n in range(90)])
    with run_mock_server(lambda _: "wrong") as (url, _):
        result = compare(model=f"{url}#m", kind="text")
    assert result.choice.items() >= {"predictor": "vote", "model": None}.items()
    assert "No language model is needed" in result.verdict
    assert len(result.report.splitlines()) < 24


def test_regression_is_kept_until_a_model_is_shown_to_beat_it(compare, tmp_path):
    write_csv(tmp_path / "t.csv", [[f"{WORDS[n % 3]} {WORDS[n % 3]} {n}", WORDS[n % 3]] for n in range(60)])
    with run_mock_server(lambda body: (get_query(body) or "x").split()[0]) as (url, _):
        result = compare(model=f"{url}#m")
    assert result.set_index("method")["accuracy"]["Random"] == 100
    assert result.choice["predictor"] == "regression"


def test_sampled_pool_keeps_rare_labels(compare, tmp_path):
    write_csv(tmp_path / "t.csv", [*([f"text {n}", "common"] for n in range(200)), ["one of a kind", "rare"]])
    result = compare(pool_size=12, limit=6, samplers="random")
    assert result.selector.predict(["one of a kind"]) == ["rare"]
    assert "have 13 of the rows" in " ".join(result.notes)


def test_papers_flag_gives_the_papers_samplers_and_raw_labels(compare, evaluated_prompts):
    result = compare(papers=True, limit=3)
    assert [title[:4] for title in sorted(result["method"])] == [
        "Bala",
        "DPP-",
        "Rand",
        "TopK",
        "TopK",
        "majo",
        "neig",
        "regr",
        "zero",
    ]
    assert "team: card_lost" in "".join(evaluated_prompts)


def test_multiple_choice_rows_get_a_selector(compare):
    rows = [{"text": f"question {n}", "a": f"yes {n}", "b": f"no {n}", "team": "AB"[n % 2]} for n in range(9)]
    selector = compare(rows, choices=["a", "b"]).selector
    assert selector.predict([{"text": "new", "a": "up", "b": "down"}])[0] in ("up", "down")


def test_a_label_is_scored_with_its_terminator(compare, model_directory):
    row = compare(samplers="random", limit=1).rows.query("method == 'zero-shot'").iloc[0]
    (score,) = icl.load_model(model_directory).score(
        [f"text: {row['input']}\nteam:"], [" card\n", " card lost\n", " loans\n"]
    )
    assert row["logprobs"] == pytest.approx(score.logprobs, abs=1e-3)


def test_an_answer_of_several_lines_is_not_cut_short(compare, tmp_path):
    write_csv(tmp_path / "t.csv", [[f"q{n}", "one\n\ntwo"] for n in range(4)])
    with run_mock_server(lambda _: "one\n\ntwo\n###\ntext: more") as (url, _):
        assert compare(model=f"{url}#m", samplers="random").rows["correct"].all()


def test_edits_are_never_served_stale_rows_and_cost_only_what_changed(compare, tmp_path, evaluated_prompts):
    def run(**options):
        evaluated_prompts.clear()
        rows = compare(samplers="random", own_samplers="mine.py:Mine", test="test.csv", papers=True, **options).rows
        return rows[rows["method"] == "Mine"], len({*evaluated_prompts} & {*rows["prompt"]})

    (tmp_path / "mine.py").write_text(FIRST)
    write_csv(tmp_path / "test.csv", [["a", "card"], ["b", "loans"]])
    rows, prompt_count = run()
    assert (rows["picks"].tolist(), prompt_count, run()[1]) == ([[0, 1]] * 2, 6, 0)
    (tmp_path / "mine.py").write_text(FIRST.replace("range(k)", "(5, 4  )"))
    rows, prompt_count = run()
    assert (rows["picks"].tolist(), prompt_count) == ([[5, 4]] * 2, 2)
    write_csv(tmp_path / "test.csv", [["a", "card"], ["c", "loans"]])
    rows, prompt_count = run()
    assert (set(rows["input"]), prompt_count) == ({"a", "c"}, 3)
    for edit in ({"template": "{text} goes to {team}"}, {"instruction": "Route."}, {"words": "loans=money"}):
        assert run(**edit)[1] == 6


def test_the_chat_template_wraps_the_prompt_and_ends_the_label(compare, tmp_path, evaluated_prompts):
    compare(
        model=tiny.save_chat_model(tmp_path / "chat"), chat=True, samplers="random", limit=1, instruction="Route it."
    )
    assert all(
        re.fullmatch(r"user: Route it\..*card; card lost; loans.*assistant: ", record, re.DOTALL)
        for record in evaluated_prompts
    )
    assert len(evaluated_prompts) == 2


def test_the_command_answers_unlabelled_queries_in_the_files_own_labels(
    compare, tmp_path, model_directory, encoder_directory, capsys
):
    write_csv(tmp_path / "new.csv", [["b, with a comma"], ["a"], ["a"]], ["text"])
    line = f"compare t.csv --input text --output team --model {model_directory} --encoder {encoder_directory} --shots 2"
    line += " --samplers bm25,dpp --words card=x,loans=y --unlabelled new.csv --json"
    assert main([*line.split(), "--out", "t.csv"]) == 2
    assert "would be overwritten" in capsys.readouterr().err
    for _ in range(2):
        assert main(line.split()) == 0
        printed = json.loads(capsys.readouterr().out)
    records = [*map(json.loads, (tmp_path / "predictions.jsonl").read_text().splitlines())]
    assert [(record["line"], record["input"]) for record in records] == [(2, "b, with a comma"), (3, "a"), (4, "a")]
    assert {record["prediction"] for record in records} <= set(TEAMS)
    assert len(records[0]["demonstrations"]) == printed["choice"]["shots"]
    assert "icl reference -p model" in printed["advice"]["LRPG"]
    assert printed["advice"]["pool trial"].split()[-1] in ("0.005", "0.05", "0.5")


def test_a_dry_run_shows_a_prompt_and_runs_none(compare, model_directory, encoder_directory, capsys, evaluated_prompts):
    line = f"compare t.csv --input text --output team --model {model_directory} --encoder {encoder_directory} --dry-run"
    assert (main(line.split()), evaluated_prompts) == (0, [])
    assert re.search(r"3 labels.*\nteam:\n.*at most 5 minutes", capsys.readouterr().out, re.DOTALL)


def test_a_file_is_a_task_in_a_profile_with_its_queries_apart(compare, tmp_path, model_directory, encoder_directory):
    (tmp_path / "mine.py").write_text(FIRST)
    (tmp_path / "mine.yml").write_text("tasks: [{file: t.csv, input: text, output: team}]\nown_samplers: mine.py:Mine")
    changes = {"model": model_directory, "encoder": encoder_directory, "shots": 2}
    (page,) = load_profile("mine.yml", "q1_correlations", changes).values()
    rows = run_chapter("q1_correlations", "mine.yml", stop_before="## One query", **changes)["results"]
    assert (
        f"[{{'input': ['text'], 'output': 'team', 'file': '{tmp_path}/t.csv'}}]"
        in page.chapter.format_parameter_cell(page.parameters)
    )
    assert (len(rows), rows["picks"].map(max).max() < 24) == (5 * 12, True)


def test_two_interrupted_comparisons_share_a_store_and_resume_to_the_same_rows(
    compare, home, tmp_path, model_directory, encoder_directory, monkeypatch, evaluated_prompts
):
    write_csv(tmp_path / "t.csv", [[f"{text} {n}", team] for n in range(4) for text, team in ROWS])
    models = f"--model {model_directory} --encoder {encoder_directory}"
    line = f"-m icl compare t.csv --input text --output team {models} --shots 2"
    runs = [subprocess.Popen([sys.executable, *line.split()], stderr=subprocess.PIPE) for _ in range(2)]
    for run, stop in zip(runs, (signal.SIGKILL, signal.SIGINT), strict=True):
        while not list(home.glob("prompts/*.sqlite")) and run.poll() is None:
            time.sleep(0.01)
        time.sleep(0.3)
        run.send_signal(stop)
    assert [(b"Traceback" in run.communicate()[1], run.returncode) for run in runs] == [(False, -9), (False, 130)]
    resumed = compare()
    resumed_count = len(evaluated_prompts)
    monkeypatch.setenv("ICL_HOME", str(tmp_path / "other"))
    repeated = compare(schedule=resumed.choice["schedule"])
    assert 0 < resumed_count < len(evaluated_prompts) - resumed_count
    columns = ["method", "input", "predicted"]
    assert resumed.rows[columns].equals(repeated.rows[columns])
