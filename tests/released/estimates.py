"""The point estimates of each published chapter, under the names of `estimates.csv`."""

from icl import analysis
from tests.notebooks.execution import run_chapter


def list_q1_estimates(variables):
    for (task, method), means in variables["means"].iterrows():
        yield from ((f"{column}/{task}/{variables['page'].get_title(method)}", means[column]) for column in means.index)
    for measure, intervals in variables["r"].items():
        yield from ((f"r/{task}/{measure}", r) for task, r in intervals["estimate"].items())


def list_q2_estimates(variables):
    yield from ((f"loss/{sampler}", loss) for sampler, loss in variables["losses"]["points"].items())
    for (target, sampler, source), score in variables["scores"][0].items():
        yield f"score/{sampler}/{source}/{target}", score


def list_q3_estimates(variables):
    yield "r/volume/diversity effect", variables["links"].loc[variables["MAIN"], "random"][0]
    yield "r/volume/log length", variables["with_length"]["estimate"]
    for (task, signal), mean in variables["means"][0].xs("random", level="sampler").items():
        yield f"{signal}/{task}", mean


def list_lrpg_estimates(variables):
    names = ["dpp", *(f"ceil from {source}" for source in variables["ceil_scores"])]
    sweeps = [variables["scores"], *variables["ceil_scores"].values()]
    for name, scores, claims in zip(names, sweeps, variables["claims"].values(), strict=True):
        yield from ((f"gain/{name}/{claim}", gain) for claim, gain in claims["points"].items())
        yield from ((f"score/{name}/{task}/{scale:g}", score) for (task, scale), score in scores[0].items())
    if variables["choice_tasks"]:
        yield from (
            (f"answers changed by padding/{task}", share) for task, share in variables["different"]["estimate"].items()
        )


def list_dps_estimates(variables):
    scores = analysis.bootstrap_means(variables["recorded_votes"], "score", by="method")[0]
    for task in variables["recorded"]:
        yield from (
            (f"recorded/{task}/{name}", score) for name, score in scores.xs(variables["page"].get_title(task)).items()
        )


def list_your_task_estimates(variables):
    accuracies = variables["summary"]["accuracy"]
    return ((f"accuracy/{method.removesuffix(', 8 shots')}", accuracy) for method, accuracy in accuracies.items())


ESTIMATORS = {
    "q1_correlations": list_q1_estimates,
    "q2_heatmaps": list_q2_estimates,
    "q3_geometry": list_q3_estimates,
    "lrpg_tables": list_lrpg_estimates,
    "dps_benchmarks": list_dps_estimates,
    "your_task": list_your_task_estimates,
}
RERUN_CHANGES = {
    "q1_correlations": {},
    "q3_geometry": {"trained": False},
    "lrpg_tables": {"scales": [0.05], "show_design": False, "padded_queries": 0, "trained_on": []},
}
"""The parameters of the released book's pages on a second model."""
RELEASED_SIZES = {"lrpg_tables": {"policy_queries": 200, "padded_queries": 48}}
"""The parameters whose defaults have since grown."""


def compute_estimates(page):
    """Return the estimates of `page`, which is a chapter's name, followed by `-TITLE` for a rerun."""
    chapter, _, rerun_title = page.partition("-")
    changes = RERUN_CHANGES[chapter] | {"model": f"HuggingFaceTB/{rerun_title}", "queries": 50} if rerun_title else {}
    changes = RELEASED_SIZES.get(chapter, {}) | changes
    return {key: float(value) for key, value in ESTIMATORS[chapter](run_chapter(chapter, **changes))}
