# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does LRPG's advice pay?
#
# The *DPP* selects the solved examples for a prompt, and its *scale* sets how much they differ from one another.
# [LRPG](references.md) reads a signal from the model's hidden states, and ends in an action: multiply the scale by ten,
# or divide it by ten. This chapter measures what each scale is worth on each task, and then what LRPG gains beside
# simpler rules, such as always decreasing the scale.

# %% [markdown]
# ## The measurement
#
# A larger scale makes the DPP's selection more diverse, and a scale near zero makes it TopK. A *sweep* runs one sampler
# at several scales on the same queries. A *trial* does the same with a few pool examples as the queries, each left out
# of its own prompt. A *score* is the [task's metric](manual/tasks.md) from 0 to 100. The published SWAG rows come from a
# [small reconstruction](manual/tasks.md#the-data-behind-the-published-rows), and our Break is judged more strictly than
# the paper's.

# %% tags=["experiments"]
from typing import Literal, Union

import pandas as pd

import icl
from icl import analysis, reporting
from icl.reporting import Dtype, IntAboveOne, IntOrAll, ListOf, ModelName, NonEmptyListOf, NonEmptyTaskList
from icl.reporting import NonNegativeInt, Page, PositiveFloat, PositiveInt, TaskList, TrainingConfig

TaskListOrPaper = Union[Literal["paper"], TaskList]

# %% tags=["parameters"]
# Parameters
# fmt: off
tasks: NonEmptyTaskList = [
    "sst5", "mrpc", "qnli", "mnli", "commonsense_qa", "swag",
    "web_questions", "geoquery", "nl2bash", "break", "mtop", "smcalflow",
]  # names, or files of your own; those with labels or choices are the reference pool
scales: NonEmptyListOf[PositiveFloat] = [0.0025, 1.0]  # scales to sweep, besides scale and a factor of ten either way
sweep_queries: IntOrAll = 200  # the most queries for each scale
policy_queries: IntOrAll = "all"  # the most queries for the three scales that a policy chooses from
sampler_queries: IntOrAll = 300  # the most queries for each sampler on a task with labels or choices
generation_queries: IntOrAll = 100  # the most queries for each sampler on a generation task
trial_rows: PositiveInt = 24  # pool examples on which the pool trial tries each scale
show_design: bool = True  # whether to show how the pool trial was designed
padded_queries: NonNegativeInt = 240  # the most queries in the padding experiment; 0 leaves it out
trained_on: TaskListOrPaper = "paper"  # tasks to train EPR and CEIL on; "paper" for SST-5 and MRPC, if among tasks
transfer_queries: IntOrAll = 50  # the most queries for those, within sweep_queries
ceil_scales: ListOf[PositiveFloat] = []  # CEIL's scales, besides ceil_scale and a factor of ten either way
recipe: TrainingConfig = {
    "instances": 800, "held_out": 0.25, "test_share": 0, "subsets": 3, "subset_size": 2, "group_size": 1,
    "reranks": False, "answer_weight": 0, "drift_penalty": 0, "training_scale": None, "check_every": 30,
}  # how EPR and CEIL are trained: a small copy of the reference code's recipe
ceil_scale: PositiveFloat = 0.1  # CEIL's diversity scale
dims: IntAboveOne = 4  # the dimension of the hull, at most 8
model: ModelName = "EleutherAI/gpt-neo-125m"  # the language model: a Hub name, a directory or a server
dtype: Dtype = "float32"  # the model's precision: float32, bfloat16, float16 or auto
encoder: ModelName = "google-bert/bert-base-uncased"  # the encoder for TopK, DPP, relevance and diversity
shots: IntAboveOne = 8  # demonstrations for each query, of which diversity needs two
budget: PositiveInt = 1600  # tokens for the demonstrations and the query
seed: NonNegativeInt = 43  # the seed of all that is random
scale: PositiveFloat = 0.05  # the DPP's diversity scale
queries: IntOrAll = 500  # queries for each experiment, or "all"
pool_size: IntOrAll = 2000  # examples kept of each pool, or "all"
trajectories: IntAboveOne = 50  # prompts behind each mean volume
keep_repeats: bool = False  # whether a demonstration may have the query's own input
whole_sequence: bool = False  # whether choices are ranked by the mean over the prompt too
max_new_tokens: PositiveInt = 300  # the token limit of generated text
full_text: bool = False  # whether to finish outputs that can no longer match
# fmt: on

# %% tags=["experiments", "nbval-ignore-output"]
page = Page(globals())
sources = [task for task in tasks if icl.get_task_config(task).kind != "generation"]
generation_tasks = [task for task in tasks if task not in sources]
if not sources:
    raise icl.IclError("`tasks` needs a task with labels or choices, since those give LRPG its signs. Add one.")
prompt_count = reporting.find_smallest_count(queries, trajectories)
SAMPLERS = ["random", "bm25", "topk", "dpp"]
DESIGN_TASKS = ["toy_reviews", "toy_errands", "toy_commands", "sst5", "geoquery"]


def run(tasks, samplers, limits=(), **changes):
    """Run the fewest queries that `queries` and `limits` allow, with no trajectories unless `changes` asks for them."""
    query_count = reporting.find_smallest_count(queries, *limits)
    return icl.run_experiments(tasks, samplers, **page.options | {"queries": query_count, "trajectories": 0} | changes)


def run_sweep(tasks, sampler, base_scale, more_scales, limits, **changes):
    """Return the sweep on the queries, and the trial of the three scales that a policy chooses from."""
    candidates = icl.list_candidate_scales(base_scale)
    swept = [(sampler, {"scale": value}) for value in sorted({*candidates, *more_scales})]
    tried = [(sampler, {"scale": value}) for value in candidates]
    return run(tasks, swept, limits, **changes), run(tasks, tried, held_out=True, queries=trial_rows, **changes)


source_results = run(sources, SAMPLERS, [sampler_queries], trajectories=trajectories)
volume_results = run(generation_tasks, ["random"], queries=prompt_count, trajectories=trajectories)
sweep, trials = run_sweep(tasks, "dpp", scale, scales, [sweep_queries])
policy_results = run(tasks, [("dpp", {"scale": value}) for value in icl.list_candidate_scales(scale)], [policy_queries])

# %% [markdown]
# The later sections need these further experiments.

# %% tags=["experiments", "nbval-ignore-output"]
design_tasks = [task for task in DESIGN_TASKS if show_design and (task in tasks or task.startswith("toy_"))]
design_sweep, design_trials = run_sweep(design_tasks, "dpp", scale, [], [sweep_queries])

generation_results = run(generation_tasks, SAMPLERS, [generation_queries])
repeat_results = run(set(tasks) & {"geoquery"}, SAMPLERS, [generation_queries], keep_repeats=not keep_repeats)

SCORINGS = {
    "ours: the choice's tokens": {"whole_sequence": False},
    "whole sequence, no padding": {"whole_sequence": True},
    "padded, batches of 8": {"padded_batch": 8},
    "padded, batches of 12": {"padded_batch": 12},
}
choice_tasks = [task for task in tasks if padded_queries and icl.get_task_config(task).kind == "choices"]
padding_results = pd.concat(
    run(choice_tasks, ["topk"], [padded_queries or 1], **changes).assign(scoring=name)
    for name, changes in SCORINGS.items()
)

if trained_on == "paper":
    trained_on = [task for task in ["sst5", "mrpc"] if task in tasks and len(tasks) > 1]
transfers = {}
for source in trained_on:
    targets = [task for task in tasks if task != source]
    limits = [sweep_queries, transfer_queries]
    epr_results = run(targets, ["epr"], limits, source=source)
    transfers[str(source)] = epr_results, *run_sweep(targets, "ceil", ceil_scale, ceil_scales, limits, source=source)

# %% [markdown]
# ## One decision
#
# LRPG reads the mean *volume* of a task's prompts, that of the convex hull of their hidden states, and
# places it among *sources*: labeled tasks on which the
# sign of $r$ between diversity and score is known. Here is its Algorithm 1 for one task.

# %%
import numpy as np

signals = analysis.compute_task_signals(pd.concat([source_results, volume_results]), trajectories, dims)
is_generation = pd.Series({str(task): task in generation_tasks for task in tasks})


def apply_algorithm_1(signal):
    """Return the action for each task, with the other sources' `signal` and sign as the reference."""
    directions = pd.Series(analysis.choose_lrpg_directions(signal, signals["r"]), signals.index)
    return directions.mask(is_generation, "decrease")


task = signals.index[0]
page.show_text(
    f"{page.get_title(task)} has a log-volume of {signals['volume'][task]:.2f}. Of the other sources, diversity helps on "
    f"{(signals['r'].drop(task) > 0).sum()} and hurts on {(signals['r'].drop(task) < 0).sum()}. "
    f"LRPG's action is to {apply_algorithm_1(signals['volume'])[task]} the scale."
)

# %% [markdown]
# ## What the scale is worth

# %%
paper = reporting.load_reported_table("lrpg_scores").fillna({"source": "", "scale": 0})
paper = paper.melt(["method", "source", "scale"], var_name="task", value_name="score").dropna()


def get_paper_scores(method, source=""):
    return paper.query("method == @method and source == @source").set_index(["task", "scale"])["score"]


def show_sweep(results, title, paper_scores):
    """Show the score at each scale, and return its replicates."""
    results = analysis.keep_paired_queries(results, "scale", required="diversity")
    scores = analysis.bootstrap_means(results, "score", by="scale")
    caption = f"{title}: the score at each scale, with the paper's in parentheses."
    page.show_table({"score": scores[0], "paper": paper_scores}, caption, pivot="scale")
    return scores


dpp_title = page.get_title("dpp")
scores = show_sweep(sweep, dpp_title, get_paper_scores("dpp"))
query_counts = analysis.count_paired_queries(sweep, "scale")
gains = scores.sub(scores.xs(scale, level="scale"), level="task").drop(scale, level="scale")
gains = analysis.estimate_intervals(gains, comparison_count=1, pair_count=query_counts).reindex(
    scores.index, fill_value=0
)

# %% tags=["hide-input"]
figure, axes = reporting.create_figure(len(tasks), columns=4, height=1.7)
for (task, points), ax in zip(gains.reset_index("scale").groupby("task", sort=False), axes, strict=True):
    ax.axhline(0, color=reporting.GRID_COLOR)
    ax.fill_between(points["scale"], points["ci_low"], points["ci_high"], alpha=0.2, linewidth=0)
    ax.plot(points["scale"], points["estimate"], marker="o", label=f"{dpp_title} here")
    if (task, scale) in get_paper_scores("dpp"):
        theirs = get_paper_scores("dpp")[task].reindex(points["scale"]).dropna()
        ax.plot(
            theirs.index,
            theirs - theirs[scale],
            color=reporting.ACCENT_COLOR,
            marker="v",
            linestyle=":",
            label="the paper's",
        )
    ax.set(title=page.get_title(task), xlabel="scale", ylabel="points")
    ax.sharey(axes[0])
    reporting.use_log_x_axis(ax)
    ax.label_outer()
axes[0].autoscale()
reporting.merge_legends(figure)
page.show_figure(
    figure,
    "The points of score gained or lost against the usual scale, with 95% intervals. Further right is more diverse, so a "
    "line that falls says that diversity hurts on that task (the paper's Tables 3 and 16).",
    is_leading=True,
)

# %% [markdown]
# The gold answer's log-probability, in nats, can show an effect that is too small to change the answer.

# %%
lowest, highest = sweep["scale"].min(), sweep["scale"].max()


def bootstrap_change(metric):
    means = analysis.bootstrap_means(sweep, metric, by="scale")
    return means.xs(highest, level="scale") - means.xs(lowest, level="scale")


page.show_table(
    {
        "queries": query_counts,
        "diversity": bootstrap_change("diversity")[0],
        "points": analysis.estimate_intervals(bootstrap_change("score"), pair_count=query_counts),
        "nats": analysis.estimate_intervals(bootstrap_change("normalized_logprob")),
        "r over all scales": analysis.estimate_intervals(analysis.correlate_with_score(sweep, "diversity", by="scale")),
    },
    f"The change from the scale {lowest:g} to {highest:g} on the same queries, and r between diversity and score.",
    reporting.EFFECT_FORMATS | {"diversity": "+.3f", "r over all scales": "+.2f"},
)

# %% [markdown]
# ## Which rule should set the scale?
#
# A *policy* chooses to decrease, keep or increase the scale. None sees the answer to a query.
#
# | policy | what it does |
# | --- | --- |
# | no change | keeps the scale |
# | LRPG | Algorithm 1 on the hull volume, with the other labeled tasks as its reference; for generation it decreases |
# | reversed | the opposite of LRPG, which is the paper's control |
# | always decrease | takes the lowest scale |
# | prompt length | Algorithm 1 with the prompts' shortness in place of their volume, since the two may be one thing |
# | pool trial | ours: takes the scale with the highest gold log-probability in the trial |

# %%
ACTIONS = ["decrease", "keep", "increase"]


def add_actions(results, base_scale):
    """Return the rows of the three candidate scales, with the action that leads to each."""
    actions = results["scale"].map(dict(zip(icl.list_candidate_scales(base_scale), ACTIONS, strict=True)))
    return results.assign(action=actions).dropna(subset="action")


def find_best_actions(results, metric):
    return results.groupby(["task", "action"], sort=False)[metric].mean().groupby("task", sort=False).idxmax().str[1]


def choose_actions(trials):
    """Return the action of each policy on each task of `trials`."""
    pool_trial = find_best_actions(trials, "gold_logprob")
    lrpg = apply_algorithm_1(signals["volume"])[pool_trial.index]
    policies = {
        "no change": "keep",
        "LRPG": lrpg,
        "reversed": lrpg.map(dict(zip(ACTIONS, ACTIONS[::-1], strict=True))),
        "always decrease": "decrease",
        "prompt length": apply_algorithm_1(-np.log(signals["tokens"]))[pool_trial.index],
        "pool trial": pool_trial,
    }
    return pd.DataFrame(policies).rename_axis(columns="policy")


candidates = add_actions(policy_results, scale)
actions = choose_actions(add_actions(trials, scale))
action_scores = analysis.bootstrap_means(candidates, "score", by="action")[0]
is_best = np.isclose(action_scores, action_scores.groupby("task").transform("max"))
hindsight = action_scores[is_best].reset_index().groupby("task")["action"].agg(" or ".join)
decisions = signals[["volume", "r"]].join(actions[["LRPG", "prompt length", "pool trial"]]).assign(hindsight=hindsight)
page.show_table(
    decisions, "What each policy does to the scale, and the best action in hindsight.", {"volume": ".2f", "r": "+.2f"}
)

# %% [markdown]
# Differences are paired by query, and each task weighs the same. A column's intervals hold together at 95%. They cover
# the choice of queries, and take each policy's decisions as given. The [analysis plan](plan.md) decides by the nats, and
# asks for 500 queries a task. The benchmarks on which the pool trial was designed do not judge it.

# %%
is_judged = pd.Series({task: task not in ["sst5", "geoquery"] for task in is_generation.index})
CLAIMS = {  # The policy that should be ahead, the policy behind, and the tasks.
    "LRPG gains": ("LRPG", "no change", is_generation | True),
    "LRPG gains on classification": ("LRPG", "no change", ~is_generation),
    "decreasing gains on generation": ("always decrease", "no change", is_generation),
    "the reversed policy loses": ("no change", "reversed", is_generation | True),
    "LRPG beats always decreasing": ("LRPG", "always decrease", is_generation | True),
    "our pool trial beats LRPG": ("pool trial", "LRPG", is_judged),
}


def follow_policy(replicates, policy_actions):
    """From replicates by task and action to those of the action that a policy takes, by task."""
    return replicates.loc[list(policy_actions.items())].set_axis(policy_actions.index)


def test_claims(candidates, actions, title):
    counts = analysis.count_paired_queries(candidates, "action")
    means = [analysis.bootstrap_means(candidates, metric, by="action") for metric in ["normalized_logprob", "score"]]
    summaries = []
    for claim, (ahead, behind, is_included) in CLAIMS.items():
        chosen = actions[is_included[actions.index]]
        nats, points = (follow_policy(mean, chosen[ahead]) - follow_policy(mean, chosen[behind]) for mean in means)
        effects = analysis.Effects(nats, points, counts[chosen.index]).average_tasks({claim: chosen.index})
        summaries.append(effects.summarize(comparison_count=len(CLAIMS)))
    table = pd.concat(summaries).rename_axis("claim")
    caption = f"Mean paired differences for {title}. A positive one favors the claim."
    page.show_table(table, caption, reporting.EFFECT_FORMATS)
    return table


CLAIM_KEYS = {
    "LRPG gains": "gain",
    "the reversed policy loses": "reversed",
    "decreasing gains on generation": "generation",
    "LRPG beats always decreasing": "always",
    "our pool trial beats LRPG": "trial",
}
effects = test_claims(candidates, actions, dpp_title)
claims = {dpp_title: effects}
policy_counts = analysis.count_paired_queries(candidates, "action")
for claim in effects.index.intersection(CLAIM_KEYS):
    page.record_claim(CLAIM_KEYS[claim], effects.loc[claim], model, policy_counts)

# %% [markdown]
# A policy's *regret* is what it loses against the best of the three scales. The best in hindsight would owe much to
# noise, so it is chosen on half of the queries and scored on the other half, both ways round. Where the scales differ
# little, a regret can therefore be negative.


# %%
def bootstrap_regrets(candidates, metric):
    """Return what each action loses, by task and action. Actions that tie for the best share its score."""
    halves = [
        analysis.bootstrap_means(half, metric, by="action")
        for _, half in candidates.groupby(candidates["position"] % 2)
    ]
    regrets = []
    for choosing, scoring in zip(halves, halves[::-1], strict=True):
        is_best = choosing >= choosing.groupby("task").transform("max") - 1e-9
        regrets.append(scoring.where(is_best).groupby("task").transform("mean") - scoring)
    return sum(regrets) / len(regrets)


def show_regrets(candidates, actions, title):
    """Show each policy's mean regret on the tasks that judge the pool trial, and return it in points."""
    actions = actions[is_judged[actions.index]]
    if actions.empty:
        return None
    groups = is_generation[actions.index].map({False: "classification", True: "generation"}).rename("tasks")
    counts = analysis.count_paired_queries(candidates, "action").groupby(groups).sum()
    intervals = {}
    for name, metric, pair_count in [("points", "score", counts), ("nats", "normalized_logprob", None)]:
        regrets = bootstrap_regrets(candidates, metric)
        means = {policy: follow_policy(regrets, actions[policy]).groupby(groups).mean() for policy in actions}
        means = pd.concat(means, names=["policy"]).swaplevel().sort_index(level="tasks", sort_remaining=False)
        intervals[name] = analysis.estimate_intervals(means, pair_count=pair_count)
    page.show_table(
        intervals, f"{title}: mean regret against the best scale. Lower is better.", reporting.EFFECT_FORMATS
    )
    return intervals["points"]


regrets = show_regrets(candidates, actions, dpp_title)

# %% tags=["hide-input"]
if regrets is not None:
    groups = regrets.groupby("tasks")
    figure, axes = reporting.create_figure(len(groups), height=1.9)
    for (name, intervals), ax in zip(groups, axes, strict=True):
        ax.axvline(0, color=reporting.GRID_COLOR)
        reporting.plot_intervals(ax, intervals.droplevel("tasks"))
        ax.set(title=name, xlabel="regret, in points")
        ax.label_outer()
    page.show_figure(
        figure, "Each policy's mean regret against the best scale, with its interval. Further left is better."
    )

# %% [markdown]
# The paper does not try always decreasing, but its own tables hold the answer.

# %%
paper_means = (
    paper.query("source != ''").groupby(["method", "scale", "source"], sort=False)["score"].mean().sort_index()
)
paper_policies = {
    "no change": ("ceil", 0.1),
    "LRPG": ("lrpg", 0),
    "always decrease": ("ceil", 0.01),
    "reversed": ("reversed", 0),
}
paper_policies = pd.DataFrame({policy: paper_means[key] for policy, key in paper_policies.items()})
page.show_table(paper_policies, "The paper's own mean score of CEIL over eleven targets, under each policy.", ".2f")

# %% [markdown]
# ### The pool trial
#
# Queries may have no answers, but a pool of demonstrations always has them. Of three criteria for the trial, the gold
# log-probability had the least regret in points on `DESIGN_TASKS` with GPT-Neo-125M. It was fixed before the trial ran on
# any other task. The *gold share* is the log of the gold answer's share of the choices' probability.

# %%
if design_tasks:
    totals = design_trials["logprobs"].map(np.logaddexp.reduce, na_action="ignore").fillna(0)
    design = add_actions(design_trials, scale).assign(gold_share=design_trials["gold_logprob"] - totals.astype(float))
    design_regrets = {}
    for metric in ["score", "gold_logprob"]:
        replicates = bootstrap_regrets(add_actions(design_sweep, scale), metric)
        criteria = {name: find_best_actions(design, name) for name in ["correct", "gold_logprob", "gold_share"]}
        design_regrets[metric] = pd.concat(
            {name: follow_policy(replicates, best)[0] for name, best in criteria.items()}, names=["criterion"]
        )
    caption = "Regret in points (and in gold log-probability) when the pool trial goes by each criterion."
    page.show_table(design_regrets, caption, {"score": "+.1f", "gold_logprob": "+.2f"}, pivot="criterion")

page.show_text(
    f"For one task, LRPG takes {prompt_count} prompts of {prompt_count * signals['tokens'].mean():,.0f} tokens in all, and needs "
    f"labeled sources measured on the same model. The pool trial takes {len(trials) // len(tasks)} prompts of "
    f"{(trials['prompt_tokens'] + trials['gold_tokens']).sum() / len(tasks):,.0f} tokens, and needs only the pool's own answers."
)

# %% [markdown]
# ## The learning-free samplers on every task
#
# These are the first rows of the paper's Tables 2 and 13, which compare the samplers on generation too.

# %%
paper_samplers = paper.query("method in @SAMPLERS and scale in [0, 0.05]").set_index(["task", "method"])["score"]
sampler_results = pd.concat([source_results, generation_results])
sampler_scores = analysis.bootstrap_means(sampler_results, "score", by="method")[0]
page.show_table(
    {"score": sampler_scores, "paper": paper_samplers},
    "Each sampler's score, with the paper's in parentheses.",
    pivot="method",
)
page.show_table(
    {
        "queries": analysis.count_paired_queries(sampler_results, "method"),
        "r": analysis.estimate_intervals(analysis.correlate_with_score(sampler_results, "diversity")),
    },
    "Pearson's r between diversity and score, across those samplers.",
    "+.2f",
)

# %% [markdown]
# Many of GeoQuery's queries are also in its pool, answer and all. The paper's pipeline lets a sampler show such an
# example, so that the model has only to copy it. By default we exclude it.

# %%
geoquery = pd.concat([generation_results, repeat_results]).query("task == 'geoquery'")
geoquery_scores = analysis.bootstrap_means(geoquery, "score", by=["keep_repeats", "method"])[0].droplevel("task")
page.show_table(
    {"score": geoquery_scores}, "GeoQuery with and without its repeats. The paper keeps them.", pivot="method"
)

# %% [markdown]
# ## Do two cells carry "diversity helps"?
#
# The paper's only positive correlations are on CommonsenseQA and SWAG, and on both TopK-BERT scores far below the other
# three samplers.

# %%
PAPER_LOWEST_SCALE = 0.0025
paper_near_topk = get_paper_scores("dpp").xs(PAPER_LOWEST_SCALE, level="scale")
table5 = reporting.load_reported_table("lrpg_table5").query("task in ['commonsense_qa', 'swag']")
is_topk = table5["sampler"] == "topk"
variants = {
    "as published": table5,
    "without TopK-BERT": table5[~is_topk],
    f"with the score of DPP-BERT at {PAPER_LOWEST_SCALE}": table5.assign(
        score=table5["score"].mask(is_topk, table5["task"].map(paper_near_topk))
    ),
}
paper_r = {
    name: rows.groupby("task")[["diversity", "score"]].corr().xs("score", level=1)["diversity"]
    for name, rows in variants.items()
}
page.show_table(paper_r, "The paper's r between diversity and score, from its own Tables 5 and 16.", "+.2f")

# %% [markdown]
# At a very small scale the DPP selects nearly what TopK selects, so the two should score alike. In the paper they do,
# except on those two tasks. A gap that large between nearly equal prompts points to the measurement, and not to diversity.

# %%
pair = pd.concat([sampler_results.query("sampler == 'topk'"), sweep.query("scale == @lowest").assign(method="dpp")])
pair = analysis.keep_paired_queries(pair, "method")
is_same_prompt = pair["picks"].map(tuple).groupby([pair["task"], pair["position"]]).nunique() == 1
page.show_table(
    {
        "points": icl.estimate_contrasts(pair, baseline="dpp", metric="score", simultaneous=True).set_index("task"),
        "the same prompt": is_same_prompt.groupby("task").mean(),
        "the paper's points": get_paper_scores("topk").droplevel("scale") - paper_near_topk,
    },
    f"TopK less the DPP at the scale {lowest:g} (the paper's: {PAPER_LOWEST_SCALE}).",
    {"points": "+.1f", "the same prompt": ".0%", "the paper's points": "+.1f"},
)

# %% [markdown]
# ## Are those cells a padding artefact?
#
# The reference code scores each choice in a batch of its own, padded on the left with no position ids, and ranks by the
# loss of the whole sequence. Where choices differ in length, as they do on just those two tasks, one prompt then sits
# at a different offset for each choice. Here, and nowhere else in this book, we score that way on purpose.
#
# The paper's *gap* on a task is what TopK scores below the DPP at its lowest scale. The [analysis plan](plan.md) asks
# what share of it padding costs on both tasks, at 400 queries each. Under half is negligible. This can show that such
# scoring is able to move a cell on this model. It cannot show that it moved the paper's, whose code and batch sizes are not public.

# %%
if choice_tasks:
    ours, unpadded, batch_8, batch_12 = SCORINGS
    counts = analysis.count_paired_queries(padding_results, "scoring")
    padded_scores = analysis.bootstrap_means(padding_results, "score", by="scoring")
    losses = padded_scores.rsub(padded_scores.xs(unpadded, level="scoring"), level="task")
    losses = analysis.estimate_intervals(losses.drop([ours, unpadded], level="scoring"), pair_count=counts)

    predictions = padding_results.pivot(index=["task", "position"], columns="scoring", values="prediction")
    is_changed = predictions[[batch_8, batch_12]].ne(predictions[unpadded], axis="index")
    changed = analysis.estimate_binomial_intervals(100 * is_changed.groupby("task").mean().stack(), counts)
    is_different = predictions[batch_8] != predictions[batch_12]
    different = analysis.estimate_binomial_intervals(100 * is_different.groupby("task").mean(), counts)

    page.show_table(
        {"score": padded_scores[0], "points lost": losses, "% of answers changed": changed},
        f"An experiment, not a result: TopK's {counts.min()} prompts scored in four ways, against no padding.",
        {"points lost": "+.1f", "% of answers changed": ".0f"},
    )
    page.show_table({"%": different}, "The answers that differ between the two batch sizes.", ".0f")

    paper_gaps = (paper_near_topk - get_paper_scores("topk").droplevel("scale")).reindex(counts.index)
    gap_shares = losses.groupby("task", sort=False).max().div(paper_gaps, axis="index")
    gap_shares.loc["the smaller"] = gap_shares.min(skipna=False)
    gap_outcomes = analysis.classify_effects(gap_shares, 0.5, counts.min())
    page.show_table(
        {"share lost": gap_shares, "of the paper's gap": paper_gaps, "padding explains it": gap_outcomes},
        "The loss at the worse batch size, as a share of the paper's gap in points.",
        {"share lost": "+.2f"},
    )
    page.record_claim("padding", gap_shares.assign(outcome=gap_outcomes).iloc[-1], model, counts, margin=0.5)

# %% [markdown]
# ## LRPG on a trained sampler
#
# The paper's Tables 1, 2 and 13 to 15 train CEIL on one task, once for each scale, and use it on the others. The
# parameter `trained_on` names those tasks.
#
# Read the first table of each before the others. A sampler that is not shown to have learned says little about the
# paper's CEIL. Unless `recipe` has a `training_scale`, each scale has a training of its own. Two scales then differ by the
# luck of their training as well as by diversity, and no interval here covers that. The published rows have the
# [small reference recipe](manual/training.md#the-recipe), with which CEIL is not shown to learn.

# %%
ceil_scores = {}
for source, (epr_results, ceil_sweep, ceil_trials) in transfers.items():
    title = f"CEIL trained on {page.get_title(source)}"
    trainings = analysis.summarize_trainings(pd.concat([epr_results, ceil_sweep])).droplevel("source")
    caption = f"{title}: rank correlation with the teacher's order of candidates, on held-out instances."
    page.show_table(trainings, caption, {"scale": "g", "before": "+.2f", "after": "+.2f", "gain": "+.2f"})
    ceil_scores[source] = show_sweep(ceil_sweep, title, get_paper_scores("ceil", source))

    ceil_candidates = add_actions(ceil_sweep, ceil_scale)
    ceil_actions = choose_actions(add_actions(ceil_trials, ceil_scale))
    by_action = analysis.bootstrap_means(ceil_candidates, "score", by="action")
    methods = {"EPR": (analysis.bootstrap_means(epr_results, "score"), "epr", 0)}
    for name, policy, *key in [
        ("CEIL", "no change", "ceil", 0.1),
        ("+LRPG", "LRPG", "lrpg", 0),
        ("+LRPG-REV", "reversed", "reversed", 0),
    ]:
        methods[name] = follow_policy(by_action, ceil_actions[policy]), *key
    table = {}
    for name, (replicates, paper_method, paper_scale) in methods.items():
        theirs = get_paper_scores(paper_method, source).unstack("scale").get(paper_scale, np.nan)
        table[name] = pd.DataFrame({"score": replicates[0]}).assign(paper=theirs)
        table[name].loc["mean"] = table[name].mean(skipna=False)
    page.show_table(
        pd.concat(table, names=["variant"]), f"{title}, with the paper's scores in parentheses.", pivot="variant"
    )
    counts = analysis.count_paired_queries(ceil_candidates, "action")
    target_gains = {
        name: analysis.estimate_intervals(methods[name][0] - methods["CEIL"][0], pair_count=counts)
        for name in ["+LRPG", "+LRPG-REV"]
    }
    page.show_table(target_gains, f"{title}: the points gained over no change, on each target.", "+.1f")

    claims[title] = test_claims(ceil_candidates, ceil_actions, title)
    show_regrets(ceil_candidates, ceil_actions, title)
page.show_text(f"CEIL was trained on {reporting.format_list(map(page.get_title, trained_on))}.")

# %% [markdown]
# ## What to believe

# %% tags=["hide-input"]
sample = reporting.describe_sample(model, policy_counts)
page.show_findings(
    [
        f"Following LRPG's advice for the DPP's scale {reporting.describe_effect(effects.loc['LRPG gains'])}, for {sample}.",
        f"It chooses as always decreasing does on {(actions['LRPG'] == 'decrease').sum()} of {len(actions)} tasks, and "
        f"beside that plain rule it {reporting.describe_effect(effects.loc['LRPG beats always decreasing'])}.",
        *(
            f"On generation, the lower scale that it always advises {reporting.describe_effect(effects.loc[claim])}."
            for claim in effects.index.intersection(["decreasing gains on generation"])
        ),
    ]
)
all_results = [
    sampler_results,
    volume_results,
    sweep,
    policy_results,
    trials,
    design_sweep,
    design_trials,
    repeat_results,
    padding_results,
]
all_results += [results for transfer in transfers.values() for results in transfer]
page.show_text(f"This page was computed from rows with the fingerprint {reporting.compute_fingerprint(*all_results)}.")

# %% [markdown]
# To run it live on the built-in tasks:
#
# ```sh
# make chapter NAME=lrpg_tables PROFILE=quick
# ```
