from collections import Counter

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

import icl
from icl.models.engine.base import EngineOutput
from icl.models.engine.drafts import find_draft
from icl.models.engine.eager import EagerKVCache
from icl.tasks.metrics import METRICS
from tests import plain, tiny


@pytest.mark.parametrize(("name", "packed"), tiny.ENGINE_CASES)
def test_greedy_text_matches_reference_for_any_draft(name, packed):
    lm = tiny.build_model(name, packed=packed)
    model = tiny.build_reference_model(name)
    tokenizer = tiny.build_tokenizer()
    prompts, answers = tiny.build_prompts("toy_commands", (1, 0) if name == "mamba" else (13, 0, 2))
    expected = [plain.generate_greedy_text(model, tokenizer, prompt, 12) for prompt in prompts]
    assert lm.generate(prompts, 12) == expected
    for drafts in (expected, [text[:9] + " the attic" for text in expected], [answer for (answer,) in answers]):
        attempts = lm.attempt(prompts, drafts, 12, trajectories=True)
        assert [attempt.text for attempt in attempts] == expected
    for prompt, answer, attempt in zip(prompts, answers, attempts, strict=True):
        (expected_logprob,) = plain.compute_choice_logprobs(model, tokenizer, prompt, answer)
        assert attempt.answer_logprob == pytest.approx(expected_logprob, abs=1e-3)
        np.testing.assert_allclose(attempt.trajectory, plain.compute_trajectory(model, tokenizer, prompt), atol=1e-4)


@pytest.mark.parametrize(("name", "packed"), tiny.ENGINE_CASES)
def test_shared_prefix_runs_once_and_preserves_texts(name, packed):
    lm = tiny.build_model(name, packed=packed)
    (shared_prefix,), _ = tiny.build_prompts("toy_commands", (3,))
    prompts = [shared_prefix, shared_prefix + "at 7", shared_prefix + "switch the fan"]
    unbatched = [lm.generate([prompt], 6) + lm.sample([prompt], 2, max_new_tokens=6) for prompt in prompts]
    passes = record_jobs(lm)
    greedy = lm.generate(prompts, 6)
    assert sum(len(job.prefix) for jobs in passes for job in jobs) < 2 * len(next(lm.codec.encode([shared_prefix])))
    assert list(map(list, zip(greedy, lm.sample(prompts, 2, max_new_tokens=6), strict=True))) == unbatched


def test_drafts_reduce_forward_passes_of_pretrained_model():
    name = "EleutherAI/gpt-neo-125m"
    lm = icl.load_model(name, device="cpu")
    model = AutoModelForCausalLM.from_pretrained(name)
    line = "at 7 turn the attic fan off\tat(7,switch(attic.fan,off))\n"
    prompt = line + line.replace("7", "9") + "at 4 turn the attic fan off\t"
    passes = record_jobs(lm)
    (text,) = lm.generate([prompt], 30, ["\n"])
    assert text == plain.generate_greedy_text(model, lm.codec.tokenizer, prompt, 30, ["\n"])
    assert len(passes) < len(lm.codec.tokenizer.encode(text)) - 3


def record_jobs(lm):
    passes = []
    run_jobs = lm.engine.run_jobs
    lm.engine.run_jobs = lambda jobs: passes.append(list(jobs)) or run_jobs(jobs)
    return passes


class ScriptedEngine:
    """An engine that generates `tokens` after any prompt of `prompt_length` tokens."""

    packs_continuations = True

    def __init__(self, prompt_length, tokens):
        self.prompt_length = prompt_length
        self.tokens = [*tokens, *[0] * 99]

    def create_cache(self, *_):
        return EagerKVCache()

    def prepare_decoding_step(self, _):
        pass

    def compute_logits(self, states):
        return torch.nn.functional.one_hot(states, tiny.VOCABULARY_SIZE).float()

    def run_jobs(self, jobs):
        states = []
        for job in jobs:
            job.cache.tokens += job.prefix
            job.cache.continuation = job.continuations[0]
            states += self.tokens[len(job.cache.tokens) - self.prompt_length :][: job.state_count]
        return EngineOutput(torch.tensor(states), [None] * len(jobs))


def build_scripted_model(*pieces):
    """Return a model that continues "Q:\\t" with `pieces`, which are tokenized separately."""
    lm = tiny.build_model()
    tokenizer = tiny.build_tokenizer()
    tokens = [token for piece in pieces for token in tokenizer.encode(piece)]
    lm.engine = ScriptedEngine(len(tokenizer.encode("Q:\t")), tokens)
    return lm


def attempt_with_early_stop(lm, answer, stop="\n"):
    def could_match(_, text):
        return METRICS["exact"].could_match(text, [answer])

    (attempt,) = lm.attempt(["Q:\t"], [answer + stop], 50, [stop], could_match=could_match)
    return attempt


@pytest.mark.parametrize(
    ("pieces", "answer", "stop"),
    [
        (["the", " kit", "chen", "\n"], "the kitchen", "\n"),
        ([" ", "the kitchen", " ", "\n"], "the kitchen", "\n"),
        (["the", " ", "kitchen €5 é", "\n"], "the kitchen €5 é", "\n"),
        (["t", "he", "#", "#", "more"], "the", "##"),
        (["t", "he kitchen"], "the kitchen", "\n"),
    ],
)
def test_answer_with_different_tokenization_still_matches(pieces, answer, stop):
    attempt = attempt_with_early_stop(build_scripted_model(*pieces), answer, stop)
    assert (attempt.text.strip(), attempt.abandoned) == (answer, False)


def test_decoding_stops_early_once_text_cannot_match():
    lm = build_scripted_model("the attic is a long way up\n")
    passes = record_jobs(lm)
    attempt = attempt_with_early_stop(lm, "the kitchen")
    assert (attempt.text, attempt.abandoned, len(passes)) == ("the attic", True, 1)
    assert attempt_with_early_stop(build_scripted_model("the kitchen fan\n"), "the kitchen").text == "the kitchen fan"
    assert lm.attempt(["Q:\t"], ["the kitchen\n"], 50, ["\n"])[0].text == "the attic is a long way up"


def test_generation_ends_at_stop_string_eos_or_token_limit():
    lm = build_scripted_model("find the attic lamp", tiny.EOS_TOKEN, "more")
    assert lm.generate(["Q:\t"]) == ["find the attic lamp"]
    assert lm.generate(["Q:\t"], stop=["lamp", "e at"]) == ["find th"]
    assert build_scripted_model("a", "b", "c").generate(["Q:\t"], 2) == ["ab"]
    assert build_scripted_model("a", "b", "c").attempt(["Q:\t"], ["abc"], 2)[0].text == "ab"


def test_long_draft_stops_at_same_token_as_stepwise_decoding():
    lm = build_scripted_model("the attic lamp")
    stop = [" attic", "e attic lamp"]
    assert lm.attempt(["Q:\t"], ["the attic lamp"], 20, stop)[0].text == lm.generate(["Q:\t"], 20, stop)[0] == "the"


def test_finished_sequences_leave_batch_and_cache_limit_holds(monkeypatch):
    lm = tiny.build_model()
    prompts, _ = tiny.build_prompts("toy_commands", (1, 2, 3, 1, 2, 3))
    prompts = [f"{index} {prompt}" for index, prompt in enumerate(prompts)]
    expected = [
        plain.generate_greedy_text(tiny.build_reference_model("gpt_neo"), tiny.build_tokenizer(), prompt, 15, ["e"])
        for prompt in prompts
    ]
    passes = record_jobs(lm)
    assert lm.generate(prompts, 15, ["e"]) == expected
    assert len(passes[0]) == 6 > len(passes[-1])
    max_cache_bytes = 200 * lm.dimensions.cache_elements_per_token * 4
    monkeypatch.setattr("icl.models.local.get_max_cache_bytes", lambda _: max_cache_bytes)
    passes.clear()
    assert lm.generate(prompts, 15, ["e"]) == expected
    assert max(sum(job.cache.capacity for job in jobs) for jobs in passes) <= 200


def test_find_draft_continues_longest_match():
    assert find_draft(np.array([1, 2, 3, 4, 5, 6, 9, 3, 7, 1, 2, 3]), limit=9) == [4, 5, 6]
    assert find_draft(np.array([1, 2, 3, 4, 5, 6, 1, 2, 3]), limit=1) == [4]
    assert find_draft(np.array([1, 2, 3]), limit=9) == []


@pytest.mark.parametrize("name", ["gpt_neo", "mistral"])
def test_samples_share_prefill_and_are_independent_of_batch_and_engine(name):
    lm = tiny.build_model(name)
    prompts, _ = tiny.build_prompts(shots=(3, 1, 2))
    prompts = [f"{index} {prompt}" for index, prompt in enumerate(prompts)]
    passes = record_jobs(lm)
    samples = lm.sample(prompts, 3, max_new_tokens=6, seed=1)
    assert sum(len(job.prefix) > 1 for jobs in passes for job in jobs) == len(prompts)
    assert all(len(set(texts)) == 3 for texts in samples)
    assert lm.sample(prompts[1:2], 2, max_new_tokens=6, seed=1) == [samples[1][:2]]
    assert tiny.build_model(name, packed=False).sample(prompts, 3, max_new_tokens=6, seed=1) == samples
    assert lm.sample(prompts, 3, max_new_tokens=6, seed=2) != samples
    assert lm.sample(prompts, 2, 1e-5, 6) == [[text] * 2 for text in lm.generate(prompts, 6)]


def test_samples_follow_tempered_distribution():
    tokenizer = tiny.build_tokenizer()
    logits = tiny.build_reference_model("gpt_neo")(torch.tensor([tokenizer.encode("The film")])).logits[0, -1].detach()
    expected = Counter()
    for token, probability in enumerate((logits / 0.3).softmax(dim=-1).tolist()):
        expected[tokenizer.decode([token], skip_special_tokens=True)] += probability
    counts = Counter(tiny.build_model().sample(["The film"], 2000, 0.3, max_new_tokens=1)[0])
    for text, probability in expected.most_common(3):
        assert counts[text] / 2000 == pytest.approx(probability, abs=0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda lm: lm.generate(["a"], stop="\n"), "`stop` must be a list"),
        (lambda lm: lm.generate(["a"], stop=[""]), "`stop` must not contain an empty string"),
        (lambda lm: lm.generate(["a"], 0), "`max_new_tokens` must be an integer >= 1, got 0"),
        (lambda lm: lm.generate(["~" * 1000], 100), "needs 100 more.*context is 1024"),
        (lambda lm: lm.sample(["a"], temperature=0), "use `generate`"),
        (lambda lm: lm.sample(["a"], n=0), "`n` must be >= 1, got 0"),
        (lambda lm: lm.attempt(["a"], []), "one answer for each prompt"),
    ],
)
def test_generation_raises_on_invalid_arguments(call, message):
    with pytest.raises(icl.IclError, match=message):
        call(tiny.build_model())
