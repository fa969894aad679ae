"""A model behind an OpenAI-compatible server, named `http://host:port/v1#model`.

Servers differ, so their behavior is checked. Each sample is a separate request, stop strings are applied here too,
and probes check that the temperature has an effect and that the longest prompt is not truncated.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from functools import partial

from icl.errors import IclError, PromptError, check_texts
from icl.models.base import (
    CapabilityError,
    ChoiceReply,
    Response,
    ResponseBatches,
    Result,
    SamplingParams,
    collect_in_order,
)
from icl.models.capabilities import ChoiceScorer, Score, check_choices
from icl.models.chat_client import ChatClient
from icl.models.checkpoint import Checkpoint
from icl.models.server_scoring import ScoringProtocol, estimate_choice_logprobs, find_scoring_protocol
from icl.models.tokenizer import ApproximateTokenizer, estimate_token_count
from icl.tasks.answers.reasoning import ends_in_reasoning

SAMPLING_PROBE = "Invent the first sentence of a story."
PADDING = "Read all of the following text. " * 4
MIN_PROBED_CHARACTERS = 1500
"""A shorter prompt is assumed to fit in any server's context."""


class ServerModel(ChoiceScorer):
    """At most `concurrency` requests are in flight. Rate limits, timeouts and server errors get `retries` retries."""

    def __init__(self, checkpoint: Checkpoint, *, concurrency: int = 8, timeout: float = 600, retries: int = 6) -> None:
        self.checkpoint = checkpoint
        self.codec = ApproximateTokenizer()
        self._concurrency = concurrency
        self._client = ChatClient(checkpoint.name, timeout, retries)
        self._scoring_protocol: ScoringProtocol | None = None
        self._is_sampling_checked = False
        self._max_checked_characters = MIN_PROBED_CHARACTERS

    def generate_batches(self, prompts: Sequence[str], sampling_params: SamplingParams) -> ResponseBatches:
        """If the server rejects some prompts, yield the other responses and then raise `PromptError`."""
        if prompts and sampling_params.temperature and not self._is_sampling_checked:
            self._check_sampling(sampling_params)
        self._check_longest_prompts(prompts)
        return self._request_responses(prompts, sampling_params)

    def generate_choice_batches(
        self, prompts: Sequence[str], choices: Sequence[Sequence[str]], sampling_params: SamplingParams
    ) -> Iterator[dict[int, ChoiceReply]]:
        def request_choice(prompt: str, prompt_choices: Sequence[str]) -> ChoiceReply:
            (seed,) = sampling_params.compute_seeds(prompt)
            reply = self._client.request_reply(prompt, sampling_params, seed, needs_logprobs=bool(prompt_choices))
            return ChoiceReply(reply.text, estimate_choice_logprobs(reply.top_logprobs, prompt_choices))

        self._check_longest_prompts(prompts)
        jobs = [[partial(request_choice, *pair)] for pair in zip(prompts, choices, strict=True)]
        return ({index: reply for index, (reply,) in batch.items()} for batch in _run_jobs(jobs, self._concurrency))

    def score_batches(
        self,
        prompts: Iterable[str],
        choices: Iterable[Sequence[str]],
        *,
        trajectories: bool,
        whole_sequence: bool,
        best_only: bool = False,
    ) -> Iterator[dict[int, Score]]:
        prompts = check_texts("prompts", prompts)
        choice_lists = check_choices(prompts, choices)
        if trajectories or whole_sequence:
            raise CapabilityError("`trajectories` and `whole_sequence` need a local causal model, not a server.")
        self._scoring_protocol = protocol = self._scoring_protocol or find_scoring_protocol(self._client)
        if not protocol:
            raise CapabilityError(
                f"`score` needs a local causal model, or a server such as vLLM or llama.cpp. {self._client.url} did "
                "not give the log-probability of a continuation."
            )
        jobs = [[partial(protocol.score, self._client, *pair)] for pair in zip(prompts, choice_lists, strict=True)]
        batches = _run_jobs(jobs, self._concurrency if protocol.is_concurrent else 1)
        return ({index: score for index, (score,) in batch.items()} for batch in batches)

    def _check_longest_prompts(self, prompts: Sequence[str]) -> None:
        for prompt in sorted(prompts, key=len, reverse=True)[:3]:  # The server may reject the longest one.
            if len(prompt) > self._max_checked_characters:
                self._check_not_truncated(prompt)

    def _check_sampling(self, sampling_params: SamplingParams) -> None:
        probe_params = replace(sampling_params, max_new_tokens=24, stop=(), temperature=1, n=4)
        (responses,) = collect_in_order(self._request_responses([SAMPLING_PROBE], probe_params))
        if len({response.text for response in responses}) == 1:
            raise IclError(
                f"{self._client.url} ignores the temperature: four samples were the same, and a vote among them would "
                "mean nothing. Turn sampling on in the server, or send what it needs in ICL_SERVER_BODY."
            )
        self._is_sampling_checked = True

    def _check_not_truncated(self, prompt: str) -> None:
        """Check that the token count grows with the prompt. Ollama truncates a long prompt and reports success."""
        count_tokens = self._client.count_prompt_tokens
        try:
            padding_count, prompt_count, padded_count = map(count_tokens, (PADDING, prompt, PADDING + prompt))
        except PromptError:
            return
        if padding_count < prompt_count >= padded_count:
            raise IclError(
                f"{self._client.url} truncates prompts: it read {padded_count:,} tokens of one with {len(prompt):,} "
                "characters. Raise its context length (OLLAMA_CONTEXT_LENGTH for Ollama), or lower `budget`."
            )
        self._max_checked_characters = len(prompt)

    def _request_responses(self, prompts: Sequence[str], sampling_params: SamplingParams) -> ResponseBatches:
        jobs = [
            [
                partial(self._request_sample, prompt, sampling_params, seed)
                for seed in sampling_params.compute_seeds(prompt)
            ]
            for prompt in prompts
        ]
        return _run_jobs(jobs, self._concurrency)

    def _request_sample(self, prompt: str, params: SamplingParams, seed: int) -> Response:
        reply = self._client.request_reply(prompt, params, seed)
        token_count = reply.completion_tokens or estimate_token_count(reply.text)
        return Response(
            reply.text if ends_in_reasoning(reply.text) else params.truncate_at_stop(reply.text), token_count
        )


def _run_jobs(jobs: Sequence[Sequence[Callable[[], Result]]], concurrency: int) -> Iterator[dict[int, list[Result]]]:
    """Call the `jobs` of each prompt, and yield their results by prompt index. Rejections are raised at the end."""
    executor = ThreadPoolExecutor(concurrency)
    results: dict[int, dict[int, Result]] = {}
    rejections: dict[int, str] = {}
    try:
        futures = {
            executor.submit(job): (prompt_index, job_index)
            for prompt_index, prompt_jobs in enumerate(jobs)
            for job_index, job in enumerate(prompt_jobs)
        }
        for future in as_completed(futures):
            prompt_index, job_index = futures[future]
            try:
                results.setdefault(prompt_index, {})[job_index] = future.result()
            except PromptError as error:
                rejections[prompt_index] = str(error)
                if len(rejections) > concurrency:  # Stop early if the cause is not in single prompts.
                    PromptError.check_share(rejections.values(), len(jobs))
            if len(results.get(prompt_index, ())) == len(jobs[prompt_index]):
                yield {prompt_index: collect_in_order([results.pop(prompt_index)])}
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
    if rejections:
        raise PromptError(next(iter(rejections.values())), rejections)
