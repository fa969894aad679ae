# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Which effects grow with the model?
#
# The other chapters decide each claim on one small model. This one repeats their main measurements on a *ladder* of
# models, side by side. It compares three ways to select the solved examples in a prompt: *Random*, *TopK* (those most
# like the input) and the *DPP*, whose *scale* sets how much they also differ from one another. The [analysis
# plan](plan.md) asks for SmolLM2 at 135M and 360M with 200 queries a task, and at 1.7B with 300 on four tasks. A model
# that is missing below has not been measured to that size.

# %% [markdown]
# ## The measurement
#
# Every model answers the same queries after the same demonstrations. A task's *scale effect* is the DPP's result at ten
# times the base scale less TopK's: what more diversity does, with the relevance that it costs. A *large* model runs only
# Random and those two. Effects are in nats of the gold answer's log-probability, and in points of the task's score.

# %% tags=["experiments"]
import pandas as pd

import icl
from icl.reporting import Dtype, IntAboveOne, IntOrAll, ListOf, ModelName, NonEmptyListOf, NonEmptyTaskList
from icl.reporting import NonNegativeInt, Page, PositiveFloat, PositiveInt, TaskList

# %% tags=["parameters"]
# Parameters
# fmt: off
tasks: NonEmptyTaskList = [
    "sst5", "mrpc", "qnli", "mnli", "commonsense_qa", "swag",
    "web_questions", "geoquery", "nl2bash", "break", "mtop", "smcalflow",
]  # names, or files of your own
models: NonEmptyListOf[ModelName] = [
    "EleutherAI/gpt-neo-125m", "HuggingFaceTB/SmolLM2-135M",
]  # the models that run every sampler on every task
queries: IntOrAll = 50  # queries for each of their experiments, or "all"
large_models: ListOf[ModelName] = []  # the models that run three samplers on large_tasks
large_tasks: TaskList = ["sst5", "commonsense_qa", "swag", "mtop"]  # of which those among tasks are run
large_queries: IntOrAll = 300  # queries for each experiment of a large model
size_contrast: ListOf[ModelName] = []  # a smaller and a larger of those models, whose effects are compared
trajectories: IntAboveOne = 50  # Random's prompts behind each mean volume
query_trajectories: IntAboveOne = 200  # the most prompts of the DPP whose volume is set against their query's gain
dims: IntAboveOne = 4  # the dimension of the hull, at most 8
dtype: Dtype = "float32"  # the models' precision: float32, bfloat16, float16 or auto
encoder: ModelName = "google-bert/bert-base-uncased"  # the encoder for TopK, DPP, relevance and diversity
shots: IntAboveOne = 8  # demonstrations for each query, of which diversity needs two
budget: PositiveInt = 1600  # tokens for the demonstrations and the query
seed: NonNegativeInt = 43  # the seed of all that is random
scale: PositiveFloat = 0.05  # the DPP's base scale
pool_size: IntOrAll = 2000  # examples kept of each pool, or "all"
max_new_tokens: PositiveInt = 300  # the token limit of generated text
# fmt: on

# %% tags=["experiments", "nbval-ignore-output"]
page = Page(globals())
if size_contrast and (len(size_contrast) != 2 or not set(size_contrast) <= {*models, *large_models}):
    raise icl.IclError(f"`size_contrast` must name two of `models` and `large_models`, got {size_contrast}.")
generation_tasks = [task for task in tasks if icl.get_task_config(task).kind == "generation"]
choice_tasks = [task for task in tasks if task not in generation_tasks]
DPP_LOW, DPP_BASE, DPP_HIGH = (f"dpp(scale={value})" for value in icl.list_candidate_scales(scale))


def run(tasks, samplers, models, **changes):
    return icl.run_experiments(
        tasks if models else [], samplers, models or None, **page.options | {"trajectories": 0} | changes
    )


parts = [
    run(choice_tasks, ["random"], models, trajectories=trajectories),
    run(choice_tasks, [DPP_BASE], models, trajectories=query_trajectories),
    run(generation_tasks, ["random", DPP_BASE], models),
    run(tasks, ["bm25", "topk", DPP_LOW, DPP_HIGH], models),
    run(
        [task for task in large_tasks if task in tasks],
        ["random", "topk", DPP_HIGH],
        [name for name in large_models if name not in models],
        queries=large_queries,
    ),
]

# %% [markdown]
# ## What the models can do
#
# An effect means little on a task that a model has not taken up.

# %%
from icl import analysis, reporting

task_order = pd.Index(map(str, tasks))
results = pd.concat(parts, ignore_index=True).sort_values("task", key=task_order.get_indexer, kind="stable")
results_by_model = {name: rows for name in [*models, *large_models] if len(rows := results.query("model == @name"))}
scores = {name: analysis.bootstrap_means(rows, "score", by="method")[0] for name, rows in results_by_model.items()}
scores = pd.concat(scores, names=["model"]).unstack("method", sort=False)[["topk", "random"]]
page.show_table(scores, "The score under TopK, with that under Random in parentheses.", pivot="model")

# %% [markdown]
# ## The models side by side

# %%
CONTRASTS = {"TopK less Random": ("topk", "random"), "the scale effect": (DPP_HIGH, "topk")}
effects = {
    (contrast, name): analysis.bootstrap_effects(rows, *methods)
    for contrast, methods in CONTRASTS.items()
    for name, rows in results_by_model.items()
}
by_task = pd.concat({key: value.summarize() for key, value in effects.items()}, names=["contrast", "model"])

# %% tags=["hide-input"]
figure, axes = reporting.create_figure(2, height=1 + 0.36 * len(tasks))
for contrast, ax in zip(CONTRASTS, axes, strict=True):
    reporting.plot_effects(ax, page.add_titles(by_task.xs(contrast)))
    ax.set_title(contrast)
    ax.label_outer()
reporting.merge_legends(figure)
page.show_figure(
    figure,
    "What the nearest examples gain over random ones, and what more diversity then does (the scale effect). Where the "
    "markers of a task lie together, the effect does not depend on the model. The gray band is too small to matter.",
    is_leading=True,
)

# %%
for contrast in CONTRASTS:
    table = by_task.xs(contrast).drop(columns=["queries", "outcome"])
    page.show_table(table, f"In nats, with points in parentheses: {contrast}.", reporting.EFFECT_FORMATS, pivot="model")

# %% [markdown]
# Every sampler has the same baseline here, so the lines of one model and group of tasks rank the samplers.

# %%
GROUPS = {"choice tasks": choice_tasks, "generation tasks": generation_tasks}
SAMPLERS = ["bm25", "topk", DPP_LOW, DPP_BASE, DPP_HIGH]
gains = {
    (name, method): analysis.bootstrap_effects(results_by_model[name], method, "random")
    .average_tasks(GROUPS)
    .summarize(len(SAMPLERS))
    for name in models
    for method in SAMPLERS
}
gains = pd.concat(gains, names=["model", "method"]).reorder_levels(["tasks", "method", "model"])
page.show_table(
    gains.drop(columns=["queries", "outcome"]).sort_index(level="tasks", sort_remaining=False),
    "Each sampler's mean gain over Random, in nats, with points in parentheses.",
    reporting.EFFECT_FORMATS,
    pivot="model",
)

# %% [markdown]
# ## LRPG's claims on each model
#
# These are the quantities that decide the three chapters on LRPG, on this page's tasks and queries. Each model gives
# LRPG its own volumes and signs.


# %%
def bootstrap_lrpg_gain(rows):
    """Return the effects of the scale that LRPG chooses for each task, against the base scale."""
    paper_rows = rows[
        rows["method"].isin(["random", "bm25", "topk", DPP_BASE]) & rows["task"].isin(map(str, choice_tasks))
    ]
    signals = analysis.compute_task_signals(paper_rows, trajectories, dims)
    directions = pd.Series(analysis.choose_lrpg_directions(signals["volume"], signals["r"]), signals.index)
    methods = directions.reindex(task_order, fill_value="decrease").map(
        {"decrease": DPP_LOW, "keep": DPP_BASE, "increase": DPP_HIGH}
    )
    chosen_rows = rows[rows["method"] == rows["task"].map(methods)].assign(method="LRPG")
    return analysis.bootstrap_effects(pd.concat([chosen_rows, rows]), "LRPG", DPP_BASE)


claims = {}
for name in models if choice_tasks else []:
    rows = results_by_model[name]
    scale_effects = effects["the scale effect", name].nats.loc[[*map(str, choice_tasks)]]
    has_trajectory = rows["task"].isin(scale_effects.index) & (rows["position"] < query_trajectories)
    query_signals = analysis.list_query_signals(rows[has_trajectory], scale, dims)
    correlations = analysis.correlate_within_tasks(query_signals, "volume", "gain", control="log_tokens")
    lrpg_gain = bootstrap_lrpg_gain(rows).average_tasks({"all": tasks})
    claims[name] = {
        "A1, in nats": analysis.estimate_sign_reversal(scale_effects),
        "volume within tasks, a correlation": analysis.estimate_intervals(correlations.mean()),
        "LRPG's gain, in nats": analysis.estimate_intervals(lrpg_gain.nats).iloc[0],
        "LRPG's gain, in points": analysis.estimate_intervals(lrpg_gain.points, pair_count=lrpg_gain.query_counts).iloc[
            0
        ],
    }
if claims:
    table = pd.concat(
        {name: pd.DataFrame(intervals).T for name, intervals in claims.items()}, names=["model", "estimand"]
    )
    page.show_table(table, "A positive value favors the paper. Each interval is at 95%.", "+.3f", pivot="model")

# %% [markdown]
# ## Does an effect change with size?
#
# Two models are compared on the tasks and queries that they share, by the difference between their effects.

# %%
growth = {}
if size_contrast:
    pair = results[results["model"].isin(size_contrast) & results["method"].isin(["random", "topk", DPP_HIGH])]
    pair = analysis.keep_paired_queries(
        pair[pair.groupby("task")["model"].transform("nunique") == 2], ["model", "method"]
    )
    for contrast, methods in CONTRASTS.items():
        smaller, larger = (analysis.bootstrap_effects(pair.query("model == @name"), *methods) for name in size_contrast)
        change = analysis.Effects(larger.nats - smaller.nats, larger.points - smaller.points, larger.query_counts)
        growth[contrast] = change.average_tasks({"shared": tasks}).summarize(len(CONTRASTS)).iloc[0]
    pair_title = " to ".join(map(reporting.get_short_name, size_contrast))
    table = pd.DataFrame(growth).T.infer_objects().rename_axis("contrast")
    page.show_table(table, f"The change from {pair_title}, as a mean over their tasks.", reporting.EFFECT_FORMATS)
else:
    page.show_text("No two sizes are compared: `size_contrast` is empty.")

# %% [markdown]
# ## What to believe

# %% tags=["hide-input"]
SUBJECTS = {"TopK less Random": "Retrieving the nearest examples", "the scale effect": "Raising their diversity"}
sentences = []
for contrast, subject in SUBJECTS.items():
    means = {name: effects[contrast, name].average_tasks({"all": tasks}).summarize().iloc[0] for name in models}
    phrases = [
        f"{reporting.describe_effect(mean)} for {reporting.get_short_name(name)}" for name, mean in means.items()
    ]
    sentences.append(f"{subject} {reporting.format_list(phrases)}.")
if growth:
    changes = [f"{contrast} changes by {reporting.format_effect(change)}" for contrast, change in growth.items()]
    sentences.append(f"From {pair_title}, {'; '.join(changes)}.")
    change = growth["the scale effect"]
    page.record_claim("size", change, size_contrast[1], larger.query_counts)
else:
    sentences.append(f"These rest on up to {by_task['queries'].max()} queries a task, and test no effect of size.")
page.show_findings(sentences)
page.show_text(f"This page was computed from rows with the fingerprint {reporting.compute_fingerprint(*parts)}.")

# %% [markdown]
# To put your own model beside the published ones:
#
# ```sh
# make chapter NAME=model_ladder P="-p models EleutherAI/gpt-neo-125m,openai-community/gpt2 -p tasks toy_reviews,toy_errands -p queries 20"
# ```
