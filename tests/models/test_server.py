import json
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import icl
from icl.models.resolver import resolve_checkpoint
from icl.models.server import ServerModel
from tests import tiny
from tests.server import build_completion, get_prompt, run_mock_server

KEY = "sk-a-secret-key"


def test_samples_are_distinct_and_truncated_if_server_ignores_n_and_stop():
    with run_mock_server(lambda body: f"{get_prompt(body)} {body['seed']}\nmore") as (url, requests):
        first, second = icl.load_model(f"{url}#m").sample(["a", "b"], n=3, stop=["\n"])
    assert [len(set(first)), {text[0] for text in second}] == [3, {"b"}]
    assert not any("more" in text for text in first)
    assert not any("n" in body for body in requests)


def test_sample_raises_if_server_ignores_temperature():
    with run_mock_server(lambda _: "always this") as (url, _):
        lm = icl.load_model(f"{url}#m")
        assert lm.generate(["a"]) == ["always this"]
        with pytest.raises(icl.IclError, match="ignores the temperature"):
            lm.sample(["a"], n=2)


def test_rate_limits_are_retried_and_concurrency_is_bounded():
    errors = iter([(429, {}), (503, {})])
    lock = threading.Lock()
    in_flight_counts = [0]

    def reply(body):
        with lock:
            in_flight_counts.append(in_flight_counts[-1] + 1)
        time.sleep(0.03)
        with lock:
            in_flight_counts.append(in_flight_counts[-1] - 1)
            return next(errors, get_prompt(body))

    with run_mock_server(reply) as (url, _):
        model = ServerModel(resolve_checkpoint(f"{url}#m"), concurrency=3)
        assert model.generate(list("abcdefghi")) == list("abcdefghi")
    assert 1 < max(in_flight_counts) <= 3


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (lambda _: (429, {}), "429"),
        (lambda _: time.sleep(1) or "late", "timed out"),
        (lambda _: (200, {"choices": []}), "no chat completion"),
        (lambda _: (200, "a page"), "no chat completion"),
        (lambda _: (200, build_completion(None)), "is empty"),
        (lambda _: (200, build_completion("", token_count=0)), "is empty"),
    ],
)
def test_failed_request_raises(reply, message):
    with run_mock_server(reply) as (url, _), pytest.raises(icl.IclError, match=f"{message}.*not scored"):
        ServerModel(resolve_checkpoint(f"{url}#m"), timeout=0.3, retries=0).generate(["a"])


def test_api_key_is_sent_only_to_base_url_and_redacted_in_errors(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Secret: {KEY}")
    with (
        run_mock_server(lambda _: (401, {"error": f"bad key {KEY}"})) as (base_url, base_requests),
        run_mock_server(get_prompt) as (other_url, other_requests),
    ):
        monkeypatch.setenv("OPENAI_BASE_URL", base_url)
        icl.load_model(f"{other_url}#m").generate(["a"])
        with pytest.raises(icl.IclError, match=r"bad key \[key\]") as error_info:
            icl.load_model(f"{base_url}#m").generate(["a"])
    assert f"Bearer {KEY}" in base_requests[0]["headers"]
    assert KEY not in other_requests[0]["headers"] + str(error_info.value)


@pytest.mark.parametrize("name", [f"http://me:{KEY}@127.0.0.1/v1#m", f"http://127.0.0.1/v1?key={KEY}#m"])
def test_url_with_credentials_raises_without_echoing_them(name):
    with pytest.raises(icl.IclError, match="no password") as error_info:
        icl.load_model(name)
    assert KEY not in str(error_info.value)


def test_transformers_server_matches_local_model(tmp_path, monkeypatch):
    directory = tiny.save_chat_model(tmp_path / "model")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    executable = Path(sys.executable).with_name("transformers")
    command = [executable, "serve", directory, "--host", "127.0.0.1", "--port", str(port)]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with (
        (tmp_path / "log").open("w") as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.2)
            name = f"http://127.0.0.1:{port}/v1#{directory}"
            prompts = ["The soup was", "Ada has 5 pens"]
            expected = [text.strip() for text in icl.load_model(directory).generate(prompts, 6, chat=True)]
            assert [text.strip() for text in icl.load_model(name).generate(prompts, 6)] == expected
            with pytest.raises(icl.IclError, match="ignores the temperature"):
                icl.load_model(name).sample(prompts, n=3)
            monkeypatch.setenv("ICL_SERVER_BODY", json.dumps({"generation_config": json.dumps({"do_sample": True})}))
            assert len(set(icl.load_model(name).sample(prompts[:1], n=3, max_new_tokens=6)[0])) == 3
        finally:
            server.terminate()
