import json
import shutil
import subprocess
import sys

import pytest

import icl
from icl.cli import main
from icl.models.local import LocalModel
from tests.selector.conftest import ROWS, write_csv

QUERIES = ["card question", "about loans", "card_lost?"]
KILL_DURING_SAVE = """
import os, pathlib, signal, sys, icl
selector = icl.ExampleSelector.load(sys.argv[1])
selector.add_examples([{"text": "zebra", "team": "roads"}])
replace = pathlib.Path.replace
for step in range(3):
    if not (child := os.fork()):
        calls = iter(range(3))
        def replace_or_die(*paths):
            return os.kill(os.getpid(), signal.SIGKILL) if next(calls) == step else replace(*paths)
        pathlib.Path.replace = replace_or_die
        selector.save(sys.argv[1])
        os._exit(0)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    assert len(icl.ExampleSelector.load(sys.argv[1])) == len(selector) - 1
"""


def describe_behavior(selector):
    return [*map(selector.select_examples, QUERIES)], [*map(selector.build_prompt, QUERIES)], selector.predict(QUERIES)


@pytest.mark.parametrize("options", [{}, {"predictor": "blend"}, {"kind": "text", "max_new_tokens": 4}])
def test_loaded_selector_behaves_as_the_saved_one(build_selector, model_directory, tmp_path, options, monkeypatch):
    selector = build_selector(**options, model=model_directory if options else None)
    selector.add_examples([{"text": "zebra", "team": "roads", "tags": [1, None]}])
    selector.save(tmp_path / "s")
    assert {file.suffix for file in (tmp_path / "s").glob("[!.]*")} == {".json", ".parquet", ".safetensors"}
    monkeypatch.delattr("sklearn.linear_model.LogisticRegression")
    loaded = icl.ExampleSelector.load(shutil.move(tmp_path / "s", tmp_path / "moved"))
    assert (describe_behavior(loaded), loaded.options) == (describe_behavior(selector), selector.options)


def test_kill_during_save_leaves_the_old_selector(build_selector, tmp_path):
    selector = build_selector()
    selector.save(tmp_path / "s")
    names = {file.name for file in (tmp_path / "s").iterdir()}
    subprocess.run([sys.executable, "-c", KILL_DURING_SAVE, tmp_path / "s"], check=True, timeout=300)
    assert describe_behavior(icl.ExampleSelector.load(tmp_path / "s")) == describe_behavior(selector)
    selector.save(tmp_path / "s")
    assert {file.name for file in (tmp_path / "s").iterdir()} == names


def test_encoder_is_pinned_and_may_move(build_selector, encoder_directory, model_directory, tmp_path):
    build_selector(encoder=shutil.copytree(encoder_directory, tmp_path / "encoder")).save(tmp_path / "s")
    shutil.rmtree(tmp_path / "encoder")
    with pytest.raises(icl.IclError, match="Cannot find the model"):
        icl.ExampleSelector.load(tmp_path / "s")
    with pytest.raises(icl.IclError, match="files differ"):
        icl.ExampleSelector.load(tmp_path / "s", encoder=model_directory)
    assert len(icl.ExampleSelector.load(tmp_path / "s", encoder=encoder_directory)) == len(ROWS)


def test_saved_selector_holds_no_key_and_runs_no_code(build_selector, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret-key-123")
    code = "class Mine:\n def __init__(self, pool): pass\n def select(self, texts, k): return [range(k)] * len(texts)"
    (tmp_path / "mine.py").write_text(code)
    build_selector(sampler=f"{tmp_path}/mine.py:Mine", model="http://127.0.0.1:9/v1#m").save(tmp_path / "s")
    assert not any(b"secret-key" in file.read_bytes() for file in (tmp_path / "s").iterdir())
    with pytest.raises(icl.IclError, match="pass it as `sampler`"):
        icl.ExampleSelector.load(tmp_path / "s")
    assert icl.ExampleSelector.load(tmp_path / "s", sampler=f"{tmp_path}/mine.py:Mine").select_examples("a")


def test_other_files_are_never_replaced_and_damage_is_named(build_selector, tmp_path):
    selector = build_selector()
    (tmp_path / "notes.txt").write_text("mine")
    for directory, message in (
        (tmp_path, "holds other files"),
        (tmp_path / "notes.txt" / "s", "a file is in its path"),
    ):
        with pytest.raises(icl.IclError, match=message):
            selector.save(directory)
    selector.save(tmp_path / "s")
    next((tmp_path / "s").glob("*.safetensors")).write_bytes(b"")
    with pytest.raises(icl.IclError, match=r"is damaged: arrays-\w+.safetensors has changed"):
        icl.ExampleSelector.load(tmp_path / "s")
    (tmp_path / "s/selector.json").write_text('{"format": 2}')
    with pytest.raises(icl.IclError, match="has format 2"):
        icl.ExampleSelector.load(tmp_path / "s")


def test_predict_command_writes_the_selectors_predictions(build_selector, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    selector = build_selector()
    selector.save("s")
    write_csv(tmp_path / "new.csv", [[query] for query in QUERIES], ["Text"])
    assert main(["predict", "s", "new.csv", "--out", "new.csv"]) == 2
    assert main(["predict", "s", "new.csv", "--out", "a.jsonl"]) == 0
    assert "Wrote 3 predictions" in capsys.readouterr().out
    records = [*map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())]
    assert [record["prediction"] for record in records] == selector.predict(QUERIES)
    assert records[0]["demonstrations"][0]["input"] == selector.select_examples(QUERIES[0])[0]["text"]


def test_interrupted_predict_command_resumes_and_leaves_only_its_output(
    build_selector, model_directory, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    selector = build_selector(model=model_directory, predictor="model", shots=2)
    selector.save("s")
    expected = selector.predict(QUERIES)
    write_csv(tmp_path / "new.csv", [[query] for query in QUERIES], ["text"])
    (output_directory := tmp_path / "out").mkdir()
    scored_prompts = []
    score_batches = LocalModel.score_batches

    def score_or_fail(lm, prompts, *arguments, **options):
        scored_prompts.extend(prompts)
        if len(scored_prompts) == len(QUERIES):
            raise icl.IclError("The model failed.")
        return score_batches(lm, prompts, *arguments, **options)

    monkeypatch.setattr(LocalModel, "score_batches", score_or_fail)
    monkeypatch.setattr("icl.selector.predictions_file.QUERY_CHUNK_SIZE", 1)
    command = ["predict", "s", "new.csv", "--out", "out/a.jsonl"]
    assert main(command) == 2
    assert main(command) == 0
    assert scored_prompts[len(QUERIES) :] == [scored_prompts[len(QUERIES) - 1]]
    (path,) = output_directory.iterdir()
    assert [json.loads(line)["prediction"] for line in path.read_text().splitlines()] == expected


def test_lexical_selector_embeds_nothing_until_loaded_with_a_dense_sampler(build_selector, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(icl.Encoder, "compute_batches")
        selector = build_selector(sampler="bm25", predictor="vote")
        selector.add_examples([{"text": "zebra", "team": "roads"}])
        selector.save(tmp_path / "s")
        assert icl.ExampleSelector.load(tmp_path / "s").select_examples("a zebra", 1)[0]["team"] == "roads"
    dense = build_selector(sampler="topk", predictor="vote")
    dense.add_examples([{"text": "zebra", "team": "roads"}])
    loaded = icl.ExampleSelector.load(tmp_path / "s", sampler="topk")
    assert loaded.select_examples(QUERIES[0]) == dense.select_examples(QUERIES[0])
