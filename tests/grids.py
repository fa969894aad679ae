"""Steps on a grid: the keyword arguments of one call of `icl.run_experiments`."""

import pandas as pd

import icl
from icl.experiments.api import build_grid_requests
from icl.experiments.planner import Planner
from icl.experiments.publishing import publish_rows
from icl.models.executor import Executor

PAPER_SAMPLERS = ["random", "bm25", "topk", "dpp"]


def run_grid(grid, executor=None):
    return icl.run_experiments(**grid, executor=executor)


def plan_grid(grid):
    return list(Planner(Executor()).build_plans(build_grid_requests(**grid)).values())


def publish_grid(grid):
    return publish_rows(plan_grid(grid))


def assert_same_rows(actual, expected):
    pd.testing.assert_frame_equal(
        *(rows.drop(columns=["seconds", "selection_seconds", "run"]) for rows in (actual, expected)), atol=1e-3
    )
