"""Scores through a server: mocks of vLLM and OpenAI, and a real `llama-server`."""

import math
import shutil

import numpy as np
import pytest
import torch

import icl
from icl.models.checkpoint import SMOLLM
from icl.models.server_scoring import estimate_choice_logprobs
from tests import tiny
from tests.llama_server import run_llama_server, write_gguf
from tests.server import build_completion, run_mock_server


def echo_as_vllm(body):
    """The completions endpoint with `echo`, on the tiny model. The first token has no log-probability."""
    if not body.get("echo") or body["max_tokens"]:
        return 404, {"error": "not found"}
    tokenizer = tiny.build_tokenizer()
    choices = []
    for index, text in enumerate(body["prompt"]):
        tokens = tokenizer.encode(text)
        with torch.no_grad():
            logits = tiny.build_reference_model("llama", num_hidden_layers=6)(torch.tensor([tokens])).logits[0]
        logprobs = logits.log_softmax(-1)[range(len(tokens) - 1), tokens[1:]].tolist()
        echo = {"tokens": [tokenizer.decode([token]) for token in tokens], "token_logprobs": [None, *logprobs]}
        choices.append({"index": index, "text": text, "logprobs": echo})
    return 200, {"choices": choices[::-1]}


def build_chat_completion(*positions):
    """Each position has the probabilities of its likeliest tokens, the generated one first."""
    content = []
    for probabilities in positions:
        entries = [{"token": token, "logprob": math.log(value)} for token, value in probabilities.items()]
        content.append(entries[0] | {"top_logprobs": entries})
    completion = build_completion("".join(entry["token"] for entry in content))
    completion["choices"][0]["logprobs"] = {"content": content}
    return 200, completion


@pytest.fixture
def run_file(tmp_path, build_grid):
    (tmp_path / "t.csv").write_text(
        "input,output\n" + "".join(f"q{n},{['card', 'card lost', 'loan'][n % 3]}\n" for n in range(12))
    )
    return lambda **changes: icl.run_experiments(**build_grid(str(tmp_path / "t.csv"), "random", **changes))


def test_echoed_scores_equal_local_scores(run_file):
    with run_mock_server(lambda _: "text", echo_as_vllm) as (url, _):
        served = run_file(model=f"{url}#m")
    local = run_file()
    assert np.stack(served["logprobs"]) == pytest.approx(np.stack(local["logprobs"]), abs=1e-3)
    assert set(served["scoring"]) == {"logprobs"}
    assert run_file(model=f"{url}#m")["cell"].equals(served["cell"])  # The server is gone, and the rows are stored.


def test_server_that_ignores_echo_generates(run_file):
    def ignore_echo(body):
        echo = {"tokens": [" a"], "token_logprobs": [-1.0]}
        return 200, {"choices": [{"index": index, "logprobs": echo} for index in range(len(body.get("prompt", "")))]}

    with run_mock_server(lambda _: "loan", ignore_echo) as (url, _):
        assert set(run_file(model=f"{url}#m")["scoring"]) == {"generation"}
        with pytest.raises(icl.IclError, match="did not give the log-probability"):
            icl.load_model(f"{url}#m").score(["a"], [" b"])


def test_top_logprobs_choose_a_label_where_the_reply_names_none(run_file):
    with run_mock_server(lambda _: build_chat_completion({"Well": 0.5, "Loan": 0.3, " card": 0.1, "x": 0.01})) as (
        url,
        _,
    ):
        rows = run_file(model=f"{url}#m")
    assert (set(rows["scoring"]), set(rows["prediction"])) == ({"top_logprobs"}, {2})
    assert np.exp(rows["logprobs"][0]) == pytest.approx([0.1, 0.1, 0.3])


def test_label_that_a_reply_names_later_outweighs_its_first_token(run_file):
    reply = build_chat_completion({"The": 0.6, "card": 0.3}, {" answer is loan.": 1})
    with run_mock_server(lambda _: reply) as (url, _):
        rows = run_file(model=f"{url}#m")
    assert (set(rows["scoring"]), set(rows["prediction"])) == ({"generation"}, {2})


def test_server_that_rejects_logprobs_generates(run_file):
    def reply(body):
        return (
            (403, {"error": "You may not request logprobs"}) if {"logprobs", "top_logprobs"} & body.keys() else "loan"
        )

    with run_mock_server(reply) as (url, _):
        rows = run_file(model=f"{url}#m")
    assert (set(rows["scoring"]), set(rows["prediction"])) == ({"generation"}, {2})


def test_choice_logprobs_follow_the_reply():
    positions = [("card", {"card": -0.1, "lo": -2.0, "x": -9.0}), (" lost", {" lost": -0.2, " st": -3.0, "y": -7.0})]
    choices = ["card lost", "card stolen", "card fee", "loan", "other"]
    assert estimate_choice_logprobs(positions, choices) == pytest.approx([-0.3, -3.1, -7.1, -2.0, -9.0])
    assert estimate_choice_logprobs(positions, ["other"]) is None
    assert estimate_choice_logprobs([], choices) is None


@pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on the PATH: see .ci/run")
def test_llama_server_scores_equal_local_scores(tmp_path, run_file):
    write_gguf(SMOLLM, tmp_path / "model.gguf")
    prompts = ["text: I lost my card\nteam: card lost\ntext: Can I borrow?\nteam:", "The capital of France is"]
    choices = [" card\n", " card lost\n", " loans\n", " Paris", " 東京"]
    exact = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off", "--ctx-size", "2048"]
    with run_llama_server(tmp_path / "model.gguf", "--threads", "1", *exact) as url:
        served = icl.load_model(f"{url}#m").score(prompts, choices)
        assert set(run_file(model=f"{url}#m", queries=1)["scoring"]) == {"logprobs"}
        assert "logprobs" not in set(run_file(model=f"{url}#m", queries=1, chat=True)["scoring"])
    for served_score, local_score in zip(served, icl.load_model(SMOLLM).score(prompts, choices), strict=True):
        assert served_score.logprobs == pytest.approx(local_score.logprobs, abs=0.01)
        assert served_score.lengths.tolist() == local_score.lengths.tolist()
