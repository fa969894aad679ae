"""DPS end to end, on mock models whose accuracy is known."""

import re
from dataclasses import replace

import pytest

import icl
from icl.models.server_revision import PROBES
from icl.storage import paths
from tests.server import get_prompt, run_mock_server

TASK = icl.load_task("toy_sums", pool_size=8)


def build_reply(body):
    """`expert` can add and subtract. `copier` repeats its last demonstration's answer, and otherwise says 0."""
    if not (sums := re.findall(r"has (\d+) \w+ and (\w+) (\d+)", prompt := get_prompt(body))):
        return f"Once upon {body['seed']}"
    start, verb, change = sums[-1]
    if body["model"] == "expert":
        total = int(start) + int(change) * (1 if verb in ("finds", "buys") else -1)
        return f"Thought {body['seed']}. The answer is ${total}.00."
    if body["model"] == "mute":
        return "No idea."
    return f"The answer is {['0', *re.findall(r'The answer is [$]?([0-9]+)', prompt)][-1]}."


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "RESULTS", tmp_path / "results")
    with run_mock_server(build_reply) as url_and_requests:
        yield url_and_requests


def test_answer_reports_intermediate_results_and_reuses_cached_bank(server, encoder_directory):
    url, requests = server

    def build_dps(*prototypes):
        return icl.DPS(
            TASK,
            [f"{url}#{name}" for name in prototypes],
            f"{url}#copier",
            encoder=encoder_directory,
            neighbours=3,
            shots=2,
        )

    method = build_dps("mute", "expert|cot")
    answer = method.answer("Zed has 20 hats and buys 3. How many?")
    assert (answer.conclusion, answer.selected, list(answer.votes)) == ("23", [f"{url}#expert|cot"], ["23"])
    assert (len(answer.picks), sorted(answer.scores.values()), answer.prompt.count("Thought")) == (3, [0, 0, 1], 2)
    assert answer.generated_tokens == 3 * (4 + 1)
    assert all(
        part in method.explain(answer) for part in (method.task.pool[answer.picks[0]].key, "(selected)", "Thought")
    )
    assert [body["model"] for body in requests if "Zed" in get_prompt(body)] == ["expert"] * 4 + ["copier"]
    requests.clear()
    zero_shot_answer = build_dps("mute").answer("Zed has 20 hats and buys 3. How many?")
    assert (zero_shot_answer.selected, zero_shot_answer.conclusion) == ([], "0")
    assert [get_prompt(body) for body in requests if get_prompt(body) not in PROBES] == [zero_shot_answer.prompt]


def test_answers_do_not_depend_on_gold_answers_of_queries(server, encoder_directory):
    method = icl.DPS(TASK, [f"{server[0]}#expert"], f"{server[0]}#copier", encoder=encoder_directory, bank_samples=1)
    changed_queries = [replace(query, answer="99") for query in TASK.queries[:3]]
    assert method.answer_all(TASK.queries[:3]) == method.answer_all(changed_queries)
