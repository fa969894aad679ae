"""Servers that reject fields, reason first, truncate prompts or change their weights."""

import pytest

import icl
from icl.models.resolver import resolve_checkpoint
from icl.storage.cache import Cache
from tests.server import build_completion, get_prompt, run_mock_server


@pytest.mark.parametrize(
    ("rejected_fields", "status"),
    [({"max_tokens", "temperature", "stop", "repetition_penalty"}, 400), ({"seed", "repetition_penalty"}, 422)],
)
def test_rejected_fields_are_omitted(rejected_fields, status):
    def reply(body):
        present = sorted(rejected_fields & body.keys())
        return (status, {"error": {"message": f"Unsupported parameter: '{present[0]}'"}}) if present else "a\nb"

    with run_mock_server(reply) as (url, requests):
        model = icl.load_model(f"{url}#m")
        assert model.generate(["x"], 5, ["\n"]) == ["a"]
        requests.clear()
        model.generate(["y"], 5, ["\n"])
    (body,) = requests
    assert body.get("max_tokens", body.get("max_completion_tokens")) == 5
    assert {"seed", "temperature"} - rejected_fields <= body.keys()


def test_null_in_server_body_removes_field_and_repetition_penalty_is_neutral(monkeypatch):
    monkeypatch.setenv("ICL_SERVER_BODY", '{"seed": null, "user": "a"}')
    with run_mock_server(get_prompt) as (url, requests):
        icl.load_model(f"{url}#m").generate(["x"])
    assert ("seed" in requests[0], requests[0]["user"], requests[0]["repetition_penalty"]) == (False, "a", 1)


@pytest.mark.parametrize(("truncated", "complete"), [("<think>hm", "<think>a\nb</think>\ndone\nx"), ("", "done\nx")])
def test_reasoning_model_gets_extra_tokens(truncated, complete):
    with run_mock_server(
        lambda body: complete if body["max_tokens"] > 1000 else (200, build_completion(truncated, "length"))
    ) as (
        url,
        _,
    ):
        (text,) = icl.load_model(f"{url}#m").generate(["x"], 5, ["\n"])
    assert icl.extract_answer(text, "text") == "done"


@pytest.mark.parametrize("context_length", [600, 6000])
def test_generate_raises_if_server_truncates_prompt(context_length):
    def reply(body):
        return 200, build_completion("a") | {
            "usage": {"prompt_tokens": min(context_length, len(get_prompt(body)) // 4)}
        }

    with run_mock_server(reply) as (url, _):
        model = icl.load_model(f"{url}#m")
        if context_length > 1000:
            assert model.generate(["word " * 800]) == ["a"]
        else:
            with pytest.raises(icl.IclError, match="truncates prompts"):
                model.generate(["word " * 800])


def test_server_revision_changes_with_weights_but_not_randomness_or_downtime():
    replies = ["first"]
    counter = iter(range(1000))
    with run_mock_server(lambda _: replies[-1] or str(next(counter))) as (url, _):
        revisions = []
        for reply in ("first", "first", "second", "first", None):
            replies.append(reply)
            revisions.append(resolve_checkpoint(f"{url}#m", cache=Cache()).revision)
    assert [revisions.index(revision) for revision in revisions] == [0, 0, 2, 0, 0]
    unreachable = resolve_checkpoint(f"{url}#m", cache=Cache())
    assert unreachable.revision == revisions[0]
