"""Which demonstrations each method selects, and in what order, on a bank with known vectors and responses."""

import re
from dataclasses import replace

import numpy as np
import pytest

import icl
from icl.dps.baselines import BASELINES
from icl.dps.context import DpsConfig, DpsContext
from icl.dps.prototypes import CachedGenerator, Prototype
from icl.dps.questions import Question
from icl.dps.synthesis import run_dps
from icl.models.executor import Executor
from tests.server import run_mock_server

POOL = tuple(icl.Example(str(angle), "1", str(angle)) for angle in (0, 10, 30, 100, 110, 130))
TASK = icl.Task("angles", "generation", "exact", POOL, ())
QUESTION = Question.from_example(icl.Example("2", "", "2"), TASK)


class AngleEncoder(icl.Encoder):
    """A text is the angle of its vector, in degrees."""

    def __init__(self):
        self.device = None

    def embed(self, texts):
        angles = np.radians([float(text) for text in texts])
        return np.stack([np.cos(angles), np.sin(angles)], axis=1)


@pytest.fixture
def build_context():
    with run_mock_server(lambda _: "The answer is 1.") as (url, _):
        cached_generator = CachedGenerator(Executor(), "float32")
        yield lambda task=TASK, **options: DpsContext(
            task, f"{url}#m", DpsConfig(**options), cached_generator, AngleEncoder()
        )


def list_demonstrations(context, method):
    (answer,) = BASELINES[method](context, [QUESTION])
    return re.findall(r"Question: (\d+)", answer.prompt)[:-1]


def test_knn_ends_with_its_nearest_question_and_mmr_begins_with_it(build_context):
    assert list_demonstrations(build_context(shots=2), "knn") == ["10", "0"]
    assert list_demonstrations(build_context(shots=2), "mmr-shots")[0] == "0"


def test_complex_cot_selects_the_rationales_with_the_most_steps(build_context):
    rationales = ["Step.\n" * step_count for step_count in (2, 5, 1, 4, 3, 1)]
    pool = tuple(replace(example, rationale=text) for example, text in zip(POOL, rationales, strict=True))
    assert list_demonstrations(build_context(replace(TASK, pool=pool), shots=2), "complex-cot") == ["100", "10"]


def test_auto_cot_selects_the_central_question_of_each_cluster(build_context):
    assert set(list_demonstrations(build_context(shots=2), "auto-cot")) == {"10", "110"}


@pytest.mark.parametrize(("variant", "weight"), [("dps-frequency", 1), ("dps-decay", (1 - 2**-3) / 3)])
def test_dps_scores_prototypes_on_the_neighbors_and_votes_by_its_rule(build_context, variant, weight):
    context = build_context(neighbours=2, responses=3)
    near, far = (Prototype(name, function=lambda _: "7") for name in ("near", "far"))
    accuracies = np.array([1.0, 1, 0, 0, 0, 0])
    bank = {near: accuracies, far: 1 - accuracies, Prototype(context.downstream): np.full(6, 0.5)}
    (answer,) = run_dps(context, bank, [near, far], [QUESTION], variant)
    assert (answer.selected, answer.votes) == (["near"], {"7": pytest.approx(np.exp(0.5) * weight)})
