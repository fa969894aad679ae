# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Leaderboard: which sampler should you use?
#
# A *sampler* selects, from a *pool* of solved examples, those that go into the prompt for a *query*.
# [Coverage](manual/coverage.md) is ours: it predicts the pieces of the query's answer from the pool alone, and selects
# the examples that show them. Here it meets the [other samplers](glossary.md#samplers) on the same queries. On a
# *choice task* the model ranks given answers, and on a *generation task* it writes one.

# %% [markdown]
# ## The measurement
#
# A *score* is the [task's metric](manual/tasks.md) from 0 to 100, and *nats* are those of the gold answer's
# log-probability. Each sampler has its own default encoder. Coverage was designed on pool rows of MTOP, GeoQuery and SST-5,
# and an earlier sketch of it was tried on queries of MTOP, GeoQuery, WebQs and SMCalFlow. So the tables also report the
# other tasks apart. The [analysis plan](plan.md#the-leaderboard) asks for every sampler at 300 queries a task. One that is
# missing below has not been measured.

# %% tags=["experiments"]
from typing import Optional

import pandas as pd

import icl
from icl import analysis, reporting
from icl.reporting import Dtype, IntAboveOne, IntOrAll, ListOf, ModelName, NonEmptyTaskList, NonNegativeInt, Page
from icl.reporting import PositiveInt, SamplerName, TaskList, TrainingConfig

# %% tags=["parameters"]
# Parameters
# fmt: off
tasks: NonEmptyTaskList = [
    "sst5", "mrpc", "qnli", "mnli", "commonsense_qa", "swag",
    "web_questions", "geoquery", "nl2bash", "break", "mtop", "smcalflow",
]  # names, or files of your own
samplers: ListOf[SamplerName] = []  # samplers besides Coverage and the papers' untrained ones
own_samplers: ListOf[SamplerName] = []  # further samplers, such as mine.py:Mine
choice_samplers: ListOf[SamplerName] = []  # samplers that need labels or choices, such as mdl
trained_tasks: TaskList = [
    "sst5", "mrpc", "qnli", "mnli", "commonsense_qa", "swag",
]  # of which those among tasks get EPR and CEIL, trained on the task itself
trained_queries: IntOrAll = 200  # the most queries for those
recipe: TrainingConfig = {
    "instances": 800, "held_out": 0.25, "test_share": 0, "subsets": 3, "subset_size": 2, "group_size": 1,
    "reranks": False, "answer_weight": 0, "drift_penalty": 0, "training_scale": None, "check_every": 30,
}  # how EPR and CEIL are trained: a small copy of the reference code's recipe
model: ModelName = "EleutherAI/gpt-neo-125m"  # the language model: a Hub name, a directory or a server
queries: IntOrAll = 100  # queries for each experiment, or "all"
ladder_models: ListOf[ModelName] = []  # further models, which run ladder_samplers on the generation tasks
large_models: ListOf[ModelName] = []  # further models, which run ladder_samplers on MTOP if it is among tasks
ladder_samplers: ListOf[SamplerName] = ["set-bsr", "bm25", "dpp"]  # the rivals of Coverage on those models
ladder_queries: IntOrAll = 200  # the most queries on those models
dtype: Dtype = "float32"  # the model's precision: float32, bfloat16, float16 or auto
encoder: Optional[ModelName] = None  # one encoder for every sampler, in place of each one's own
shots: IntAboveOne = 8  # demonstrations for each query
budget: PositiveInt = 1600  # tokens for the demonstrations and the query
seed: NonNegativeInt = 43  # the seed of all that is random
pool_size: IntOrAll = 2000  # examples kept of each pool, or "all"
max_new_tokens: PositiveInt = 300  # the token limit of generated text
# fmt: on

# %% tags=["experiments", "nbval-ignore-output"]
page = Page(globals())
generation_tasks = [task for task in tasks if icl.get_task_config(task).kind == "generation"]
choice_tasks = [task for task in tasks if task not in generation_tasks]
PAPER_SAMPLERS = ["random", "bm25", "topk", "dpp(scale=0.005)", "dpp", "dpp(scale=0.5)"]


def run(tasks, samplers, limit="all", **changes):
    query_count = reporting.find_smallest_count(queries, limit)
    options = {name: value for name, value in page.options.items() if value is not None}
    return icl.run_experiments(tasks, samplers, **options | {"queries": query_count} | changes)


parts = [
    run(tasks, ["coverage", *PAPER_SAMPLERS, *samplers, *own_samplers]),
    run(choice_tasks, choice_samplers),
    run([task for task in trained_tasks if task in tasks], ["epr", "ceil"], trained_queries),
]
ladder_tasks = dict.fromkeys(large_models, set(tasks) & {"mtop"}) | dict.fromkeys(ladder_models, generation_tasks)
ladder = {
    name: run(names, ["coverage", *ladder_samplers], ladder_queries, model=name) for name, names in ladder_tasks.items()
}

# %% [markdown]
# ## The leaderboard
#
# A sampler is listed for a group if it ran on all of the group's tasks. Its gain is paired by query, and each task weighs
# the same. A group's intervals hold together at 95%. The time of a selection leaves out embedding and indexing the pool. It
# was taken beside other load, and the earliest rows have none.

# %%
import seaborn as sns

results = pd.concat(parts, ignore_index=True).drop_duplicates(["task", "method", "position"])
GROUPS = {"generation tasks": generation_tasks, "choice tasks": choice_tasks}
GROUPS = {name: [*map(str, group)] for name, group in GROUPS.items() if group}
scores = pd.concat(
    {method: analysis.bootstrap_means(rows, "score")[0] for method, rows in results.groupby("method", sort=False)},
    names=["method"],
)
means = results.groupby(["method", "task"])[["prompt_tokens", "selection_seconds"]].mean().assign(score=scores)
means = means.assign(tokens=means["prompt_tokens"], milliseconds=1000 * means["selection_seconds"])


def list_methods(group):
    """Return the methods that ran on every task of `group`."""
    return [method for method, rows in results.groupby("method", sort=False) if set(group) <= set(rows["task"])]


def compare(rows, treatment, control, group, comparison_count):
    """Return the mean effect of `treatment` against `control` over the tasks of `group`."""
    effects = analysis.bootstrap_effects(rows[rows["task"].isin(group)], treatment, control)
    return effects.average_tasks({"mean": group}).summarize(comparison_count).set_axis([treatment])


boards = {}
for name, group in GROUPS.items():
    methods = list_methods(group)
    gains = pd.concat(
        compare(results, method, "random", group, len(methods) - 1) for method in methods if method != "random"
    )
    board = means.query("task in @group").groupby("method")[["score", "tokens", "milliseconds"]].mean().loc[methods]
    boards[name] = board.join(gains.drop(columns=["queries", "outcome"])).sort_values("score", ascending=False)
    formats = reporting.EFFECT_FORMATS | {"tokens": ".0f"}
    page.show_table(boards[name], f"The {name}: score, cost of a query, and gain over Random.", formats)
    page.record_value(f"coverage_{name.split()[0]}_milliseconds", f"{board['milliseconds']['coverage']:.1f}")
    page.record_value(f"coverage_{name.split()[0]}_tokens", f"{board['tokens']['coverage']:.0f}")

# %% tags=["hide-input"]
figure, axes = reporting.create_figure(len(boards), height=3.2)
order = [*map(page.get_title, results["method"].unique())]
for (name, board), ax in zip(boards.items(), axes, strict=True):
    points = page.add_titles(board).reset_index()
    sns.scatterplot(
        points, x="tokens", y="score", hue="method", style="method", hue_order=order, style_order=order, s=55, ax=ax
    )
    ax.set(title=name, xlabel="tokens in a prompt", xmargin=0.1, ymargin=0.1)
reporting.merge_legends(figure)
page.show_figure(
    figure, "Score against cost, as means over tasks. The best samplers are at the top left.", is_leading=True
)

# %%
page.show_table({"score": scores}, "Each sampler's score on each task.", pivot="task")

# %% [markdown]
# ## Coverage against each rival
#
# *TopK-hybrid* is Coverage's similarity with no covering, and `target=query` covers the query's own terms in place of the
# predicted answer. Where they were run, those two ablations show which part earns the gain.

# %%
DESIGN_TASKS = ["mtop", "geoquery", "sst5"]
SEEN_TASKS = [*DESIGN_TASKS, "web_questions", "smcalflow"]
subsets = GROUPS | {
    "tasks outside the design": [task for task in map(str, tasks) if task not in DESIGN_TASKS],
    "generation tasks never seen": [task for task in map(str, generation_tasks) if task not in SEEN_TASKS],
}
leads = {}
for name, group in subsets.items():
    if group:
        rivals = [method for method in list_methods(group) if method != "coverage"]
        leads[name] = pd.concat(compare(results, "coverage", rival, group, len(rivals)) for rival in rivals)
        leads[name] = leads[name].set_axis(pd.Index(rivals, name="against")).drop(columns="outcome")
        page.show_table(leads[name], f"Coverage's lead on the {name}.", reporting.EFFECT_FORMATS)

# %% [markdown]
# To beat the best of the papers' untrained samplers is to beat them all, so the smallest of those leads is tested.

# %%
smallest_leads = pd.DataFrame({name: table.loc[PAPER_SAMPLERS].min() for name, table in leads.items()}).T
points = smallest_leads[["points", "points_low", "points_high"]].set_axis(
    ["estimate", "ci_low", "ci_high"], axis="columns"
)
smallest_leads["outcome"] = analysis.classify_effects(points, analysis.MARGINS["score"], smallest_leads["queries"])
page.show_table(
    smallest_leads.astype({"queries": int}).rename_axis("tasks"),
    "Coverage's lead over the best of the papers' untrained samplers. The outcome is in points.",
    reporting.EFFECT_FORMATS,
)

# %% [markdown]
# ## Does the gain last as models grow?

# %%
ladder_leads = {
    (name, rival): compare(rows, "coverage", rival, list(rows["task"].unique()), len(ladder_samplers)).iloc[0]
    for name, rows in ladder.items()
    for rival in rows["method"].unique()
    if rival != "coverage"
}
if ladder_leads:
    ladder_leads = pd.DataFrame(ladder_leads).T.infer_objects().rename_axis(["model", "against"])
    page.show_table(
        ladder_leads, "Coverage's lead on other models, over the tasks that each ran.", reporting.EFFECT_FORMATS
    )

# %% [markdown]
# ## What to believe

# %% tags=["hide-input"]
query_counts = analysis.count_paired_queries(parts[0], "method")
sample = reporting.describe_sample(model, query_counts)
sentences = []
for key, name in {"coverage_generation": "generation tasks", "coverage_choices": "choice tasks"}.items():
    if name in GROUPS:
        lead = smallest_leads.loc[name]
        page.record_claim(key, lead, model, query_counts)
        sentences.append(
            f"The claim that Coverage scores above all of the papers' untrained samplers on the {name}: {lead['outcome']} "
            f"({reporting.format_effect(lead)}; {sample})."
        )
if (name := "generation tasks never seen") in leads:
    page.record_claim("coverage_unseen", smallest_leads.loc[name], model, query_counts)
    sentences[0] += f" On the {name}, its lead is {reporting.format_effect(smallest_leads.loc[name])}."
if len(ladder_leads):
    by_model = ladder_leads[["points", "points_low", "points_high"]].groupby("model", sort=False).min()
    phrases = [
        f"{reporting.format_interval(lead)} on {reporting.get_short_name(name)}" for name, lead in by_model.iterrows()
    ]
    sentences.append(
        f"On other models, its lead in points over the strongest rival is {reporting.format_list(phrases)}."
    )
else:
    sentences.append("No other model was run, so this page does not say whether a gain lasts as models grow.")
page.show_findings(sentences)
fingerprint = reporting.compute_fingerprint(*parts, *ladder.values())
page.show_text(f"This page was computed from rows with the fingerprint {fingerprint}.")

# %% [markdown]
# To add [a sampler of your own](manual/yours.md#your-own-sampler):
#
# ```sh
# make chapter NAME=leaderboard PROFILE=quick P="-p own_samplers mine.py:Mine"
# ```
