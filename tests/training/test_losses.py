import math

import numpy as np
import pytest
import torch

import icl
from icl.samplers.vectors import normalize_vectors
from icl.training import ceil, epr


def test_contrastive_loss_equals_the_formula():
    queries = torch.tensor([[2.0, 0], [0, 1]])
    candidates = torch.tensor([[1.0, 0], [0, 3], [1, 1]])
    first = math.log(2 * math.e**2 + 1) - 2
    second = math.log(1 + math.e**3 + math.e) - 3
    loss = epr.compute_contrastive_loss(queries, candidates, torch.tensor([0, 1]))
    assert loss.item() == pytest.approx((first + second) / 2)


def test_margin_loss_equals_the_formula_and_detaches_the_range():
    scores = torch.tensor([[3.0, 5, 1]], requires_grad=True)  # Scaled, these are 0.5, 1 and 0.
    loss = ceil.compute_margin_loss(scores)
    assert loss.item() == pytest.approx((1 / 3 + 0.5 + 0) / 2 + (2 / 3 - 0.5))
    assert torch.autograd.grad(loss, scores)[0][0].tolist() == pytest.approx([-3 / 8, 1 / 8, 1 / 4])
    assert ceil.compute_margin_loss(torch.linspace(1, 0, 50)[None]).item() == 0
    assert ceil.compute_margin_loss(torch.zeros(1, 50)).item() == pytest.approx(sum(0.02 * gap for gap in range(1, 50)))


def test_ceils_score_is_the_log_determinant_of_the_conditional_kernel():
    vectors = normalize_vectors(np.random.default_rng(0).normal(size=(12, 6)))
    subsets = ceil.draw_subsets(vectors, [np.array([0])], 5, 3, seed=0, device="cpu")

    def encode_texts(_):
        return torch.tensor(vectors[:1]) * 7

    encode_texts.device = "cpu"
    objective = ceil.MarginObjective(encode_texts, ["q"], subsets, vectors, 0.1, vectors, drift_penalty=0)
    scores = objective.compute_scores(np.array([0]))[0].numpy()
    quality = np.exp((vectors @ vectors[0] + 1) / 2 / (2 * 0.1))
    kernel = quality[:, None] * (vectors @ vectors.T + 1) / 2 * quality
    expected = [np.linalg.slogdet(kernel[np.ix_(indices, indices)])[1] for indices in subsets[0]]
    np.testing.assert_allclose(scores, expected, atol=1e-3)
    assert subsets[0, 0].tolist() == np.argsort(-vectors @ vectors[0])[1:4].tolist()
    assert len({tuple(indices) for indices in subsets[0]}) == 5


def test_label_task_candidates_depend_on_the_input_and_exclude_the_instance():
    task = icl.load_task("toy_reviews")
    candidates = epr.find_candidates(task.pool, task, 30, 5)[..., 0]
    assert len({tuple(indices) for indices in candidates}) == 30
    assert not (candidates == np.arange(30)[:, None]).any()


def test_ceils_gradient_is_that_of_the_log_determinant():
    vectors = torch.tensor(normalize_vectors(np.random.default_rng(0).normal(size=(12, 6))))
    subsets = ceil.draw_subsets(vectors.numpy(), [np.array([0])], 2, 3, seed=0, device="cpu")
    query = vectors[:1].clone().requires_grad_()

    def encode_texts(_):
        return query

    encode_texts.device = "cpu"
    objective = ceil.MarginObjective(encode_texts, ["q"], subsets, vectors.numpy(), 0.1, vectors, drift_penalty=0)
    score = objective.compute_scores(np.array([0]))[0, 1]
    members = vectors[subsets[0, 1]]
    quality = torch.exp((members @ (query[0] / query.norm()) + 1) / 2 / (2 * 0.1))
    log_determinant = torch.logdet(quality[:, None] * (members @ members.T + 1) / 2 * quality)
    gradient, expected = (torch.autograd.grad(value, query)[0] for value in (score, log_determinant))
    assert expected.norm() > 1
    torch.testing.assert_close(gradient, expected, atol=1e-3, rtol=1e-3)


def test_drift_penalty_is_the_cosine_distance_and_is_no_part_of_a_held_out_loss():
    vectors = normalize_vectors(np.random.default_rng(0).normal(size=(12, 6)))
    subsets = ceil.draw_subsets(vectors, [np.array([0])], 5, 3, seed=0, device="cpu")
    query = torch.tensor(vectors[1:2], requires_grad=True)

    def encode_texts(_):
        return query

    def compute_loss(drift_penalty):
        objective = ceil.MarginObjective(encode_texts, ["q"], subsets, vectors, 0.1, vectors, drift_penalty)
        return objective.compute_loss(np.array([0]), None).item()

    encode_texts.device = "cpu"
    assert compute_loss(3) - compute_loss(0) == pytest.approx(3 * (1 - vectors[0] @ vectors[1]))
    with torch.no_grad():
        assert compute_loss(3) == compute_loss(0)


def test_groups_hold_neighbors_and_share_subsets_that_exclude_them():
    generator = np.random.default_rng(0)
    clusters = np.arange(60) % 4
    vectors = normalize_vectors(np.eye(4)[clusters] + generator.normal(0, 0.05, (60, 4)))
    groups = ceil.group_instances(vectors, np.arange(11), 3)
    assert [sorted(group) for group in groups] == [[0, 4, 8], [1, 5, 9], [2, 6, 10], [3, 7]]
    subsets = ceil.draw_subsets(vectors, groups, 5, 4, seed=0, device="cpu")
    for group in groups:
        assert (subsets[group] == subsets[group[0]]).all()
        assert not np.isin(subsets[group], group).any()
        assert len({frozenset(subset) for subset in subsets[group[0]]}) == 5
        nearest = [index for index in np.argsort(-vectors @ vectors[group[0]]) if index not in group]
        assert subsets[group[0], 0].tolist() == nearest[:4]
