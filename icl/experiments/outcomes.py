"""An outcome is a model's result on a prompt: the part of a row that does not depend on how the prompt was chosen."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from icl.arrays import Floats
from icl.errors import PromptError
from icl.experiments.config import EvaluationConfig
from icl.experiments.prompts import EvaluationRequest, build_evaluation_request
from icl.models.base import Model, SamplingParams
from icl.models.capabilities import ChoiceScorer, Score, Scorer
from icl.models.checkpoint import Checkpoint
from icl.models.executor import Executor
from icl.storage import versions
from icl.storage.hashing import compute_hash
from icl.storage.rows import Row, to_triangle
from icl.tasks.answers.extract import extract_answer
from icl.tasks.answers.reasoning import ends_in_reasoning, remove_reasoning
from icl.tasks.metrics import METRICS, Metric, count_bleu_ngrams
from icl.tasks.task import Example, normalize_case

Batches = Iterator[dict[int, Row]]
Requests = Sequence[EvaluationRequest]


def evaluate_queries(
    executor: Executor,
    model: Checkpoint,
    config: EvaluationConfig,
    queries: Sequence[Example],
    demonstrations: Sequence[Sequence[Example]],
    needs_trajectory: Sequence[bool],
) -> Iterator[dict[int, tuple[EvaluationRequest | None, Row]]]:
    """Yield the request and outcome of each query, by its index. One that cannot be run has only the key "error"."""
    codec = executor.load_prompt_tokenizer(model)
    requests: dict[int, EvaluationRequest] = {}
    for index, query in enumerate(queries):
        try:
            requests[index] = build_evaluation_request(
                config, demonstrations[index], query, codec, needs_trajectory[index]
            )
        except PromptError as error:
            yield {index: (None, {"error": str(error)})}
    if config.padded_batch:
        from icl.experiments.padding import compute_padded_outcomes
    compute_outcomes = compute_padded_outcomes if config.padded_batch else _load_or_compute_outcomes
    query_indices = list(requests)
    for batch in compute_outcomes(executor, model, config, list(requests.values())):
        yield {query_indices[index]: (requests[query_indices[index]], outcome) for index, outcome in batch.items()}


def get_outcome_table_name(model: Checkpoint, config: EvaluationConfig) -> str:
    settings = [config.dtype, config.metric, config.rule, config.max_new_tokens, config.full_text]
    settings += [versions.ANSWER_EXTRACTION] if config.extracts_answers else []
    return f"{config.task_key}-{compute_hash(versions.PROTOCOL, model.revision, settings)}"


def _load_or_compute_outcomes(
    executor: Executor, checkpoint: Checkpoint, config: EvaluationConfig, requests: Requests
) -> Batches:
    """A prompt that any experiment has run is not run again. One that a server rejects is not cached."""
    indices_by_key: dict[str, list[int]] = defaultdict(list)
    requests_by_key: dict[str, EvaluationRequest] = {}
    rejections: dict[str, Row] = {}

    def get_key(request: EvaluationRequest) -> str:
        return compute_hash(request.prompt.text, request.query.id)

    def compute_batches(missing: Requests) -> Batches:
        groups = defaultdict(list)
        for index, request in enumerate(missing):
            groups[request.needs_trajectory, request.max_new_tokens].append(index)
        model = executor.load_model(checkpoint, config.dtype)
        for indices in groups.values():
            try:
                for batch in _add_seconds(_compute_outcomes(model, config, [missing[index] for index in indices])):
                    yield {indices[index]: outcome for index, outcome in batch.items()}
            except PromptError as error:
                if not error.reasons:
                    raise
                for index, reason in error.reasons.items():
                    rejections[get_key(missing[indices[index]])] = {"error": reason}

    for index, request in enumerate(requests):
        key = get_key(request)
        indices_by_key[key].append(index)
        if key not in requests_by_key or request.needs_trajectory:
            requests_by_key[key] = request
    table = executor.cache.get_table("prompts", get_outcome_table_name(checkpoint, config))
    for batch in table.load_or_compute(
        requests_by_key, compute_batches, lambda request, outcome: outcome["trajectory"] or not request.needs_trajectory
    ):
        yield {index: outcome for key, outcome in batch.items() for index in indices_by_key[key]}
    if rejections:
        yield {index: outcome for key, outcome in rejections.items() for index in indices_by_key[key]}


def _add_seconds(batches: Batches) -> Batches:
    start_time = time.perf_counter()
    for batch in batches:
        seconds = (time.perf_counter() - start_time) / len(batch)
        yield {index: outcome | {"seconds": seconds} for index, outcome in batch.items()}
        start_time = time.perf_counter()


def _compute_outcomes(model: Model, config: EvaluationConfig, requests: Requests) -> Batches:
    """All of `requests` agree in `needs_trajectory` and `max_new_tokens`."""
    metric = METRICS[config.metric]
    if config.rule and isinstance(model, ChoiceScorer) and (model.codec.is_causal or not config.chat):
        return _score_choices(model, config.rule, requests, config.full_text is False)
    if isinstance(model, Scorer):
        return _generate_answers(model, metric, requests, bool(config.full_text))
    return _generate_replies(model, metric, requests)


def _score_choices(model: ChoiceScorer, rule: str, requests: Requests, best_only: bool) -> Batches:
    for batch in model.score_batches(
        [request.prompt.text for request in requests],
        [request.continuations for request in requests],
        trajectories=requests[0].needs_trajectory,
        whole_sequence=rule == "sequence",
        best_only=best_only,
    ):
        yield {index: _describe_score(score, requests[index].query, rule) for index, score in batch.items()}


def _generate_answers(model: Scorer, metric: Metric, requests: Requests, full_text: bool) -> Batches:
    for batch in model.generate_batches_with_reference(
        [request.prompt.text for request in requests],
        [request.continuations[0] for request in requests],
        [None if full_text else partial(metric.could_match, answers=request.gold_answers) for request in requests],
        sampling_params=SamplingParams(requests[0].max_new_tokens, [requests[0].query.layout.stop]),
        trajectories=requests[0].needs_trajectory,
    ):
        yield {
            index: _describe_prompt(completion.prompt_tokens, completion.trajectory)
            | _describe_text(completion.text, requests[index], metric, completion.abandoned)
            | {"gold_logprob": completion.answer_logprob, "gold_tokens": completion.answer_tokens}
            for index, completion in batch.items()
        }


def _generate_replies(model: Model, metric: Metric, requests: Requests) -> Batches:
    """For a model that cannot score a given continuation."""
    prompts = [request.prompt.text for request in requests]
    choice_lists = [request.query.choices for request in requests]
    for batch in model.generate_choice_batches(prompts, choice_lists, SamplingParams(requests[0].max_new_tokens)):
        outcomes = {}
        for index, (reply, logprobs) in batch.items():
            request = requests[index]
            query = request.query
            last_line = query.question.rpartition("\n")[2]  # Some models repeat it.
            text = remove_reasoning(reply).strip().removeprefix(last_line)
            outcome = _describe_prompt(request.prompt.tokens, None) | {"reasoning_truncated": ends_in_reasoning(reply)}
            if query.choices:
                outcome |= _describe_chosen_reply(text, logprobs, query)
            else:
                outcome |= _describe_text(text.strip().partition(query.layout.stop)[0], request, metric, False)
            outcomes[index] = outcome
        yield outcomes


def _describe_chosen_reply(text: str, logprobs: Floats | None, query: Example) -> Row:
    """The prediction is the choice that `text` names. If it names none, it is the likeliest, or else no answer."""
    label = extract_answer(text, "label", query.choices)
    prediction = query.choices.index(label) if label else None
    if logprobs is None or (label and not normalize_case(text).startswith(normalize_case(label))):
        # The probabilities of a reply's first tokens say nothing of a choice that it names later.
        return describe_choice(query, prediction) | {"output": text, "answered": bool(label)}
    score = Score(logprobs, lengths=np.ones(len(logprobs), dtype=np.intp), prompt_tokens=0)
    outcome = describe_choice(query, score.best("sum") if prediction is None else prediction)
    return outcome | _describe_logprobs(score, outcome["gold"]) | {"output": text, "answered": True}


def describe_choice(query: Example, prediction: int | None) -> Row:
    """An unlabeled query has no gold answer."""
    gold = query.choices.index(query.answer) if query.answer in query.choices else None
    is_correct = prediction is not None and query.choices[prediction] == query.answer
    return {"correct": is_correct, "gold": gold, "prediction": prediction}


def _describe_score(score: Score, query: Example, rule: str) -> Row:
    outcome = _describe_prompt(score.prompt_tokens, score.trajectory) | describe_choice(query, score.best(rule))
    return outcome | _describe_logprobs(score, outcome["gold"])


def _describe_logprobs(score: Score, gold: int | None) -> Row:
    outcome: Row = {}
    if gold is not None:
        outcome = {"gold_logprob": float(score.logprobs[gold]), "gold_tokens": int(score.lengths[gold])}
    return outcome | {
        "logprobs": score.logprobs.tolist(),
        "lengths": score.lengths.tolist(),
        "prompt_logprob": score.prompt_logprob,
    }


def _describe_text(text: str, request: EvaluationRequest, metric: Metric, stopped_early: bool) -> Row:
    return {
        "correct": not stopped_early and metric.is_match(text, request.gold_answers),
        "output": text.strip(),
        "abandoned": stopped_early,
        "bleu_counts": count_bleu_ngrams(text, request.query.answer) if metric.needs_text else None,
    }


def _describe_prompt(prompt_tokens: int, trajectory: Floats | None) -> Row:
    return {"prompt_tokens": prompt_tokens, "trajectory": None if trajectory is None else to_triangle(trajectory)}
