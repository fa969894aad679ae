# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does diversity help on some tasks and hurt on others?
#
# A *sampler* selects the solved examples, or *demonstrations*, that go into the prompt for a *query*. They are
# *diverse* if they differ from one another. The [LRPG paper](references.md) starts from one observation: across four
# samplers, more diverse demonstrations go with *lower* accuracy on four tasks, and with *higher* accuracy on two. That
# is its question Q1, and its answer A1 is that the effect differs from task to task. We test it with the *DPP*, a
# sampler whose *scale* sets how diverse its selection is, against *TopK*, which takes the examples most like the query.

# %% [markdown]
# ## The measurement
#
# Each of four samplers (Random, TopK-BM25, TopK-BERT and DPP-BERT) selects demonstrations for the same queries. We
# record the *relevance* of each set (its mean cosine to the query), its *diversity* (one minus the mean cosine between
# its members), and the model's answer. A sampler's *score* is the [task's metric](manual/tasks.md) from 0 to 100:
# accuracy, wherever there are choices. A task thus gives four points, or more with
# [samplers of your own](manual/yours.md#your-own-sampler), and Pearson's $r$ is taken over those.
#
# A task marked *synthetic* only shows that the code runs. The published SWAG rows come from a
# [small reconstruction](manual/tasks.md#the-data-behind-the-published-rows), not from the official split.

# %% tags=["experiments"]
import icl
from icl.reporting import Dtype, IntAboveOne, IntOrAll, ListOf, ModelName, NonEmptyTaskList, NonNegativeInt
from icl.reporting import Page, PositiveFloat, PositiveInt, SamplerName

# %% tags=["parameters"]
# Parameters
tasks: NonEmptyTaskList = ["sst5", "mrpc", "qnli", "mnli", "commonsense_qa", "swag"]  # names, or files of your own
own_samplers: ListOf[SamplerName] = []  # further samplers, such as mine.py:Mine
model: ModelName = "EleutherAI/gpt-neo-125m"  # the language model: a Hub name, a directory or a server
dtype: Dtype = "float32"  # the model's precision: float32, bfloat16, float16 or auto
encoder: ModelName = "google-bert/bert-base-uncased"  # the encoder for TopK, DPP, relevance and diversity
shots: IntAboveOne = 8  # demonstrations for each query, of which diversity needs two
budget: PositiveInt = 1600  # tokens for the demonstrations and the query
seed: NonNegativeInt = 43  # the seed of all that is random
scale: PositiveFloat = 0.05  # the DPP's diversity scale
queries: IntOrAll = 300  # queries for each experiment, or "all"
pool_size: IntOrAll = 2000  # examples kept of each pool, or "all"
trajectories: NonNegativeInt = 0  # how many of the first rows keep a hidden-state trajectory
keep_repeats: bool = False  # whether a demonstration may have the query's own input
whole_sequence: bool = False  # whether choices are ranked by the mean over the prompt too
max_new_tokens: PositiveInt = 300  # the token limit of generated text
full_text: bool = False  # whether to finish outputs that can no longer match

# %% tags=["experiments", "nbval-ignore-output"]
page = Page(globals())
results = icl.run_experiments(tasks, ["random", "bm25", "topk", "dpp", *own_samplers], **page.options)
high_scale = icl.list_candidate_scales(scale)[-1]
scale_results = icl.run_experiments(tasks, ["topk", "dpp"], **page.options | {"scale": high_scale, "trajectories": 0})

# %% [markdown]
# ## One query, and then one task
#
# `results` has a row for each query and sampler. These are the rows of the first query.

# %%
import numpy as np
import pandas as pd
import seaborn as sns

from icl import analysis, reporting

paired = analysis.keep_paired_queries(results, by="method", required="diversity")
first_task = paired[paired["task"] == paired["task"].iloc[0]]
first_query = first_task[first_task["position"] == first_task["position"].min()]
columns = ["relevance", "diversity", "gold_logprob", "correct"]
page.show_table(first_query.set_index(["task", "method"])[columns], "One query under each sampler.", ".3f")

# %% [markdown]
# Averaging over a task's queries leaves one point for each sampler, and $r$ is the correlation of those points.

# %%
points = first_task.groupby(["task", "method"], sort=False)[["diversity", "correct"]].mean()
page.show_table(points, "The means over one task's queries.", ".3f")
page.show_text(f"Their correlation is {points.corr().loc['diversity', 'correct']:+.2f}.")

# %% [markdown]
# ## The scale effect, which decides A1
#
# A correlation over four points has little power. The [analysis plan](plan.md) therefore decides A1 by a paired
# difference. A task's *scale effect* is the DPP's result at ten times its usual scale, less TopK's on the same queries.
# It is in nats of the gold answer's log-probability, and in points of score. The more diverse sets are also less
# relevant: the chapter on what in a prompt helps separates the two.

# %%
scale_effects = analysis.bootstrap_effects(scale_results, "dpp", "topk", by="sampler")
effect_table = scale_effects.summarize()
caption = f"The DPP at the scale {high_scale:g} less TopK. The outcome is that of the claim that it gains in nats."
page.show_table(effect_table, caption, reporting.EFFECT_FORMATS)

# %% tags=["hide-input"]
page.show_figure(
    reporting.draw_effects(page.add_titles(effect_table)),
    "What more diverse demonstrations do on each task: the DPP at a high scale, less TopK. The paper's claim needs one "
    "interval wholly to the right of zero, and another wholly to the left. The gray band is too small to matter.",
    is_leading=True,
)

# %% [markdown]
# A1 says that one task gains and another loses. So the smaller of the largest gain and the largest loss must be positive.

# %%
reversal = analysis.estimate_sign_reversal(scale_effects.nats)
a1 = analysis.classify_effects(reversal, analysis.MARGINS["normalized_logprob"], scale_effects.query_counts.min())
a1 = a1 if len(tasks) > 1 else "unresolved"
a1_test = reversal.to_frame("A1").T.rename_axis("claim").assign(outcome=a1)
page.show_table(a1_test, "The smaller of the largest gain and the largest loss, in nats.", "+.3f")
page.record_claim("a1", a1_test.iloc[0], model, scale_effects.query_counts)

# %% [markdown]
# ## The paper's correlations
#
# Four points make a fragile correlation, so every $r$ has an interval, from resamples of the queries. A column's intervals
# hold together at 95%, by Bonferroni's rule. They cover the choice of queries, and not that of the pool, the samplers or
# the model. They replicate the paper's statistic, and decide nothing.

# %%
MEASURES = ["diversity", "relevance"]
query_counts = analysis.count_paired_queries(paired, by="method")
paper = reporting.load_reported_table("lrpg_table5").rename(columns={"sampler": "method"}).set_index(["task", "method"])
paper_r = paper.groupby("task").corr().xs("score", level=1).reindex(query_counts.index)

r = {}
for measure in MEASURES:
    replicates = analysis.correlate_with_score(paired, measure)
    r[measure] = analysis.estimate_intervals(replicates)
    toward_paper = analysis.estimate_intervals(replicates.mul(np.sign(paper_r[measure]), axis="index"))
    verdicts = analysis.classify_effects(toward_paper, analysis.MARGINS["correlation"], query_counts)
    verdicts = verdicts.where(paper_r[measure].notna())
    page.show_table(
        {"queries": query_counts, "r": r[measure], "paper's r": paper_r[measure], "the paper's sign": verdicts},
        f"Pearson's r between {measure} and score, across samplers.",
        "+.2f",
    )

# %%
figure, axes = reporting.create_figure(2, height=0.9 + 0.3 * len(query_counts))
for measure, ax in zip(MEASURES, axes, strict=True):
    ax.axvline(0, color=reporting.GRID_COLOR)
    reporting.plot_intervals(ax, page.add_titles(r[measure]), label="measured here, with its interval")
    ax.scatter(
        paper_r[measure], np.arange(len(paper_r)) - 0.25, color=reporting.ACCENT_COLOR, marker="v", label="the paper's"
    )
    ax.set(xlim=(-1.08, 1.08), xlabel=f"r between {measure} and score", xticks=[-1, 0, 1])
    ax.label_outer()
reporting.merge_legends(figure)
page.show_figure(
    figure, "Each task's correlation across the samplers. A triangle within its line agrees with the paper."
)

# %% [markdown]
# ## The points behind them
#
# These are the counterparts of the paper's Figure 1 and Table 5. Each panel has its own vertical scale, so a steep
# line can stand for a small difference.

# %%
scores = analysis.bootstrap_means(paired, "score", by="method")
means = paired.groupby(["task", "method"], sort=False)[["relevance", "diversity"]].mean().assign(score=scores[0])


def plot_scores(measure):
    figure, axes = reporting.create_figure(len(query_counts), height=2.2)
    for (task, points), ax in zip(page.add_titles(means).groupby("task", sort=False), axes, strict=True):
        if points[measure].nunique() > 1:
            sns.regplot(points, x=measure, y="score", ci=None, scatter=False, color=reporting.GRID_COLOR, ax=ax)
        sns.scatterplot(points, x=measure, y="score", hue="method", style="method", s=60, zorder=3, ax=ax)
        ax.set(title=task, xmargin=0.12, ymargin=0.12)
        ax.locator_params(nbins=4)
    reporting.merge_legends(figure)
    return figure


page.show_figure(
    plot_scores("relevance"),
    "Score against relevance. A rising line means that nearer demonstrations score more (the paper's Figure 1a).",
)

# %%
page.show_figure(
    plot_scores("diversity"),
    "Score against diversity. A falling line means that more diverse demonstrations score less (the paper's Figure 1b).",
)
page.show_table(
    means.join(paper.add_prefix("paper's ")),
    "Means over queries, beside the paper's Table 5 (GPT-Neo-2.7B, up to 50 shots).",
    dict.fromkeys(["relevance", "diversity", "paper's relevance", "paper's diversity"], ".3f"),
)

# %% [markdown]
# The paper also stresses that the two correlations have opposite signs. Whether that is news depends on how the two
# measures go together. The nearer their own correlation is to $-1$, the more the second table merely mirrors the first.

# %%
opposition = means.groupby("task").corr().xs("relevance", level=1)["diversity"]
page.show_text(
    f"Across samplers, r between relevance and diversity is {opposition.min():+.2f} to {opposition.max():+.2f}."
)

# %% [markdown]
# A correlation says nothing of size: four scores within noise of one another can still lie on a line. Here is what
# each sampler is worth. *Best constant* is the score of always giving the commonest label, or the choice in the
# commonest position. A model that stays near it has not taken up the task, whatever its demonstrations.

# %%
best_constant = 100 * results.groupby("task")["gold"].value_counts(normalize=True).groupby("task").max()
page.show_table(
    {"Random": scores[0].xs("random", level="method"), "best constant": best_constant}, "Two reference scores."
)

gains = icl.estimate_contrasts(paired, baseline="random", by="task", metric="score", simultaneous=True)
page.show_table(
    gains.set_index(["task", "method"]).drop(columns="queries"),
    "The points gained over Random on the same queries. All the intervals hold together.",
    "+.1f",
    pivot="method",
)

# %% [markdown]
# ## Does one sampler carry the result?
#
# If a sign flips when one of the four points is left out, it describes that sampler more than it describes diversity.
# The paper's own numbers can be put to the same test.

# %%
without = {}
for method in paired["method"].unique():
    replicates = analysis.correlate_with_score(paired[paired["method"] != method], "diversity")
    paper_without = paper.query("method != @method").groupby("task").corr().xs("score", level=1)["diversity"]
    without[method] = analysis.estimate_intervals(replicates).assign(paper=paper_without)
page.show_table(
    pd.concat(without, names=["method"]).swaplevel(),
    "r between diversity and score with one sampler left out, and the same from the paper's Table 5 in parentheses.",
    "+.2f",
    pivot="method",
)

# %% [markdown]
# ## Within a query
#
# Means throw most of the data away. Each query was asked four times, with more and less diverse demonstrations: did
# the more diverse ones do better *for that query*? Subtracting each query's own mean from both sides removes its
# difficulty. The gold answer's log-probability can show an effect that is too small to change the answer.
#
# This is exploratory, and still an association: a more diverse set is usually a less relevant one too.

# %%
values = paired[["diversity", "correct", "gold_logprob"]].astype(float)
centered = values - values.groupby([paired["task"], paired["position"]]).transform("mean")


def bootstrap_covariance(first, second):
    products = paired[["task", "position", "query"]].assign(product=centered[first] * centered[second])
    return analysis.bootstrap_means(products, "product")


within = {}
for outcome in ["correct", "gold_logprob"]:
    variances = bootstrap_covariance("diversity", "diversity") * bootstrap_covariance(outcome, outcome)
    within[f"r with {outcome}"] = analysis.estimate_intervals(
        bootstrap_covariance("diversity", outcome) / variances**0.5
    )
page.show_table(within, "The association of diversity with the outcome, within a query.", "+.2f")

# %% [markdown]
# ## What to believe

# %% tags=["hide-input"]
sample = reporting.describe_sample(model, scale_effects.query_counts)
measurement = f"{reporting.format_interval(reversal, '+.3f')} nats"
outcomes = page.add_titles(effect_table)["outcome"]
helps, hurts = (reporting.format_list(outcomes.index[outcomes == name]) for name in ("holds", "reversed"))
mean_effect = scale_effects.average_tasks({"all": tasks}).summarize().iloc[0]
page.show_findings(
    [
        f"The claim that diversity helps on some tasks and hurts on others: {a1} ({measurement}; {sample}).",
        f"Raising the DPP's scale is shown, in nats, to hurt on {hurts}, and to help on {helps}.",
        f"On average over these tasks it {reporting.describe_effect(mean_effect)}.",
    ]
)
page.show_text(
    f"This page was computed from {len(results):,} rows of four samplers, and those of the scale effect, with the fingerprint {reporting.compute_fingerprint(results, scale_results)}. The four "
    f"samplers' prompts hold {results['picks'].map(len).mean():.1f} demonstrations and {results['prompt_tokens'].mean():.0f} "
    "tokens on average. The paper uses GPT-Neo-2.7B with up to 50."
)

# %% [markdown]
# To run it on another model:
#
# ```sh
# make chapter NAME=q1_correlations P="-p model HuggingFaceTB/SmolLM2-135M -p tasks toy_reviews,toy_errands -p queries 20"
# ```
