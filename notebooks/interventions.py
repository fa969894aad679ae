# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What in a prompt helps? Three controlled experiments
#
# The solved examples in a prompt, its *demonstrations*, can be *relevant* (like the *query*, the input to be answered),
# *diverse* (unlike one another), or can happen to show the answer. A rule that selects more diverse ones also selects
# less relevant ones, so a comparison of rules cannot say which property matters. Here each query gets two prompts that
# differ in one property and agree in the others. That is an *intervention*. On a *choice task* the model ranks given
# answers, and on a *generation task* it writes one.

# %% [markdown]
# ## The measurement
#
# A set's *relevance* is its mean cosine to the query, and its *diversity* is one minus the mean cosine between its
# members. Its *gold share* is the share of the demonstrations that have the query's label. Where a task has no labels,
# it is the share of the gold answer's words and word pairs that occur in the demonstrations' answers.
#
# | intervention | varies | matches |
# | --- | --- | --- |
# | `vary-diversity` | diversity | relevance, tokens, and the label in each position |
# | `vary-relevance` | relevance | diversity and tokens |
# | `oracle-answer` | gold share | relevance, diversity and tokens |
#
# Both prompts come from the query's 100 nearest pool examples, by a [search](manual/experiments.md#interventions) that
# never asks the model. **The third is an oracle**: it reads the query's answer, so it explains results and cannot be
# used to select. The [analysis plan](plan.md) fixed the tests, and asks for 300 queries a task.

# %% tags=["experiments"]
import pandas as pd

import icl
from icl import analysis, reporting
from icl.reporting import Dtype, IntAboveOne, IntOrAll, ListOf, ModelName, NonEmptyTaskList, Page, PositiveInt

# %% tags=["parameters"]
# Parameters
# fmt: off
tasks: NonEmptyTaskList = [
    "sst5", "mrpc", "qnli", "mnli", "commonsense_qa", "swag",
    "web_questions", "geoquery", "nl2bash", "break", "mtop", "smcalflow",
]  # names, or files of your own
model: ModelName = "EleutherAI/gpt-neo-125m"  # the language model that decides the claims
replication_models: ListOf[ModelName] = []  # further models for all three interventions
diversity_models: ListOf[ModelName] = []  # further models for diversity on the generation tasks
queries: IntOrAll = 600  # queries for each experiment, or "all"
secondary_queries: IntOrAll = 100  # the most queries for all but the deciding model's diversity on generation
dtype: Dtype = "float32"  # the model's precision: float32, bfloat16, float16 or auto
encoder: ModelName = "google-bert/bert-base-uncased"  # the encoder for relevance and diversity
shots: IntAboveOne = 8  # demonstrations for each query, of which diversity needs two
budget: PositiveInt = 1600  # tokens for the demonstrations and the query
pool_size: IntOrAll = 2000  # examples kept of each pool, or "all"
max_new_tokens: PositiveInt = 300  # the token limit of generated text
# fmt: on

# %% tags=["experiments", "nbval-ignore-output"]
page = Page(globals())
generation_tasks = [task for task in tasks if icl.get_task_config(task).kind == "generation"]
choice_tasks = [task for task in tasks if task not in generation_tasks]
models = [model, *replication_models]
fewer_queries = reporting.find_smallest_count(queries, secondary_queries)


def run(tasks, interventions, query_counts):
    """Run both levels of each of `interventions`. `query_counts` is by model."""
    methods = [f"{name}(level={level})" for name in interventions for level in ("low", "high")]
    parts = (
        icl.run_experiments(tasks, methods, **page.options | {"model": name, "queries": count})
        for name, count in query_counts.items()
    )
    return pd.concat(parts)


parts = [
    run(
        generation_tasks,
        ["vary-diversity"],
        dict.fromkeys([*models, *diversity_models], fewer_queries) | {model: queries},
    ),
    run(choice_tasks, ["vary-diversity"], dict.fromkeys(models, fewer_queries)),
    run(tasks, ["vary-relevance", "oracle-answer"], dict.fromkeys(models, fewer_queries)),
]

# %% [markdown]
# ## One query
#
# Each intervention gives a query a *low* and a *high* prompt. The log-probability is that of the gold answer: among the
# choices if there are any, and for each token otherwise.

# %%
results = pd.concat(parts).rename(columns={"sampler": "intervention"})
results["level"] = results["sampler_options"].str["level"]
PROPERTIES = ["diversity", "relevance", "gold_share", "prompt_tokens"]
FORMATS = {"diversity": "+.4f", "relevance": "+.4f", "gold_share": "+.2f", "prompt_tokens": "+.1f"}

example = results.query("model == @model and task == task.iloc[0] and position == position.iloc[0]")
page.show_table(
    example.set_index(["intervention", "level"])[[*PROPERTIES, "normalized_logprob"]],
    f"The six prompts of one query of {page.get_title(example['task'].iloc[0])}.",
    ".3f",
)

# %% [markdown]
# ## The balance that the matching reached
#
# A matched property should differ by nearly nothing. The gold share is not matched where it is not varied, since that
# would take the answer. It is one way in which diversity or relevance can act.

# %%
by_level = results.set_index(["level", "model", "intervention", "task", "position"])[PROPERTIES]
differences = by_level.xs("high") - by_level.xs("low")
balance = differences.xs(model).groupby(["intervention", "task"], sort=False).mean()
balance = balance.loc[list(results["intervention"].unique())]
page.show_table(balance, "The high prompt less the low one, as a mean over queries.", FORMATS)
page.show_table(
    differences.abs().groupby("intervention", sort=False).max(),
    "The largest absolute difference between the two prompts of any query, on any model.",
    FORMATS,
)

# %% [markdown]
# ## The effects
#
# An effect is the high prompt's result less the low one's, in nats of log-probability and in points of the task's score.
# The outcome is that of the claim that the effect in nats is positive.

# %%
GROUPS = {"choice tasks": choice_tasks, "generation tasks": generation_tasks, "all tasks": tasks}
by_task = {}
pooled = {}
for key, rows in results.groupby(["intervention", "model"], sort=False):
    effects = analysis.bootstrap_effects(rows, "high", "low", by="level")
    complete_groups = {name: group for name, group in GROUPS.items() if set(map(str, group)) <= set(rows["task"])}
    by_task[key] = effects.summarize()
    pooled[key] = effects.average_tasks(complete_groups).summarize(comparison_count=1)
by_task = pd.concat(by_task, names=["intervention", "model"])
pooled = pd.concat(pooled, names=["intervention", "model"])
page.show_table(pooled, "The mean effect over tasks, each with its own 95% interval.", reporting.EFFECT_FORMATS)

# %%
by_group = page.add_titles(pooled.query("tasks != 'all tasks'")).reset_index()
by_group["line"] = by_group["intervention"] + ", " + by_group["tasks"]
page.show_figure(
    reporting.draw_effects(by_group.set_index(["model", "line"])),
    "What each property is worth when the others are held equal. Further right is a larger gain, and the gray band is "
    "too small to matter. Nats can show an effect that does not change the answer, and so does not show in points.",
    is_leading=True,
)

# %% tags=["hide-input"]
figure, axes = reporting.create_figure(3, height=1 + 0.3 * len(tasks))
ordered = page.add_titles(
    by_task.sort_index(level="task", key=pd.Index(map(str, tasks)).get_indexer, sort_remaining=False)
)
for title, ax in zip(page.add_titles(by_task).index.unique("intervention"), axes, strict=True):
    reporting.plot_effects(ax, ordered.xs(title).loc[list(page.add_titles(by_task).xs(title).index.unique("model"))])
    ax.set_title(title)
    ax.label_outer()
reporting.merge_legends(figure)
page.show_figure(
    figure,
    "The effect of each property on each task, on three scales. An interval to the right of the gray margin is a gain. "
    "The intervals of one panel and model hold together.",
)

# %%
for intervention, table in by_task.groupby("intervention", sort=False):
    caption = f"{page.get_title(intervention)}: the effect on each task. A model's intervals hold together."
    page.show_table(table.droplevel("intervention"), caption, reporting.EFFECT_FORMATS)

# %% [markdown]
# ## Does diversity act by showing the answer?
#
# A more diverse set tends to cover more of the gold answer. Here the queries of the generation tasks are split by whether
# it did. The plan does not have this split, so it is exploratory.

# %%
if generation_tasks:
    rows = parts[0].query("model == @model")
    shares = rows.pivot(index=["task", "position"], columns="method", values="gold_share")
    change = shares["vary-diversity(level=high)"] - shares["vary-diversity(level=low)"]
    cases = change.case_when([(change > 0, "more"), (change < 0, "less"), (change == 0, "as much")]).rename("case")
    split = {}
    for case, case_rows in rows.join(cases, on=["task", "position"]).groupby("case"):
        effects = analysis.bootstrap_effects(case_rows, "vary-diversity(level=high)", "vary-diversity(level=low)")
        split[case] = effects.average_tasks({"generation tasks": generation_tasks}).summarize(3).iloc[0]
    page.show_table(
        pd.DataFrame(split).T.infer_objects().drop(columns="outcome").rename_axis("the diverse prompt covers"),
        "The effect of diversity on generation, by what it does to the gold share.",
        reporting.EFFECT_FORMATS,
    )

# %% [markdown]
# ## What to believe

# %% tags=["hide-input"]
CLAIMS = {
    "diversity_generation": ("vary-diversity", "generation tasks"),
    "diversity_choices": ("vary-diversity", "choice tasks"),
    "relevance": ("vary-relevance", "all tasks"),
    "answer": ("oracle-answer", "all tasks"),
}
phrases = {}
for key, (intervention, group) in CLAIMS.items():
    if GROUPS[group]:
        effect = pooled.loc[intervention, model, group]
        counts = by_task["queries"].xs((intervention, model), level=["intervention", "model"])[
            [*map(str, GROUPS[group])]
        ]
        page.record_claim(key, effect, model, counts)
        phrases[key] = f"on {group} {reporting.describe_effect(effect)}"
diversity = ", and ".join(phrase for key, phrase in phrases.items() if key.startswith("diversity"))
page.show_findings(
    [
        f"For {reporting.get_short_name(model)}, at equal relevance and length, diversity {diversity}.",
        f"At equal diversity and length, relevance {phrases['relevance']}.",
        f"With all three equal, showing the answer or its parts {phrases['answer']}.",
    ]
)
page.show_text(f"This page was computed from rows with the fingerprint {reporting.compute_fingerprint(*parts)}.")

# %% [markdown]
# To run it live on the built-in tasks:
#
# ```sh
# make chapter NAME=interventions PROFILE=quick
# ```
