# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Can hidden states tell whether diversity will help?
#
# To learn whether *diverse* demonstrations (solved examples that differ from one another) help on a task, one needs its
# answers. [LRPG](references.md) proposes a signal that needs none. Average a prompt's hidden states over its tokens, at
# each layer of the model. That gives a *trajectory*, the Chain-of-Embedding ([Wang et al., 2024](references.md)).
# Project it on its first few principal axes, and take the log of the volume of its convex hull: the prompt's *volume*.
# The paper asks what that predicts (its Q3), and its answer A3 is that tasks with a larger volume are those where
# diversity helps.

# %% [markdown]
# ## The measurement
#
# The *sources* are the tasks with labels or choices. Each has an $r$ between diversity and score across the four
# samplers (Random, TopK-BM25, TopK-BERT and DPP-BERT), and a mean log-volume. Unless a sampler is named, a volume is that of prompts with Random
# demonstrations. The published SWAG rows come from a
# [small reconstruction](manual/tasks.md#the-data-behind-the-published-rows), not from the official split.

# %% tags=["experiments"]
from functools import partial
from typing import Literal, Union

import pandas as pd

import icl
from icl import analysis, reporting
from icl.reporting import Dtype, IntAboveOne, IntOrAll, ModelName, NonEmptyListOf, NonEmptyTaskList, NonNegativeInt
from icl.reporting import Page, PositiveFloat, PositiveInt, TaskList, TrainingConfig

BoolOrPaper = Union[bool, Literal["paper"]]
TaskListOrPlan = Union[Literal["plan"], TaskList]

# %% tags=["parameters"]
# Parameters
# fmt: off
tasks: NonEmptyTaskList = [
    "sst5", "mrpc", "qnli", "mnli", "commonsense_qa", "swag",
    "web_questions", "geoquery", "nl2bash", "break", "mtop", "smcalflow",
]  # names, or files of your own; those with labels or choices are the reference pool
extra_tasks: TaskListOrPlan = "plan"  # further choice tasks for the plan's tests; "plan" adds its five, on its model and tasks
effect_queries: PositiveInt = 200  # the most queries for the plan's tests, each with a trajectory
dims: IntAboveOne = 4  # the dimension of the hull, at most 8
budgets: NonEmptyListOf[PositiveInt] = [200, 400, 1600]  # the token budgets of the length sweep
sweep_shots: PositiveInt = 50  # demonstrations offered in the length sweep, of which as many as fit are kept
trained: BoolOrPaper = "paper"  # whether to add in-domain EPR and CEIL; "paper" if all sources are the paper's
recipe: TrainingConfig = {
    "instances": 800, "held_out": 0.25, "test_share": 0, "subsets": 3, "subset_size": 2, "group_size": 1,
    "reranks": False, "answer_weight": 0, "drift_penalty": 0, "training_scale": None, "check_every": 30,
}  # how EPR and CEIL are trained: a small copy of the reference code's recipe
ceil_scale: PositiveFloat = 0.1  # CEIL's diversity scale
model: ModelName = "EleutherAI/gpt-neo-125m"  # the language model: a Hub name, a directory or a server
dtype: Dtype = "float32"  # the model's precision: float32, bfloat16, float16 or auto
encoder: ModelName = "google-bert/bert-base-uncased"  # the encoder for TopK, DPP, relevance and diversity
shots: IntAboveOne = 8  # demonstrations for each query, of which diversity needs two
budget: PositiveInt = 1600  # tokens for the demonstrations and the query
seed: NonNegativeInt = 43  # the seed of all that is random
scale: PositiveFloat = 0.05  # the DPP's diversity scale
queries: IntOrAll = 300  # queries for each experiment, or "all"
pool_size: IntOrAll = 2000  # examples kept of each pool, or "all"
trajectories: IntAboveOne = 50  # prompts behind each mean volume
keep_repeats: bool = False  # whether a demonstration may have the query's own input
whole_sequence: bool = False  # whether choices are ranked by the mean over the prompt too
max_new_tokens: PositiveInt = 300  # the token limit of generated text
full_text: bool = False  # whether to finish outputs that can no longer match
# fmt: on

# %% tags=["experiments", "nbval-ignore-output"]
page = Page(globals())
run = partial(icl.run_experiments, **page.options)
sources = [task for task in tasks if icl.get_task_config(task).kind != "generation"]
generation_tasks = [task for task in tasks if task not in sources]
if not sources:
    raise icl.IclError("`tasks` needs a task with labels or choices, since those give LRPG its signs. Add one.")
prompt_count = reporting.find_smallest_count(queries, trajectories)
paper_sources = ["sst5", "mrpc", "qnli", "mnli", "commonsense_qa", "swag"]
has_trained = set(sources) <= set(paper_sources) if trained == "paper" else trained

source_results = run(sources, ["random", "bm25", "topk", "dpp"], rand_mc=True)
trained_results = run(sources if has_trained else [], ["epr", "ceil"], queries=prompt_count, rand_mc=True)
generation_results = run(generation_tasks, ["random"], queries=prompt_count)
length_results = pd.concat(
    run(tasks, ["random"], queries=prompt_count, shots=sweep_shots, budget=size) for size in budgets
)

if extra_tasks == "plan":
    is_planned = sources == paper_sources and model == "EleutherAI/gpt-neo-125m"
    extra_tasks = ["openbookqa", "piqa", "anli", "commonsense_qa2", "com2sense"] if is_planned else []
test_tasks = list(dict.fromkeys([*sources, *extra_tasks]))
test_count = reporting.find_smallest_count(queries, effect_queries)
high_scale = icl.list_candidate_scales(scale)[-1]
random_results = run(test_tasks, ["random"], queries=prompt_count)
test_results = pd.concat(
    [
        run(test_tasks, ["dpp"], queries=test_count, trajectories=test_count),
        run(test_tasks, ["topk", f"dpp(scale={high_scale})"], queries=test_count, trajectories=0),
    ]
)

# %% [markdown]
# ## One prompt
#
# A row keeps its prompt's trajectory, with every length and angle, so a volume in any dimension needs no model.

# %%
import numpy as np
import seaborn as sns

(trajectory,) = analysis.unpack_trajectories(source_results.head(1))
(volume,) = icl.hull_log_volume([trajectory], dims)
(doubled_volume,) = icl.hull_log_volume([2 * trajectory], dims)
page.show_text(
    f"The first prompt's trajectory has {len(trajectory)} points, and a log-volume of {volume:.2f} in {dims} dimensions. "
    f"Doubling every hidden state gives {doubled_volume:.2f}, which is more by {dims} log 2."
)

# %% [markdown]
# ## The tests that decide A3
#
# The [analysis plan](plan.md) measures what diversity does by the *scale effect*: the gold answer's log-probability under
# the DPP at ten times its usual scale, less that under TopK. Across tasks, we divide each mean effect by its standard
# deviation over queries, and correlate it with the task's mean volume. That interval covers the sample of tasks too, and is
# undefined when there are too few. The plan asks for eleven tasks with 200 queries each.

# %%
query_signals = analysis.list_query_signals(test_results, scale, dims)
standardized = query_signals["gain"] / query_signals.groupby("task")["gain"].transform("std")
task_effects = analysis.bootstrap_means(query_signals.assign(effect=standardized.fillna(0)), "effect")
random_results["volume"] = icl.hull_log_volume(analysis.unpack_trajectories(random_results), dims)
task_volumes = analysis.bootstrap_means(random_results, "volume")
log_tokens = np.log(analysis.bootstrap_means(random_results, "prompt_tokens"))

across = analysis.add_task_variance(analysis.correlate(task_effects, task_volumes), len(test_tasks))
given_length = analysis.correlate_partially(task_effects, task_volumes, control=log_tokens)
given_length = analysis.add_task_variance(given_length, len(test_tasks), control_count=1)

# %% [markdown]
# A task gives one point, but it has many queries. If a volume said something about diversity, then *within* a task the
# queries whose prompts have a larger volume should gain more. A prompt's length moves its volume, so it is held fixed.

# %%
within = analysis.correlate_within_tasks(query_signals, "volume", "gain", control="log_tokens")
page.show_table(
    {
        "log-volume": task_volumes[0],
        "scale effect": analysis.estimate_intervals(task_effects),
        "correlation within the task": analysis.estimate_intervals(within),
    },
    "Each task's mean volume, its scale effect in standard deviations, and the partial correlation of the two over its queries.",
    "+.2f",
)

estimands = {"across tasks": across, "across tasks, given length": given_length, "within tasks": within.mean()}
tests = analysis.estimate_intervals(pd.DataFrame(estimands).T.rename_axis("test"), comparison_count=1)
test_counts = analysis.count_paired_queries(query_signals)
outcomes = analysis.classify_effects(tests, analysis.MARGINS["correlation"], test_counts.min())
page.show_table({"correlation": tests, "outcome": outcomes}, "Volume against the scale effect.", "+.2f")
for key, test in {"a3": "across tasks", "length": "across tasks, given length", "within": "within tasks"}.items():
    page.record_claim(key, tests.assign(outcome=outcomes).loc[test], model, test_counts)

# %% tags=["hide-input"]
points = page.add_titles(analysis.estimate_intervals(task_effects).assign(volume=task_volumes[0], tokens=log_tokens[0]))
points["tokens"] = np.exp(points["tokens"])
figure, (left, right) = reporting.create_figure(2, height=2.9)
palette = sns.color_palette([*sns.color_palette(), reporting.TEXT_COLOR], n_colors=len(points))
style = {"hue": "task", "style": "task", "palette": palette, "s": 40, "zorder": 3}
left.axhline(0, color=reporting.GRID_COLOR)
left.vlines(points["volume"], points["ci_low"], points["ci_high"], color=palette, alpha=0.5)
sns.scatterplot(points, x="volume", y="estimate", ax=left, **style)
left.set(xlabel="log-volume", ylabel="gain from diversity,\nin standard deviations")
sns.scatterplot(points, x="tokens", y="volume", ax=right, **style)
right.set(xlabel="tokens in a prompt", ylabel="log-volume")
reporting.merge_legends(figure)
page.show_figure(
    figure,
    "Each point is a task. If the paper is right, the points of the first panel rise from left to right. If those of the "
    "second lie on a line, a volume says little that the prompt's length does not.",
    is_leading=True,
)

# %% [markdown]
# ## The paper's statistic
#
# The paper sets volume against $r$, and the rest of this page replicates that. Every prompt gets each *signal* that the
# paper uses. *PCA* is the hull on $m$ principal axes, and *Rand-MC* the mean
# log-volume over random Gaussian projections (its Algorithm 2). CoE-R and CoE-C are the original Chain-of-Embedding
# scores, from the lengths and angles of the trajectory's steps, which the paper does not use.

# %%
prompts = pd.concat([source_results, trained_results, generation_results]).query("position < @trajectories")
hidden_states = analysis.unpack_trajectories(prompts)
signals = {f"PCA, m = {m}": icl.hull_log_volume(hidden_states, m) for m in sorted({2, 3, 4, dims})}
for index, m in enumerate([4, 5, 6]):
    signals[f"Rand-MC, m = {m}"] = prompts["rand_mc"].str[index].to_numpy(float)
PROJECTIONS = list(signals)
MAIN = f"PCA, m = {dims}"
signals |= {"CoE-R": icl.coe_r(hidden_states), "CoE-C": icl.coe_c(hidden_states), "tokens": prompts["prompt_tokens"]}

values = prompts[["task", "sampler", "position", "query"]].assign(**signals)
values = values.melt(["task", "sampler", "position", "query"], var_name="signal").dropna()
means = analysis.bootstrap_means(values, "value", by=["signal", "sampler"])


def get_means(signal, sampler="random"):
    return means.xs((signal, sampler), level=["signal", "sampler"])


effects = analysis.correlate_with_score(source_results, "diversity").fillna(0)  # r for each source
effect_intervals = analysis.estimate_intervals(effects)
query_count = analysis.count_paired_queries(source_results, "sampler").min()


# %%
def plot_effects(volumes_by_title, columns):
    figure, axes = reporting.create_figure(len(volumes_by_title), columns, height=2.4)
    for (title, volumes), ax in zip(volumes_by_title.items(), axes, strict=True):
        points = page.add_titles(effect_intervals.assign(volume=volumes[0]))
        ax.axhline(0, color=reporting.GRID_COLOR)
        ax.vlines(points["volume"], points["ci_low"], points["ci_high"], color=sns.color_palette(), alpha=0.5)
        sns.scatterplot(points, x="volume", y="estimate", hue="task", style="task", s=40, zorder=3, ax=ax)
        ax.set(title=title, xlabel="log-volume", ylabel="", ylim=(-1.1, 1.1), yticks=[-1, 0, 1], xmargin=0.12)
        ax.locator_params(axis="x", nbins=3)
    figure.supylabel("r between diversity and score", fontsize="medium")
    reporting.merge_legends(figure)
    return figure


samplers = prompts["sampler"].unique()
figure = plot_effects({page.get_title(name): get_means(MAIN, name) for name in samplers}, 3 if has_trained else 4)
page.show_figure(
    figure,
    "The effect of diversity, with its interval, against the volume of each sampler's prompts. The paper's points rise to the right (its Figure 3).",
)

# %% [markdown]
# A correlation across tasks is uncertain twice over: the queries are a sample, and so are the tasks. Its interval covers
# both, and is undefined when there are too few tasks. A column's intervals hold together at 95%.


# %%
def correlate_with_effects(signal_means):
    return analysis.add_task_variance(analysis.correlate(effects, signal_means), len(effects))


candidates = [(MAIN, sampler) for sampler in samplers]
candidates += [(signal, "random") for signal in signals if signal not in (MAIN, "tokens")]
links = pd.DataFrame({key: correlate_with_effects(get_means(*key)) for key in candidates}).T.rename_axis(
    ["signal", "sampler"]
)
page.show_table(
    {"correlation with r, across tasks": analysis.estimate_intervals(links)},
    "How well each label-free signal, on each sampler's prompts, follows the effect of diversity.",
    "+.2f",
)

# %% [markdown]
# Few tasks leave much open. In the paper, the only two with a positive $r$ are also the only two whose answers are
# phrases to rank and not fixed labels, and the only two whose prompts held all 50 demonstrations. Six points cannot
# say which of those properties a volume responds to.

# %% tags=["hide-input"]
figure, axes = reporting.create_figure(len(sources), height=2.0)
for task, ax in zip(effects.index, axes, strict=True):
    for trajectory in analysis.unpack_trajectories(prompts.query("task == @task and sampler == 'random'")):
        points = icl.project_on_principal_axes(trajectory, 2)
        points *= -np.sign(points[np.abs(points).argmax(axis=0), [0, 1]])  # An axis has no sign of its own.
        ax.plot(*points.T, color="#777777", alpha=0.25, linewidth=0.6, marker="o", markevery=[0], markersize=2)
    ax.set(title=page.get_title(task), xlabel="first axis", ylabel="second axis")
    ax.sharex(axes[0])
    ax.sharey(axes[0])
    ax.label_outer()
axes[0].autoscale()
page.show_figure(
    figure,
    "Each prompt's trajectory in its own first two principal axes, with a dot at the embedding layer. Prompts of one task overlap where its volume is stable (the paper's Figure 5).",
)

# %% [markdown]
# The paper's Table 12 adds the generation tasks, whose volumes it finds to be larger than all the others.

# %%
paper = reporting.load_reported_table("lrpg_volumes")
paper = paper.assign(signal=paper["method"] + ", m = " + paper["dims"].astype(str)).set_index(
    ["task", "signal", "sampler"]
)
paper_volumes = paper.query("signal == @MAIN and sampler == 'random'")["volume"].droplevel(["signal", "sampler"])

volumes = get_means(MAIN)
tokens = get_means("tokens")
page.show_table(
    {"tokens": tokens[0], "log-volume": analysis.estimate_intervals(volumes), "paper's": paper_volumes},
    f"Every task's volume under Random demonstrations ({MAIN}).",
    {"tokens": ".0f", "log-volume": ".2f", "paper's": ".2f"},
)

# %% [markdown]
# ## Is it prompt length?
#
# A mean over more tokens is a different thing from a mean over few, and tasks differ in the length of their examples. To
# separate the two, we give each task as many Random demonstrations as fit in each of several token budgets. That varies
# length within a task, and makes it nearly equal between tasks, except where all the demonstrations on offer fit.

# %%
sweep = length_results.assign(
    volume=icl.hull_log_volume(analysis.unpack_trajectories(length_results), dims),
    shots=length_results["picks"].map(len),
    tokens=length_results["prompt_tokens"],
)
sweep = sweep.groupby(["task", "budget"], sort=False)[["volume", "shots", "tokens"]].mean()

points = page.add_titles(sweep).reset_index()
figure, axes = reporting.create_figure(len(tasks), columns=4, height=1.6)
for (task, task_points), ax in zip(points.groupby("task", sort=False), axes, strict=True):
    sns.lineplot(points, x="tokens", y="volume", units="task", estimator=None, color=reporting.GRID_COLOR, ax=ax)
    sns.lineplot(task_points, x="tokens", y="volume", errorbar=None, color=reporting.TEXT_COLOR, marker="o", ax=ax)
    ax.set(title=task, xlabel="prompt tokens", ylabel="log-volume")
    reporting.use_log_x_axis(ax)
    ax.label_outer()
page.show_figure(
    figure,
    "Volume against prompt length within each task, with the other tasks in gray. A line that is not flat shows that length alone moves the volume.",
)

# %%
formats = {"volume": ".2f", "shots": ".0f", "tokens": ".0f"}
page.show_table(sweep, "Mean log-volume (demonstrations; tokens) in each budget.", formats, pivot="budget")


def fit_slope(points):
    doublings = np.log2(points["tokens"])
    return np.polyfit(doublings, points["volume"], 1)[0] if np.ptp(doublings) > 0.1 else np.nan


slopes = sweep.groupby("task", sort=False).apply(fit_slope)
page.show_table({"slope": slopes}, "The change in log-volume for each doubling of the prompt's length.", "+.2f")

# %% [markdown]
# If volume described the task, the tasks would stay as far apart at equal length as they are at equal shots.

# %%
conditions = {f"{shots} shots": pd.DataFrame({"volume": volumes[0], "tokens": tokens[0]})}
conditions |= {f"budget {size}": points.droplevel("budget") for size, points in sweep.groupby("budget")}
spread = {
    name: {
        "fewest tokens": round(points["tokens"].min()),
        "most tokens": round(points["tokens"].max()),
        "range, all tasks": np.ptp(points["volume"]),
        "range, sources": np.ptp(points["volume"][effects.index]),
        "r with the paper's volumes, sources": points["volume"][effects.index].corr(paper_volumes, min_periods=3),
    }
    for name, points in conditions.items()
}
page.show_table(
    pd.DataFrame.from_dict(spread, orient="index").rename_axis("prompts"),
    "The spread of the tasks' mean log-volumes.",
    ".2f",
)

# %%
with_length = analysis.estimate_intervals(
    analysis.add_task_variance(analysis.correlate(volumes, np.log(tokens)), len(tasks))
)
length_alone = analysis.estimate_intervals(correlate_with_effects(np.log(tokens)))
partial_r = analysis.correlate_partially(effects, volumes.loc[effects.index], control=np.log(tokens))
controlled = analysis.estimate_intervals(analysis.add_task_variance(partial_r, len(effects), control_count=1))
page.show_text(
    f"Across all {len(tasks)} tasks, the correlation of volume with log prompt length is {reporting.format_interval(with_length, '+.2f')}. "
    f"Among the sources, that of log prompt length alone with r is {reporting.format_interval(length_alone, '+.2f')}. With length "
    f"held fixed, the partial correlation of volume with r is {reporting.format_interval(controlled, '+.2f')}."
)

# %% [markdown]
# ## Does the projection matter?
#
# The paper repeats its analysis with fewer principal axes, and with Rand-MC. The claim that an order of tasks is the same
# holds when the whole interval of its rank correlation is above `SAME_ORDER`, and is reversed when it is all below.

# %%
SAME_ORDER = 0.8
ranks = {signal: get_means(signal).loc[effects.index].rank() for signal in PROJECTIONS}
agreement = pd.DataFrame(
    {signal: analysis.correlate(ranks[signal], ranks[MAIN]) for signal in PROJECTIONS if signal != MAIN}
)
agreement = analysis.estimate_intervals(agreement.T.rename_axis("projection"))
ranked_count = min(query_count, trajectories) if len(sources) >= 4 else 0  # Fewer tasks have no order worth testing.
agreement.loc["the lowest"] = agreement.min()
same_order = analysis.classify_effects(agreement - SAME_ORDER, 0, ranked_count)
page.show_table(
    {"rank correlation": agreement, "the same order": same_order},
    f"The order of the tasks under each projection, against that under {MAIN}.",
    "+.2f",
)
lowest = agreement.assign(outcome=same_order).loc["the lowest"]
page.record_claim("projection", lowest, model, prompt_count, margin=0, threshold=SAME_ORDER)
figure = plot_effects({signal: get_means(signal) for signal in PROJECTIONS}, 3)
page.show_figure(
    figure,
    "The effect of diversity against volume under each projection. Compare the tasks' order from left to right (the paper's Figures 4, 6 and 7).",
)

# %% [markdown]
# These are the counterparts of the paper's Tables 6 to 8, and 9 to 11.

# %%
table = pd.DataFrame({"log-volume": means[0]}).assign(paper=paper["volume"]).loc[effects.index]
for method in ["PCA", "Rand-MC"]:
    rows = table[table.index.get_level_values("signal").str.startswith(method)]
    page.show_table(rows, f"Mean {method} hull log-volume, with the paper's in parentheses.", ".2f", pivot="task")

# %% [markdown]
# ## What LRPG would decide
#
# Algorithm 1 places a target's volume among those of the sources. It increases diversity if the source just below has
# a positive $r$, decreases it if the source just above has a negative one, and otherwise follows the nearer of the
# two. For generation it always decreases.
#
# A pool of one sign gives that sign whatever the volume. Since each sign is itself uncertain, the algorithm is also run
# on every resample. The last column applies it to the paper's own numbers.


# %%
resamples = zip(volumes.loc[effects.index].to_numpy().T, effects.to_numpy().T, strict=True)
decisions = pd.DataFrame(
    [analysis.choose_lrpg_directions(*resample) for resample in resamples], columns=effects.index
).T
paper_r = (
    reporting.load_reported_table("lrpg_table5").groupby("task")[["diversity", "score"]].corr().xs("score", level=1)
)
paper_r = paper_r["diversity"][paper_r.index.intersection(paper_volumes.index)]
page.show_table(
    {
        "r": effects[0],
        "r > 0 in resamples": (effects.iloc[:, 1:] > 0).mean(axis="columns"),
        "decision": decisions[0],
        "increase in resamples": (decisions.iloc[:, 1:].to_numpy() == "increase").mean(axis=1),
        "on the paper's tables": pd.Series(
            analysis.choose_lrpg_directions(paper_volumes[paper_r.index], paper_r), paper_r.index
        ),
    },
    "Algorithm 1, with each target left out of its own pool.",
    {"r": "+.2f", "r > 0 in resamples": ".0%", "increase in resamples": ".0%"},
)

# %% [markdown]
# ## What the signal costs
#
# A volume takes one forward pass of a prompt, and no label. Resampling shows what fewer prompts would give.

# %%
by_task = values.query("signal == @MAIN and sampler == 'random' and task in @effects.index").groupby("task")["value"]
generator = np.random.default_rng(0)
stability = pd.DataFrame(
    index=pd.Index(sorted({min(size, by_task.size().min()) for size in (1, 3, 10, 30, np.inf)}), name="prompts")
)
for size in stability.index:
    draws = pd.DataFrame({task: generator.choice(column, (2000, size)).mean(axis=1) for task, column in by_task}).T
    stability.loc[size, "tokens for a task"] = size * tokens[0][effects.index].mean()
    stability.loc[size, "standard error"] = draws.sub(by_task.mean(), axis="index").to_numpy().std()
    stability.loc[size, "rank correlation with all prompts"] = analysis.correlate(
        draws.rank(), by_task.mean().rank().to_frame()
    ).mean()
page.show_table(
    stability,
    f"The volume from fewer prompts. The sources span {np.ptp(by_task.mean()):.2f}.",
    {"tokens for a task": ",.0f", "standard error": ".3f", "rank correlation with all prompts": ".2f"},
)
page.record_value("lrpg_tokens", f"{stability['tokens for a task'].iloc[-1]:,.0f}")

# %% [markdown]
# ## What to believe

# %% tags=["hide-input"]
format_r = partial(reporting.format_interval, spec="+.2f")
sample = f"{reporting.describe_sample(model, test_counts)}, {len(test_tasks)} tasks"
page.show_findings(
    [
        "The claim that tasks with a larger volume gain more from diversity: "
        f"{outcomes['across tasks']} (correlation {format_r(tests.loc['across tasks'])}; {sample}).",
        "The claim that, within a task and at equal length, a prompt's volume predicts its query's gain: "
        f"{outcomes['within tasks']} (correlation {format_r(tests.loc['within tasks'])}).",
        f"Across all {len(tasks)} tasks, volume has a correlation of {format_r(with_length)} with the log of a prompt's length.",
    ]
)
all_results = [source_results, trained_results, generation_results, length_results, random_results, test_results]
fingerprint = reporting.compute_fingerprint(*all_results)
page.show_text(f"This page was computed from rows with the fingerprint {fingerprint}.")

# %% [markdown]
# To run it in another dimension, which needs no model:
#
# ```sh
# make chapter NAME=q3_geometry P="-p dims 3"
# ```
