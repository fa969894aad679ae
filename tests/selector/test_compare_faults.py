"""`icl.compare` on files and servers that once gave a wrong result or could not finish."""

import json
import re
import shlex

import pytest

import icl
from icl.cli import main
from icl.models.resolver import resolve_checkpoint
from tests.selector.conftest import ROWS, write_csv
from tests.selector.test_compare import get_query
from tests.server import build_completion, run_mock_server


def test_only_the_text_after_the_reasoning_is_scored(compare):
    def reply(body):
        if get_query(body).endswith(" 0"):
            return 200, build_completion("<think>The answer is card", "length")
        return f"<think>Maybe the answer is loans. No.</think>\n\n{get_query(body).partition(' question')[0]}"

    with run_mock_server(reply) as (url, _):
        result = compare(model=f"{url}#m", samplers="random")
    rows = result.rows.dropna(subset="scoring")
    assert set(rows[~rows["correct"]]["input"]) == {ROWS[0][0]}
    assert "replies were cut off while reasoning" in " ".join(result.notes)


def test_a_rejected_row_counts_as_wrong_and_is_named(compare):
    def reply(body):
        return (400, {"error": "content policy"}) if get_query(body) == ROWS[0][0] else "card"

    with run_mock_server(reply) as (url, _):
        result = compare(model=f"{url}#m", samplers="random")
    assert not result.rows.dropna(subset="error")["correct"].any()
    assert re.search(r"1 row\(s\) count as wrong.*Line 2: .*content policy", " ".join(result.notes))


def test_a_server_that_rejects_every_row_stops_the_run(compare):
    with (
        run_mock_server(lambda _: (400, {"error": "no such model"})) as (url, _),
        pytest.raises(icl.IclError, match="no such"),
    ):
        compare(model=f"{url}#m", samplers="random")


def test_one_long_answer_or_unlabelled_query_costs_only_its_own_row(compare, tmp_path):
    write_csv(tmp_path / "t.csv", [["long", "word " * 900], *([f"q{n}", f"a{n}"] for n in range(12))])
    write_csv(tmp_path / "new.csv", [["a"], ["word " * 900], ["b"]], ["text"])
    result = compare(samplers="random", max_new_tokens=4, unlabelled="new.csv")
    assert ["Line 2" in result.notes[0], "Line 3" in result.notes[-1]] == [True, True]
    assert ["error" in record for record in result.predictions] == [False, True, False]


def test_bad_options_are_refused_before_any_prompt(compare, tmp_path, evaluated_prompts):
    for options, message in [
        ({"minutes": 0}, "'minutes' cannot be 0"),
        ({"save": "t.csv"}, "a file is in its path"),
        ({"samplers": "dpp(scal=1)"}, "Unknown dpp option 'scal'"),
        ({"schedule": "1,x"}, "'schedule' cannot be '1,x'"),
        ({"unlabelled": "absent.csv"}, "Cannot read absent.csv"),
    ]:
        with pytest.raises(icl.IclError, match=message):
            compare(**options)
    assert not evaluated_prompts


def test_the_choice_names_its_encoder(compare, encoder_directory):
    result = compare(samplers="topk", limit=2)
    assert not any("BERT" in method for method in result["method"])
    assert result.choice["encoder"] == encoder_directory


def test_earlier_predictions_are_never_lost(compare, tmp_path):
    def predict(file, **options):
        return compare(samplers="random", limit=1, unlabelled=file, out="p.jsonl", **options)

    predict(write_csv(tmp_path / "a.csv", [["a"]], ["text"]))
    edited = json.dumps(json.loads((tmp_path / "p.jsonl").read_text()) | {"prediction": "corrected"})
    (tmp_path / "p.jsonl").write_text(edited)
    with pytest.raises(icl.IclError, match="would be overwritten"):
        predict(write_csv(tmp_path / "b.csv", [["b"]], ["text"]))
    assert "now in p.1.jsonl" in predict("a.csv").report
    assert (tmp_path / "p.1.jsonl").read_text() == edited
    assert predict("b.csv", overwrite=True).predictions[0]["input"] == "b"


def test_a_sampler_trained_on_the_file_is_evaluated_on_the_other_rows(compare, model_directory, encoder_directory):
    task = icl.load_task("t.csv", input="text", output="team")
    icl.train_sampler("epr", task, teacher=model_directory, encoder=encoder_directory, layers=1).save(
        "mine.safetensors"
    )
    rows = compare(samplers=["mine.safetensors"]).rows
    assert "mine" in set(rows["method"].str.removesuffix(", shown labels"))
    assert set(rows["input"]) == {example.key for example in task.pool[:12]}


def test_lrpg_takes_texts_and_a_reference_pool_of_ones_own(
    compare, tmp_path, model_directory, encoder_directory, capsys
):
    changes = {"model": model_directory, "encoder": encoder_directory, "shots": 2, "queries": 4, "trajectories": 2}
    changes["tasks"] = [{"file": "t.csv", "input": "text", "output": "team"}, "toy_commands"]
    with pytest.raises(icl.IclError, match="icl reference -p") as error:
        icl.reference_pool(**changes)
    assert main([*shlex.split(str(error.value).split("`")[-2])[1:], "--out", "pool.json"]) == 0
    assert "in 4 of 4 experiments" in capsys.readouterr().out
    assert icl.ReferencePool.load("pool.json") == icl.reference_pool(**changes)

    task, model = icl.load_task("t.csv", input="text", output="team"), icl.load_model(model_directory)
    sampler, new_file = (
        icl.DPP(task.pool, encoder=encoder_directory),
        write_csv(tmp_path / "n.csv", [["a"], ["b"]], ["text"]),
    )
    mixed, constant = (
        icl.ReferencePool(resolve_checkpoint(model_directory), 2, 1600, 4, {"a": (-99.0, sign), "b": (99.0, -1)})
        for sign in (1, -1)
    )
    from_texts, from_file = (icl.LRPG(sampler, task, model, mixed, shots=2, queries=q) for q in (["a", "b"], new_file))
    assert (from_texts.volume, from_texts.direction, from_texts.default_reason) == (from_file.volume, "increase", None)
    advice = compare(samplers="random", limit=1, unlabelled=new_file, reference=constant).advice["LRPG"]
    assert re.match("no advice from your data.*default.*hurts on all 2 tasks", advice)
