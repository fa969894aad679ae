from dataclasses import replace

import numpy as np
import pytest
import torch

import icl
from icl.models.checkpoint import MINILM
from icl.models.local import LocalModel
from icl.training import ceil, teacher, trainable_encoder

TASK = icl.load_task("toy_notices")


@pytest.fixture
def recipe(model_directory, encoder_directory):
    return {
        "instances": 20,
        "candidates": 3,
        "subsets": 3,
        "subset_size": 2,
        "batch": 8,
        "held_out": 0.2,
        "check_every": 2,
        "warmup": 1,
        "teacher": model_directory,
        "encoder": encoder_directory,
        "epr_epochs": 4,
        "ceil_epochs": 4,
        "learning_rate": 1e-3,
    }


def test_trained_samplers_outperform_the_untrained_encoder(monkeypatch, model_directory):
    """The encoder is real. The teacher is a stub that prefers demonstrations with the instance's label."""

    def score_label_matches(_, examples, subsets):
        answers = np.array([example.answer for example in examples])
        return (answers[subsets] == answers[: len(subsets), None, None]).mean(axis=2)

    def compute_label_precision(sampler):
        picks = sampler.select([query.key for query in TASK.queries], 4)
        answers = np.array([example.answer for example in TASK.pool])
        return np.mean(answers[picks] == [[query.answer] for query in TASK.queries])

    monkeypatch.setattr(teacher.Teacher, "compute_scores", score_label_matches)
    recipe = {
        "teacher": model_directory,
        "instances": 120,
        "candidates": 30,
        "epr_epochs": 8,
        "ceil_epochs": 8,
        "warmup": 2,
    }
    recipe |= {"learning_rate": 1e-3, "check_every": 3, "batch": 32, "subsets": 6, "subset_size": 3}
    epr = icl.EPR(TASK.pool, icl.train_sampler("epr", TASK, **recipe))
    reranker = icl.CEIL(TASK.pool, icl.train_sampler("ceil", TASK, scale=0.01, **recipe))
    encoder = icl.Encoder(MINILM)
    assert compute_label_precision(epr) > compute_label_precision(icl.TopK(TASK.pool, encoder=encoder)) + 0.3
    untrained_precision = compute_label_precision(icl.DPP(TASK.pool, scale=0.01, encoder=encoder))
    assert compute_label_precision(reranker) > untrained_precision + 0.3


@pytest.mark.parametrize("interrupted_step", [3, 7, 13])
def test_an_interrupted_training_resumes_to_the_same_weights(recipe, tmp_path, monkeypatch, interrupted_step):
    recipe["reranks"] = False  # EPR's stage has the first 8 steps.
    uninterrupted = icl.train_sampler("ceil", TASK, **recipe)
    steps = []
    original_step = torch.optim.AdamW.step

    def step_or_interrupt(self):
        steps.append(1)
        if len(steps) == interrupted_step:
            raise KeyboardInterrupt
        original_step(self)

    monkeypatch.setenv("ICL_HOME", str(tmp_path / "other"))
    monkeypatch.setattr(torch.optim.AdamW, "step", step_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        icl.train_sampler("ceil", TASK, **recipe)
    resumed = icl.train_sampler("ceil", TASK, **recipe)
    assert (resumed.hash, resumed.report, len(steps)) == (uninterrupted.hash, uninterrupted.report, 16 + 1)
    assert uninterrupted.pool_side != uninterrupted.query_side


def test_training_excludes_queries_and_reuses_teacher_scores_across_scales(recipe, monkeypatch):
    embedded = []
    scored = []
    original_call = trainable_encoder.TrainableEncoder.__call__
    original_score_batches = LocalModel.score_batches

    def record_and_embed(self, texts):
        embedded.extend(texts)
        return original_call(self, texts)

    def record_and_score(self, prompts, *args, **kwargs):
        scored.extend(prompts)
        return original_score_batches(self, prompts, *args, **kwargs)

    monkeypatch.setattr(trainable_encoder.TrainableEncoder, "__call__", record_and_embed)
    monkeypatch.setattr(LocalModel, "score_batches", record_and_score)
    overlapping_task = replace(TASK, pool=(*TASK.queries[:10], *TASK.pool))
    first = icl.train_sampler("ceil", overlapping_task, scale=0.1, **recipe)
    second = icl.train_sampler("ceil", overlapping_task, scale=1.0, **recipe)
    assert (first.report.scale, second.report.scale, second.query_side) == (0.1, 1.0, first.query_side)
    retrained = icl.train_sampler("ceil", overlapping_task, scale=1.0, training_scale=None, **recipe)
    assert retrained.query_side != first.query_side
    assert len(scored) == 20 * 3
    icl.train_sampler("epr", overlapping_task, **recipe)
    assert not any(query.key in text for query in TASK.queries for text in {*embedded, *scored})


def test_a_saved_sampler_works_on_another_pool(recipe, tmp_path):
    trained = icl.train_sampler("ceil", TASK, **recipe)
    other_task = icl.load_task("toy_sums")
    trained.save(tmp_path / "mine.safetensors")
    loaded = icl.Trained.load(tmp_path / "mine.safetensors")
    texts = [query.key for query in other_task.queries[:5]]
    assert (loaded.hash, loaded.report.recipe.instances) == (trained.hash, 20)
    assert (
        icl.CEIL(other_task.pool, loaded).select(texts, 4).tolist()
        == icl.CEIL(other_task.pool, trained).select(texts, 4).tolist()
    )
    (tmp_path / "mine.safetensors").write_bytes(b"damaged")
    with pytest.raises(icl.IclError, match=r"Cannot read .*mine.safetensors"):
        icl.Trained.load(tmp_path / "mine.safetensors")


def test_test_instances_reach_neither_a_step_nor_the_choice_of_one(recipe, monkeypatch):
    loss_instances = set()
    original_compute_loss = ceil.MarginObjective.compute_loss

    def record_and_compute(self, instances, generator):
        loss_instances.update(instances.tolist())
        return original_compute_loss(self, instances, generator)

    monkeypatch.setattr(ceil.MarginObjective, "compute_loss", record_and_compute)
    report = icl.train_sampler("ceil", TASK, group_size=2, **recipe).report
    assert loss_instances == set(range(4, 20))
    assert len(report.before) == len(report.after) == 2  # The first four instances, in groups of two.


def test_reranker_equals_the_dpp_on_the_untrained_neighbors_with_their_answers(recipe, monkeypatch):
    monkeypatch.setattr("icl.samplers.trained.CANDIDATE_COUNT", 10)
    trained = icl.train_sampler("ceil", TASK, answer_weight=1.5, **recipe)
    encoder = icl.Encoder(trained.encoder)
    query_encoder = icl.Encoder(trained.encoder, fine_tuned_weights=trained.query_side)
    texts = [query.key for query in TASK.queries[:5]]
    vectors = encoder.embed(row.key for row in TASK.pool) + 1.5 * encoder.embed(row.answer for row in TASK.pool)
    neighbors = icl.TopK(TASK.pool, encoder=encoder).select(texts, 10)
    expected = [
        indices[icl.greedy_dpp([query], vectors[indices], 4, scale=0.3)[0]].tolist()
        for query, indices in zip(query_encoder.embed(texts), neighbors, strict=True)
    ]
    assert icl.CEIL(TASK.pool, trained).with_scale(0.3).select(texts, 4).tolist() == expected
    assert sorted(icl.CEIL(TASK.pool[:6], trained).select(texts[:1], 4, excluded=[[0, 3]])[0]) == [1, 2, 4, 5]


@pytest.mark.parametrize(("sign", "expected_scale"), [(1, 0.01), (-1, 1.0)])
def test_default_scale_is_the_one_that_the_teacher_prefers(recipe, monkeypatch, sign, expected_scale):
    """The teacher is a stub that prefers relevant demonstrations, or irrelevant ones."""
    first_instances = []

    def score_relevance(_, examples, subsets, first_instance=0):
        first_instances.append(first_instance)
        vectors = icl.Encoder(MINILM).embed(example.key for example in examples)
        return sign * np.einsum("qd,qskd->qs", vectors[first_instance:][: len(subsets)], vectors[subsets])

    monkeypatch.setattr(teacher.Teacher, "compute_scores", score_relevance)
    recipe |= {"encoder": MINILM, "instances": 60, "subset_size": 4, "ceil_epochs": 0}
    assert icl.train_sampler("ceil", TASK, **recipe).report.scale == expected_scale
    assert first_instances == [0, 12, 12, 12]  # The held-out instances follow the 12 test instances.


def test_reranker_takes_as_many_steps_on_a_small_pool(recipe):
    recipe |= {"instances": 40, "ceil_epochs": 1, "batch": 4, "patience": 9}
    tasks = [replace(TASK, pool=TASK.pool[:size]) for size in (20, 40)]
    assert [icl.train_sampler("ceil", task, scale=1, **recipe).report.curve[-1].step for task in tasks] == [6, 6]
