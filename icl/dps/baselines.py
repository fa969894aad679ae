"""The methods that the DPS paper compares with. A chain is a step-by-step solution."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from icl.dps import wording
from icl.dps.context import Answer, DpsContext
from icl.dps.prototypes import Prototype
from icl.dps.questions import Question
from icl.dps.voting import find_majority
from icl.errors import IclError
from icl.samplers.base import Sampler
from icl.samplers.cone import ConE
from icl.samplers.mmr import MMR
from icl.samplers.random import Random
from icl.tasks.answers.reasoning import remove_reasoning

Questions = Sequence[Question]
AUTO_COT_MAX_QUESTION_WORDS = 60
AUTO_COT_MAX_CHAIN_LINES = 5


def _run_sampler(context: DpsContext, questions: Questions, sampler: Sampler, reverse: bool = False) -> list[Answer]:
    """Answer after bank questions with gold answers. `reverse` puts the first selection farthest from the question."""
    picks = sampler.select([question.key for question in questions], context.config.shots)
    picks = picks[:, ::-1] if reverse else picks
    demonstrations = [
        {index: context.bank[index].build_demonstration() for index in indices} for indices in picks.tolist()
    ]
    return context.generate_answers(questions, demonstrations)


def _run_cone(context: DpsContext, questions: Questions) -> list[Answer]:
    generator = context.cached_generator
    checkpoint = generator.resolve_checkpoint(context.downstream)
    if not generator.executor.load_prompt_tokenizer(checkpoint).is_causal:
        raise IclError(f"ConE needs log-probabilities, and {context.downstream} gives none. Remove it from `methods`.")
    prefixes = {question.key: question.build_demonstration().question for question in questions}
    sampler = ConE(
        [question.build_demonstration() for question in context.bank],
        generator.executor.load_scorer(checkpoint, generator.dtype),
        prompt_prefix=prefixes.__getitem__,
        separator=wording.SEPARATOR,
        candidates=context.config.neighbours,
        encoder=context.encoder,
    )
    return _run_sampler(context, questions, sampler, reverse=True)


def _run_cot(context: DpsContext, questions: Questions, chains: dict[int, str] | None = None) -> list[Answer]:
    """Answer step by step. `chains`, by bank index, are the demonstrations of every question."""
    demonstrations = {index: context.bank[index].build_demonstration(chain) for index, chain in (chains or {}).items()}
    return context.generate_answers(questions, [demonstrations] * len(questions), wording.STEP_BY_STEP)


def _run_complex_cot(context: DpsContext, questions: Questions) -> list[Answer]:
    """Use the chains with the most steps: the dataset's, or else the downstream model's correct ones."""
    chains = {}
    for index, question in enumerate(context.bank):
        if question.rationale:
            chains[index] = f"{question.rationale}\n{question.format_answer(question.answer)}"
    if not chains:
        for index, answer in enumerate(_run_cot(context, context.bank)):
            if context.bank[index].is_correct(answer.conclusion):
                chains[index] = remove_reasoning(answer.text)
    codec = context.cached_generator.executor.load_prompt_tokenizer(
        context.cached_generator.resolve_checkpoint(context.downstream)
    )
    token_limit = min(context.config.budget, codec.context_length) // 2  # One long chain must not displace all others.
    token_lists = codec.tokenize(
        [context.bank[index].build_demonstration(chain).demonstration for index, chain in chains.items()]
    )
    indices = [index for index, tokens in zip(chains, token_lists, strict=True) if len(tokens) < token_limit]
    indices.sort(key=lambda index: (-_count_lines(chains[index]), -len(chains[index])))
    return _run_cot(context, questions, {index: chains[index] for index in indices[: context.config.shots]})


def _run_auto_cot(context: DpsContext, questions: Questions) -> list[Answer]:
    """Use, from each cluster of the bank, the most central question with a short generated chain, correct or not."""
    answers = _run_cot(context, context.bank)
    vectors = context.encoder.embed(question.key for question in context.bank)
    chains: dict[int, str] = {}
    if cluster_count := min(context.config.shots, len(vectors)):
        from scipy.cluster.vq import kmeans2

        centers, clusters = kmeans2(vectors.astype(float), cluster_count, iter=50, minit="++", rng=context.config.seed)
        for index in np.argsort(np.linalg.norm(vectors - centers[clusters], axis=1), kind="stable").tolist():
            question = context.bank[index]
            text = remove_reasoning(answers[index].text).strip()
            if len(question.key.split()) > AUTO_COT_MAX_QUESTION_WORDS or _count_lines(text) > AUTO_COT_MAX_CHAIN_LINES:
                continue
            conclusion = answers[index].conclusion
            if conclusion and text.endswith(".") and clusters[index] not in clusters[list(chains)]:
                chain = " ".join(text.split())
                chains[index] = chain if "answer is" in chain else f"{chain} {question.format_answer(conclusion)}"
    return _run_cot(context, questions, chains)


def _count_lines(text: str) -> int:
    return len(re.findall(r".*\S.*", text))


def _run_self_consistency(context: DpsContext, questions: Questions, cot: bool) -> list[Answer]:
    prototype = Prototype(context.downstream, cot)
    samples = context.sample_responses(prototype, questions, context.config.responses)
    answers = []
    for question, responses in zip(questions, samples, strict=True):
        texts, token_counts = zip(*responses, strict=True)
        conclusions = question.extract_conclusions(texts)
        majority = find_majority(conclusions)
        prompt = context.build_prompt(prototype.model, question, prototype.guidance)
        text = texts[conclusions.index(majority)]
        answers.append(Answer(majority, text, prompt.text, prompt.tokens, sum(token_counts)))
    return answers


BASELINES: dict[str, Callable[[DpsContext, Questions], list[Answer]]] = {
    "prompting": DpsContext.generate_answers,
    "random-shots": lambda context, questions: _run_sampler(
        context, questions, Random(context.task.pool, seed=context.config.seed)
    ),
    "cot": _run_cot,
    "knn": lambda context, questions: _run_sampler(context, questions, context.neighbor_sampler),
    "mmr-shots": lambda context, questions: _run_sampler(
        context, questions, MMR(context.task.pool, encoder=context.encoder), reverse=True
    ),
    "cone": _run_cone,
    "analogy": partial(DpsContext.generate_answers, guidance=wording.ANALOGY, stop=()),
    "complex-cot": _run_complex_cot,
    "auto-cot": _run_auto_cot,
    "sc-vanilla": partial(_run_self_consistency, cot=False),
    "sc-cot": partial(_run_self_consistency, cot=True),
}
