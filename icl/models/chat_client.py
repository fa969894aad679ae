"""Requests to a chat completions endpoint, with the fields that this server accepts."""

import itertools
import json
import logging
import os
import re
from typing import Any, NamedTuple

import openai

from icl.errors import IclError, PromptError, get_first_line
from icl.models.base import SamplingParams
from icl.tasks.answers import reasoning

log = logging.getLogger("icl")
OPENAI_URL = "https://api.openai.com/v1"
BASIC_HEADERS = {"host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent"}
REASONING_TOKENS = 8192
"""Added to `max_new_tokens` for a model that reasons before it replies."""
PROMPT_REJECTION_STATUSES = {400, 403, 413, 422, 451}
NEUTRAL_FIELDS = {"repetition_penalty": 1.0}
NEUTRAL_SAMPLING_FIELDS = {"top_k": -1, "min_p": 0.0, "top_p": 1.0}
"""Where a request omits these fields, vLLM takes them from the model's generation_config.json."""
LOGPROB_FIELDS = {"logprobs": True, "top_logprobs": 20}
NONSTANDARD_FIELDS = (*NEUTRAL_FIELDS, *NEUTRAL_SAMPLING_FIELDS, *LOGPROB_FIELDS)
OPTIONAL_FIELDS = (*NONSTANDARD_FIELDS, "seed", "max_tokens", "stop", "temperature")
"""In the order in which they are omitted, if an error names several. `max_completion_tokens` replaces `max_tokens`."""


class Reply(NamedTuple):
    text: str
    """It ends in an open reasoning block if the token limit was reached there."""
    completion_tokens: int | None
    model: str | None
    """The name that the server reports."""
    top_logprobs: list[tuple[str, dict[str, float]]]
    """Each token of the text, with the log-probability of the likeliest tokens at its position. It may be empty."""


class ChatClient:
    def __init__(self, name: str, timeout: float, retries: int) -> None:
        self.url, _, self._model_name = name.partition("#")
        is_key_server = self.url.rstrip("/") == (os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).rstrip("/")
        self._key = os.environ.get("OPENAI_API_KEY", "").strip() if is_key_server else ""
        self._user_fields = _read_user_fields()
        self._omitted_fields = {field for field, value in self._user_fields.items() if value is None}
        self._accepted_fields: set[str] = set()
        self._is_reasoning_model = False
        self._client = openai.OpenAI(
            base_url=self.url,
            api_key=self._key or "none",
            timeout=timeout,
            max_retries=retries,
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False, event_hooks={"request": [] if is_key_server else [_drop_credentials]}
            ),
        )

    def request_reply(self, prompt: str, params: SamplingParams, seed: int, needs_logprobs: bool = False) -> Reply:
        """Return one reply. Raise `PromptError` if the server rejects `prompt`, and `IclError` on other failures."""
        allows_reasoning = self._is_reasoning_model
        fields = self._build_fields(prompt, params, seed, allows_reasoning)
        completion = self._post_request((LOGPROB_FIELDS if needs_logprobs and not allows_reasoning else {}) | fields)
        try:
            choice = completion.choices[0]
            text = choice.message.content or ""
            token_count = completion.usage and completion.usage.completion_tokens
            is_refusal = choice.finish_reason == "content_filter" or (not text and choice.message.refusal)
            is_immediate_eos = choice.message.content is not None and choice.finish_reason == "stop" and token_count
            has_reasoning = reasoning.has_reasoning(text) or _has_hidden_reasoning(completion)
        except (AttributeError, IndexError, TypeError):
            raise IclError(self._describe_failure("its reply holds no chat completion")) from None
        if is_refusal:
            raise PromptError(self._describe_failure("the server's content filter rejected it"))
        if has_reasoning and not allows_reasoning:
            self._is_reasoning_model = True
            return self.request_reply(prompt, params, seed)
        if has_reasoning and choice.finish_reason == "length" and not reasoning.remove_reasoning(text).strip():
            text = text if reasoning.ends_in_reasoning(text) else reasoning.START_TAG
        elif not text.strip() and not is_immediate_eos:
            raise PromptError(self._describe_failure("its reply is empty"))
        return Reply(self._redact_key(text), token_count, completion.model, _read_top_logprobs(choice))

    def post_json(self, url: str, body: dict[str, Any]) -> Any:
        """Send `body` with the model's name to another `url` of this server. Errors are as in `request_reply`."""
        try:
            return self._client.post(url, cast_to=object, body={"model": self._model_name} | body)
        except (openai.OpenAIError, ValueError) as error:
            is_rejection = getattr(error, "status_code", None) in PROMPT_REJECTION_STATUSES
            raise (PromptError if is_rejection else IclError)(self._describe_error(error)) from None

    def count_prompt_tokens(self, prompt: str) -> int:
        """Return how many tokens of `prompt` the server read, or 0 if it does not report that."""
        fields = self._build_fields(prompt, SamplingParams(max_new_tokens=16), seed=0, allows_reasoning=False)
        return getattr(getattr(self._post_request(fields), "usage", None), "prompt_tokens", None) or 0

    def _build_fields(self, prompt: str, params: SamplingParams, seed: int, allows_reasoning: bool) -> dict[str, Any]:
        fields = {
            "model": self._model_name,
            "messages": [{"role": "user", "content": prompt}],
            "max_tokens": params.max_new_tokens + REASONING_TOKENS * allows_reasoning,
            "temperature": params.temperature,
            "seed": seed % 2**31,
            **NEUTRAL_FIELDS,
            **(NEUTRAL_SAMPLING_FIELDS if params.temperature else {}),
        }
        if params.stop and not allows_reasoning:  # A stop string must not end the reasoning.
            fields["stop"] = list(params.stop[:4])
        return fields | self._user_fields

    def _post_request(self, fields: dict[str, Any]) -> Any:
        """Send `fields` without each optional one that the server rejects. Those are remembered after a success."""
        omitted = set(self._omitted_fields)
        while True:
            body = {field: value for field, value in fields.items() if field not in omitted}
            if "max_tokens" in omitted and "max_completion_tokens" not in omitted and fields["max_tokens"]:
                body.setdefault("max_completion_tokens", fields["max_tokens"])
            try:
                completion = self._client.chat.completions.create(model=body["model"], messages=[], extra_body=body)
            except openai.APIStatusError as error:
                if error.status_code not in PROMPT_REJECTION_STATUSES:
                    raise IclError(self._describe_error(error)) from None
                if not (rejected := self._find_rejected_fields(body, error)):
                    raise PromptError(self._describe_error(error)) from None
                omitted |= rejected
            except (openai.OpenAIError, ValueError) as error:
                raise IclError(self._describe_error(error)) from None
            else:
                if "temperature" in omitted - self._omitted_fields:
                    log.warning(f"{self._model_name} rejects `temperature`, so its replies are samples, never greedy.")
                self._omitted_fields |= omitted
                self._accepted_fields |= body.keys()
                return completion

    def _find_rejected_fields(self, body: dict[str, Any], error: openai.APIStatusError) -> set[str]:
        """Return the first optional field that `error` names, or else the nonstandard ones that are still untested."""
        candidates = [field for field in OPTIONAL_FIELDS if field in body and field not in self._user_fields]
        named = [field for field in candidates if re.search(rf"\b{field}\b", f"{error} {error.body}")]
        if LOGPROB_FIELDS.keys() & named[:1]:  # Neither is of use without the other.
            return set(LOGPROB_FIELDS)
        return set(named[:1]) or set(NONSTANDARD_FIELDS).intersection(candidates) - self._accepted_fields

    def _redact_key(self, text: str) -> str:
        """Remove the key, which servers echo in errors. A short key is a placeholder, and may be an ordinary word."""
        return text.replace(self._key, "[key]") if len(self._key) > 7 else text

    def _describe_error(self, error: Exception) -> str:
        cause = get_first_line(error)
        if (body := getattr(error, "body", None)) and str(body) not in str(error):
            cause += f" ({body})"
        if isinstance(error, openai.AuthenticationError) and not self._key:
            cause += ". OPENAI_API_KEY is sent only to OPENAI_BASE_URL, so set both"
        return self._describe_failure(cause)

    def _describe_failure(self, cause: str) -> str:
        return (
            f"A request to {self._model_name} at {self.url} failed: {self._redact_key(cause)[:400]}. It was not "
            "scored, and the same command sends it again."
        )


def _read_top_logprobs(choice: Any) -> list[tuple[str, dict[str, float]]]:
    positions = getattr(choice.logprobs, "content", None) or []
    return [
        (position.token, {entry.token: entry.logprob for entry in position.top_logprobs})
        for position in itertools.takewhile(lambda position: position.top_logprobs, positions)
    ]


def _has_hidden_reasoning(completion: Any) -> bool:
    """Return whether reasoning is reported outside the content, or used up the token limit with no content."""
    choice = completion.choices[0]
    details = completion.usage and completion.usage.completion_tokens_details
    return bool(
        getattr(choice.message, "reasoning_content", None)
        or getattr(choice.message, "reasoning", None)
        or (details and details.reasoning_tokens)
        or (choice.finish_reason == "length" and not choice.message.content)
    )


def _drop_credentials(request: Any) -> None:
    """Remove the key, organization and custom headers from the environment, which are for another server."""
    for name in set(request.headers) - BASIC_HEADERS:
        del request.headers[name]


def _read_user_fields() -> dict[str, Any]:
    try:
        return dict(json.loads(os.environ.get("ICL_SERVER_BODY") or "{}"))
    except (TypeError, ValueError):
        raise IclError('ICL_SERVER_BODY must be a JSON object, such as {"top_p": 0.9}.') from None
