# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Do trained samplers carry over to other tasks?
#
# A *sampler* selects the solved examples that go into a prompt, and it can be trained on what a language model, its
# *teacher*, prefers. EPR ([Rubin et al., 2022](references.md)) learns which single examples make the correct answer
# likely, and CEIL ([Ye et al., 2023](references.md)) which sets of examples do. The [LRPG paper](references.md) trains
# both on each of six tasks and tries them on all six. That is its question Q2, and its answer A2 is that they do best
# *in-domain*, on the task that they were trained on.

# %% [markdown]
# ## The measurement
#
# A sampler is trained on a *source* task, and selects demonstrations for a *target* task. Where the two are the same, it
# is *in-domain*. Without training, EPR is TopK (the nearest examples) and CEIL is the DPP (near and diverse ones). The
# [manual](manual/training.md) has the losses and the whole recipe.

# %% tags=["experiments"]
from functools import partial

import pandas as pd

import icl
from icl.reporting import Dtype, IntAboveOne, IntOrAll, ModelName, NonEmptyTaskList, NonNegativeInt
from icl.reporting import Page, PositiveFloat, PositiveInt, TaskList, TrainingConfig

# %% tags=["parameters"]
# Parameters
tasks: NonEmptyTaskList = ["sst5", "mrpc", "qnli", "mnli", "commonsense_qa", "swag"]  # names, or files of your own
# fmt: off
recipe: TrainingConfig = {
    "instances": 800, "held_out": 0.25, "test_share": 0, "subsets": 3, "subset_size": 2, "group_size": 1,
    "reranks": False, "answer_weight": 0, "drift_penalty": 0, "training_scale": None, "check_every": 30,
}  # how EPR and CEIL are trained: a small copy of the reference code's recipe
# fmt: on
ceil_scale: PositiveFloat = 0.1  # CEIL's diversity scale
reranker_tasks: TaskList = ["sst5", "mrpc"]  # of which those among tasks also get CEIL as a reranker
reranker_recipe: TrainingConfig = {"reranks": True}  # how that is trained: the package's default
reranker_scale: PositiveFloat = 1.0  # its diversity scale in selection, which the rule of the plan chose
model: ModelName = "EleutherAI/gpt-neo-125m"  # the language model: a Hub name, a directory or a server
dtype: Dtype = "float32"  # the model's precision: float32, bfloat16, float16 or auto
encoder: ModelName = "google-bert/bert-base-uncased"  # the encoder for TopK, DPP, relevance and diversity
shots: IntAboveOne = 8  # demonstrations for each query, of which diversity needs two
budget: PositiveInt = 1600  # tokens for the demonstrations and the query
seed: NonNegativeInt = 43  # the seed of all that is random
scale: PositiveFloat = 0.05  # unused here, since the untrained DPP takes ceil_scale
queries: IntOrAll = 200  # queries for each experiment, or "all"
pool_size: IntOrAll = 2000  # examples kept of each pool, or "all"
trajectories: NonNegativeInt = 0  # how many of the first rows keep a hidden-state trajectory
keep_repeats: bool = False  # whether a demonstration may have the query's own input
whole_sequence: bool = False  # whether choices are ranked by the mean over the prompt too
max_new_tokens: PositiveInt = 300  # the token limit of generated text
full_text: bool = False  # whether to finish outputs that can no longer match

# %% tags=["experiments", "nbval-ignore-output"]
page = Page(globals())
run = partial(icl.run_experiments, **page.options)
trained = pd.concat(run(tasks, ["epr", "ceil"], source=source) for source in tasks)
untrained = run(tasks, ["topk", "dpp"], encoder=recipe.encoder, scale=ceil_scale)

reranked_tasks = [task for task in reranker_tasks if task in tasks]
run_reranker = partial(run, reranked_tasks, scale=reranker_scale, ceil_scale=reranker_scale)
reranked = run_reranker(["ceil"], recipe=reranker_recipe)
control_results = {
    "the untrained DPP": run_reranker(["dpp"], encoder=reranker_recipe.encoder),
    "its own untrained form": run_reranker(["ceil"], recipe=dict(reranker_recipe) | {"ceil_epochs": 0}),
}

# %% [markdown]
# ## Did they learn?
#
# A sampler that never learned cannot fail to transfer. An *instance* is a pool example that serves as a query in training.
# Some instances are held out, and we ask how well
# the sampler orders their candidates, before and after. It *learned* if the gain's interval is above zero and reaches
# `RANK_MARGIN`. The same instances choose the step to keep, so the gain is a little optimistic. It is more so on SST-5
# and CommonsenseQA, on whose held-out instances `recipe` was chosen.

# %%
import seaborn as sns

from icl import analysis, reporting

RANK_MARGIN = 0.05
layers = f"the top {recipe.layers} layers" if recipe.layers else "all the weights"
page.show_text(
    f"Training changes {layers} of {recipe.encoder}, on up to {recipe.instances} examples of the source, of which "
    f"{recipe.held_out:.0%} are held out. For each, the teacher {recipe.teacher} scores the gold answer after "
    f"{recipe.candidates} single examples (for EPR) and after {recipe.subsets} sets of {recipe.subset_size} (for CEIL). "
    "The paper's recipe has 44,000 instances, 49 examples, 50 sets of 16, and all of BERT."
)
trainings = analysis.summarize_trainings(trained, RANK_MARGIN).drop(columns="scale")
page.show_table(trainings, "Rank correlation with the teacher's order of candidates, on held-out instances.", "+.2f")

# %% tags=["hide-input"]
curves = page.add_titles(analysis.get_training_curves(trained))
first_loss = curves.groupby("weights")["held_out_loss"].transform("first").replace(0, 1)
curves = curves.assign(held_out=curves["held_out_loss"] / first_loss, training=curves["training_loss"] / first_loss)
curves = curves.melt(
    ["source", "sampler", "step"], ["held_out", "training"], var_name="split", value_name="relative loss"
)
curves["sampler and split"] = curves["sampler"] + ", " + curves["split"].str.replace("_", "-")

figure, axes = reporting.create_figure(len(tasks), height=1.9)
for (source, points), ax in zip(curves.groupby("source", sort=False), axes, strict=True):
    sns.lineplot(
        points, x="step", y="relative loss", hue="sampler and split", style="sampler and split", errorbar=None, ax=ax
    )
    ax.set_title(source)
reporting.merge_legends(figure)
page.show_figure(
    figure,
    "The losses of each training, as a share of its held-out loss at the start. A sampler that learns has a held-out line that falls.",
)

# %% [markdown]
# ## One target
#
# Each source's sampler answers the same queries of a target. Its *gap* is its score less the in-domain score.

# %%
untrained = untrained.assign(sampler=untrained["sampler"].map({"topk": "epr", "dpp": "ceil"}), source="untrained")
results = analysis.keep_paired_queries(pd.concat([trained, untrained]), ["sampler", "source"], required="diversity")
query_counts = analysis.count_paired_queries(results, ["sampler", "source"]).rename_axis("target")

scores = analysis.bootstrap_means(results, "score", by=["sampler", "source"]).rename_axis(index={"task": "target"})
is_in_domain = scores.index.get_level_values("source") == scores.index.get_level_values("target")
in_domain = scores[is_in_domain].droplevel("source").reindex(scores.index.droplevel("source")).to_numpy()
gaps = scores - in_domain

first_target = pd.DataFrame({"score": scores[0], "gap": gaps[0]}).xs(
    (str(tasks[0]), "epr"), level=["target", "sampler"]
)
page.show_table(first_target, f"EPR on {page.get_title(tasks[0])}.")

# %% [markdown]
# ## The heatmaps
#
# Each column is a target, with its in-domain score set to 100. The last row is the same encoder before training. All
# the intervals of one heatmap hold together at 95%, and a star marks a gap whose interval excludes zero.

# %%
cells = pd.DataFrame({"score": scores[0], "relative": (100 * scores / in_domain)[0], "mark": ""})
for _, sampler_gaps in gaps[~is_in_domain].groupby("sampler"):
    intervals = analysis.estimate_intervals(sampler_gaps, pair_count=query_counts)
    cells.loc[intervals.query("ci_low > 0 or ci_high < 0").index, "mark"] = "*"

figure, axes = reporting.create_figure(2, height=1.9 + 0.27 * len(tasks))
titles = [*map(page.get_title, tasks)]
for (sampler, grid), ax in zip(page.add_titles(cells).groupby("sampler", sort=False), axes, strict=True):
    grid = grid.droplevel("sampler").unstack("target").reindex([*titles, "untrained"])
    labels = grid["relative"][titles].map("{:.0f}".format) + grid["mark"][titles]
    style = {"cmap": "RdBu", "vmin": 60, "vmax": 140, "cbar": False, "linewidths": 1, "annot_kws": {"size": 7}}
    sns.heatmap(grid["relative"][titles], annot=labels, fmt="", ax=ax, **style)
    ax.set(title=sampler, ylabel="trained on")
    ax.set_xticks(ax.get_xticks(), titles, rotation=40, ha="right")
    ax.label_outer()
page.show_figure(
    figure,
    "The score of a sampler trained on one task (row) and used on another (column), with the in-domain score as 100. If "
    "samplers stay tied to their task, cells off the diagonal are red. A star marks a gap beyond noise (the paper's Figure 2).",
    is_leading=True,
)

# %%
for sampler, grid in cells.groupby("sampler", sort=False):
    caption = f"{page.get_title(sampler)}'s score, by source and target. A star marks a gap beyond noise."
    page.show_table(grid.droplevel("sampler")[["score", "mark"]], caption, pivot="target")

# %% [markdown]
# The paper finds the widest gaps on its two multiple-choice tasks.

# %%
is_untrained = gaps.index.get_level_values("source") == "untrained"
rivals = {"untrained": gaps[is_untrained], "other sources": gaps[~is_untrained & ~is_in_domain]}
advantages = {}
for rival, rival_gaps in rivals.items():
    for sampler, sampler_gaps in rival_gaps.groupby("sampler", sort=False):
        mean_gaps = sampler_gaps.groupby("target", sort=False).mean()
        advantages[f"{page.get_title(sampler)} over {rival}"] = analysis.estimate_intervals(
            -mean_gaps, pair_count=query_counts
        )
page.show_table(advantages, "The points that training on the target itself gains.", "+.1f")

# %% [markdown]
# ## The loss outside the training task
#
# The [analysis plan](plan.md) decides A2 by the mean loss over the pairs of tasks on which a sampler learned, in nats of
# the gold answer's log-probability. CEIL starts from EPR, and counts as having learned if either stage has. Both samplers
# must lose, so the smaller loss is tested. While CEIL's own stage is not shown to learn, the plan draws no conclusion from its row.

# %%
logprobs = analysis.bootstrap_means(results, "normalized_logprob", by=["sampler", "source"]).set_axis(scores.index)
logprob_gaps = (
    logprobs - logprobs[is_in_domain].droplevel("source").reindex(scores.index.droplevel("source")).to_numpy()
)
learned = trainings.query("learned == 'holds'").reset_index()
learned_sources = {}
replicates = {"nats": {}, "points": {}}
for sampler in ["epr", "ceil"]:
    sources = learned_sources[sampler] = list(learned.query("sampler in [@sampler, 'epr']")["source"].unique())
    pairs = cells.query("sampler == @sampler and source in @sources and target in @sources and source != target").index
    replicates["nats"][sampler] = -logprob_gaps.loc[pairs].mean()
    replicates["points"][sampler] = -gaps.loc[pairs].mean()
counts = pd.Series({sampler: query_counts[sources].sum() for sampler, sources in learned_sources.items()})
nats, points = (pd.DataFrame(columns).T.rename_axis("sampler") for columns in replicates.values())
losses = analysis.Effects(nats, points, counts.rename_axis("sampler")).summarize()
page.show_table(losses, "In-domain less transferred. The two intervals hold together.", reporting.EFFECT_FORMATS)

smaller_loss = analysis.estimate_intervals(nats).min(skipna=False)
a2 = analysis.classify_effects(smaller_loss, analysis.MARGINS["normalized_logprob"], query_counts.min())
a2_test = smaller_loss.to_frame("A2").T.rename_axis("claim").assign(outcome=a2)
page.show_table(a2_test, "The smaller of the two losses, in nats.", "+.3f")
page.record_claim("a2", a2_test.iloc[0], model, query_counts)

# %% [markdown]
# ## CEIL as a reranker
#
# On SST-5, the teacher mostly prefers sets that show the gold label. The CEIL above embeds only an example's input,
# and so cannot tell which sets do. The package's default is a *reranker*: it selects among the untrained encoder's 100
# nearest examples, and its vector of each holds the answer too. The [manual](manual/training.md#how-ceils-recipe-was-chosen) says how it was
# chosen. Its ranking is judged on instances that chose neither the recipe nor the step. The intervals hold together for
# all of `tasks`.

# %%
rankings = analysis.summarize_trainings(reranked, RANK_MARGIN, len(tasks)) if reranked_tasks else pd.DataFrame()
page.show_table(rankings, "The reranker's rank correlation with the teacher's order of sets.", "+.2f")
for (source, *_), ranking in rankings.iterrows():
    gain = ranking[["gain", "gain_low", "gain_high", "learned"]].set_axis(["estimate", "ci_low", "ci_high", "outcome"])
    page.record_claim("ceil_ranking", gain, model, query_counts, task=page.get_title(source), margin=RANK_MARGIN)

# %% [markdown]
# With the answers in its vectors, even an untrained DPP spreads its demonstrations over the labels. So the reranker has
# two controls, and the second shows what training adds.

# %%
reranker_gains = {}
for control, rows in control_results.items() if reranked_tasks else []:
    pairs = pd.concat([reranked.assign(method="reranker"), rows.assign(method=control)])
    reranker_gains[control] = analysis.bootstrap_effects(pairs, "reranker", control).summarize(len(tasks))
    page.show_table(reranker_gains[control], f"The reranker in domain, less {control}.", reporting.EFFECT_FORMATS)
for task, gain in reranker_gains.get("the untrained DPP", pd.DataFrame()).iterrows():
    page.record_claim("ceil_gain", gain, model, gain["queries"], task=page.get_title(task))

# %% [markdown]
# ## What to believe

# %% tags=["hide-input"]
sample = reporting.describe_sample(model, query_counts)
findings = [
    f"The claim that a sampler trained on another task does worse than one trained on this task: {a2} ({sample}).",
    f"Among the tasks on which EPR learned ({reporting.format_list(map(page.get_title, learned_sources['epr']))}), "
    f"training on the target itself {reporting.describe_effect(losses.loc['epr'])}.",
]
if reranked_tasks:
    outcomes = {
        "learns its teacher's order": rankings["learned"].droplevel(["sampler", "weights"]),
        **{f"beats {control} in nats": gains["outcome"] for control, gains in reranker_gains.items()},
    }
    clauses = [
        f"{claim} on {reporting.format_list(map(page.get_title, outcome.index[outcome == 'holds']))}"
        for claim, outcome in outcomes.items()
    ]
    tried_tasks = reporting.format_list(map(page.get_title, reranked_tasks))
    findings.append(f"CEIL as a reranker was tried on {tried_tasks}: it {'; it '.join(clauses)}.")
page.show_findings(findings)
page.show_text(
    f"This page was computed from rows with the fingerprint {reporting.compute_fingerprint(trained, untrained, reranked)}."
)

# %% [markdown]
# To run it live on the built-in tasks:
#
# ```sh
# make chapter NAME=q2_heatmaps PROFILE=quick
# ```
