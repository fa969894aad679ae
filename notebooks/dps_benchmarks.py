# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does DPS work? Letting other models write the demonstrations
#
# *Demonstrations* are the solved examples in a prompt. [Diverse prototype selection](references.md) (DPS) does not
# retrieve them: it has them written. A *prototype* is a model with a way of prompting it, and a *bank* records how well
# each one answers some labeled questions. For a new question, the prototypes that beat the *downstream* model, which
# gives the final answer, on its nearest bank questions each answer it a few times. Their final answers, or
# *conclusions*, vote, and the responses behind the winners become the downstream model's demonstrations.

# %% [markdown]
# ## The measurement
#
# Every method runs on `tasks`, and the comparison proper on `focus_tasks`. The method `panel` keeps the prototypes' own
# responses, to the queries or to the bank. The paper has LLaMA3-8B-Instruct downstream, a bank of 500 questions with 3
# samples each, $M$ = 100, $D$ = 4 and $H$ = 4.

# %% tags=["experiments"]
from functools import partial
from typing import Optional

import pandas as pd

import icl
from icl.reporting import Dtype, IntOrAll, ListOf, ModelName, NonEmptyListOf, NonNegativeInt, Page, PositiveFloat
from icl.reporting import PositiveInt, PrototypeName, SamplerName, TaskList

# %% tags=["parameters"]
# Parameters
# fmt: off
model: ModelName = "HuggingFaceTB/SmolLM2-135M-Instruct"  # the downstream model: a Hub name, a directory or a server
prototypes: NonEmptyListOf[PrototypeName] = [
    "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct|cot",
    "HuggingFaceTB/SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct|cot",
    "google/flan-t5-base", "google/flan-t5-base|cot",
]  # each written model, or model|cot for step-by-step prompting
tasks: TaskList = [
    "gsm8k", "math", "svamp", "asdiv", "math_qa",
    "commonsense_qa", "openbookqa", "piqa", "commonsense_qa2", "com2sense", "anli", "mnli", "qnli",
]  # the tasks on which every method runs
queries: IntOrAll = 24  # queries for each of those
methods: NonEmptyListOf[SamplerName] = [
    "random-shots", "cot", "knn", "mmr-shots", "cone", "analogy", "complex-cot", "auto-cot",
]  # the baselines of the main tables, besides prompting
focus_tasks: TaskList = ["commonsense_qa", "openbookqa", "qnli"]  # the tasks of the comparison proper
focus_queries: IntOrAll = 24  # queries for each of those
bank_size: PositiveInt = 32  # N: questions in the prototype bank
bank_samples: PositiveInt = 2  # samples behind a prototype's accuracy on a bank question
neighbours: PositiveInt = 12  # M: bank questions on which prototypes are compared
responses: PositiveInt = 3  # D: samples from each selected prototype
shots: PositiveInt = 4  # H: demonstrations in a prompt
more_shots: ListOf[PositiveInt] = [1, 2, 6]  # other values of H to try
other_models: ListOf[ModelName] = ["HuggingFaceTB/SmolLM2-360M-Instruct", "google/flan-t5-base"]  # to try downstream
consistency_samples: NonEmptyListOf[PositiveInt] = [8]  # numbers of samples for self-consistency
cone_candidates: PositiveInt = 8  # the nearest bank questions that ConE reranks
temperature: PositiveFloat = 0.7  # the temperature of all sampling
max_new_tokens: PositiveInt = 96  # the token limit of a response
encoder: ModelName = "sentence-transformers/all-MiniLM-L6-v2"  # the encoder that finds a question's neighbors
second_encoder: Optional[ModelName] = None  # another encoder for KNN, which MMR then uses too
recorded: TaskList = ["gsm8k", "commonsense_qa"]  # the tasks for the vote on recorded responses
recorded_bank: PositiveInt = 500  # N for the recorded responses
recorded_neighbours: PositiveInt = 100  # M for the recorded responses
dtype: Dtype = "float32"  # the model's precision: float32, bfloat16, float16 or auto
budget: PositiveInt = 1600  # tokens for the demonstrations and the query
seed: NonNegativeInt = 43  # the seed of all that is random
# fmt: on

# %% tags=["experiments", "nbval-ignore-output"]
page = Page(globals())
run = partial(icl.run_experiments, **page.options)

baselines = list(dict.fromkeys(name for name in ["prompting", *methods] if not name.startswith("dps-")))
if second_encoder:
    baselines = [(name, {"encoder": second_encoder}) if name == "mmr-shots" else name for name in baselines]
    baselines += [("knn", {"encoder": second_encoder})] if "knn" in baselines else []
main_methods = [*baselines, "dps-frequency", "dps-decay"]
ABLATIONS = ["dps-no-selection", "dps-no-synthesis", "dps-no-reranking"]
consistency = [
    f"{name}(responses={count})" for name in ["sc-vanilla", "sc-cot"] for count in sorted(consistency_samples)
]

broad = run(tasks, main_methods)
live_bank = run([*tasks, *focus_tasks], ["panel"], held_out=True, queries="all")

run_focus = partial(run, focus_tasks, queries=focus_queries)
focus = run_focus([*main_methods, *ABLATIONS, *consistency])
shot_sweep = run_focus(["dps-decay"], shots=sorted({shots, *more_shots}))
model_sweep = pd.concat(
    run_focus(["prompting", "dps-decay"], model=name) for name in dict.fromkeys([model, *other_models])
)
live_panel = run_focus(["panel"])

run_recorded = partial(run, recorded, ["panel"], use_recordings=True, bank_size=recorded_bank, queries="all")
recorded_panel = run_recorded(neighbours=recorded_neighbours)
recorded_bank_panel = run_recorded(held_out=True)

# %% [markdown]
# ## The method

# %% tags=["hide-input"]
from statistics import multimode

import numpy as np
import seaborn as sns

from icl import analysis, reporting

PIPELINES = {
    "Retrieval": {0: "a question", 1: "its H nearest\nsolved questions", 5: "the downstream\nmodel answers"},
    "DPS": {
        0: "a question",
        1: "its M nearest\nbank questions",
        2: "the prototypes that beat the\ndownstream model on them",
        3: "D responses from each,\nto the question itself",
        4: "the H responses whose\nconclusions win the vote",
        5: "the downstream\nmodel answers",
    },
}
figure, (ax,) = reporting.create_figure(height=2.9)
for column, (title, stages) in enumerate(PIPELINES.items()):
    ax.text(column, -0.55, title, weight="bold", ha="center")
    ax.barh(list(stages), 0.92, 0.68, column - 0.46, color="#eeeeee", edgecolor=reporting.TEXT_COLOR)
    for row, text in stages.items():
        ax.text(column, row, text, ha="center", va="center", size=8.5)
    for start, end in zip(stages, list(stages)[1:], strict=False):
        arrow = {"arrowstyle": "->", "color": reporting.TEXT_COLOR, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", (column, end - 0.34), (column, start + 0.34), arrowprops=arrow)
ax.set(xlim=(-0.5, 1.5), ylim=(5.4, -0.8))
ax.set_axis_off()
page.show_figure(
    figure,
    "Retrieval shows the model other questions. DPS shows it other models' answers to this one (the paper's Figures 1 and 2).",
    is_leading=True,
)

# %% [markdown]
# A prototype $k$ is selected if its accuracy $s_k$ on the $M$ nearest bank questions is above the downstream model's.
# If $T_k$ of its $D$ responses reach a conclusion, that conclusion scores
#
# $$
# \sum_k e^{s_k - s_\mathrm{LLM}} \, v_k,
# $$
#
# $$
# v_k = \frac{T_k}{D} \;\text{(frequency)} \quad\text{or}\quad \frac{1 - 2^{-T_k}}{D} \;\text{(decay)}.
# $$
#
# In this made-up vote, the first prototype says 7 three times, and the two others each say 9 once. The first also
# has the best accuracy. Frequency follows it, and decay follows the two that agree.

# %%
conclusions = {"first": ["7", "7", "7"], "second": ["9", "4", "1"], "third": ["9", "5", "2"]}
accuracies = {"first": 0.7, "second": 0.6, "third": 0.6}
votes = {
    rule: pd.Series(icl.dps_vote(conclusions, accuracies, downstream_score=0.5, rule=rule))
    for rule in ["frequency", "decay"]
}
page.show_table(
    pd.DataFrame(votes).loc[["7", "9"]].rename_axis("conclusion"), "The scores of the two leading conclusions.", ".2f"
)

# %% tags=["hide-input"]
figure, (ax,) = reporting.create_figure(height=1.7)
counts = range(responses + 1)
for rule, marker in zip(["frequency", "decay"], "so", strict=True):
    ballots = [["a"] * count + [None] * (responses - count) for count in counts]
    weights = [icl.dps_vote({"k": ballot}, {"k": 1}, 0, rule).get("a", 0) / np.e for ballot in ballots]
    ax.plot(counts, weights, marker=marker, label=rule)
ax.set(xlabel=f"T: how many of a prototype's {responses} responses agree", ylabel="weight, v", xticks=counts)
ax.legend(frameon=False)
page.show_figure(figure, "By decay, a prototype that repeats itself adds little (the paper's Figure 3).")

# %% [markdown]
# ## The vote on recorded responses
#
# Strong models are out of reach on a CPU, but others have [published their responses](manual/dps.md#recorded-responses).
# Those let us test selection and voting with a bank of the paper's size.
#
# **This cannot test DPS's last step**, since a recording cannot read a new prompt: the answer is the vote's winner. No
# system is downstream, so each takes its turn as the one to beat, and answers alone if none does. The table has the
# mean over those turns. Each system votes with one response, so decay and frequency rank alike.
#
# The paper has none of the three controls. The *whole-bank vote* ignores which questions are near. The *plain majority*
# needs no bank at all. The *best single* system is chosen on the bank, and answers by the majority of its own responses.


# %%
def list_responses(panel):
    """Return a row for each query and prototype, with the accuracy and the tokens of its responses."""
    rows = panel[["task", "position", "query", "picks", "conclusions", "marks", "generated"]]
    rows = rows.assign(prototype=[settings.prototypes for settings in panel["reasoning"]])
    rows = rows.explode(["prototype", "conclusions", "marks", "generated"])
    return rows.assign(
        accuracy=[sum(marks) / max(1, len(marks)) for marks in rows["marks"]], tokens=rows["generated"].map(sum)
    )


def answer_query(samples, near_scores, bank_scores, voters, rivals):
    """Return, for each strategy, the chance of a correct answer and the generated tokens. `samples` is by prototype."""
    conclusions = {name: [int(code) or None for code in samples[name].conclusions] for name in voters}
    correct = {code for row in samples.values() for code, mark in zip(row.conclusions, row.marks, strict=True) if mark}

    def answer_alone(name):
        return samples[name].accuracy, samples[name].tokens / max(1, len(samples[name].marks))

    def answer_by_majority(names):
        leaders = multimode(code for name in names for code in conclusions[name] if code)
        return len(correct.intersection(leaders)) / max(1, len(leaders)), sum(samples[name].tokens for name in names)

    def answer_by_vote(scores, rival):
        selected = {name: scores[name] for name in voters if scores[name] > scores[rival] + 1e-12}
        votes = icl.dps_vote({name: conclusions[name] for name in selected}, selected, scores[rival])
        chance, tokens = (next(iter(votes)) in correct, 0) if votes else answer_alone(rival)
        return chance, tokens + sum(samples[name].tokens for name in selected)

    return {
        "alone": np.mean([answer_alone(rival) for rival in rivals], axis=0),
        "DPS's vote": np.mean([answer_by_vote(near_scores, rival) for rival in rivals], axis=0),
        "whole-bank vote": np.mean([answer_by_vote(bank_scores, rival) for rival in rivals], axis=0),
        "plain majority": answer_by_majority(voters),
        "best single": answer_by_majority([max(voters, key=bank_scores.get)]),
    }


def simulate_votes(panel, bank, voters, rivals):
    """Return a row for each query of one task and each strategy. `rivals` take turns as the downstream model."""
    accuracy = bank.pivot(index="position", columns="prototype", values="accuracy")
    bank_scores = accuracy.mean().to_dict()
    bank_tokens = bank[bank["prototype"].isin([*voters, *rivals])]["tokens"].sum() / panel["position"].nunique()
    samples_by_query = {}
    for row in panel.itertuples():
        samples_by_query.setdefault((row.task, row.position, row.query), {})[row.prototype] = row
    records = []
    for key, samples in samples_by_query.items():
        near_scores = dict(
            zip(accuracy, accuracy.to_numpy()[samples[voters[0]].picks].mean(axis=0).tolist(), strict=True)
        )
        for strategy, (chance, tokens) in answer_query(samples, near_scores, bank_scores, voters, rivals).items():
            needs_bank = strategy not in ("alone", "plain majority")
            records.append((*key, strategy, chance, tokens, tokens + needs_bank * bank_tokens))
    return pd.DataFrame(records, columns=["task", "position", "query", "method", "correct", "tokens", "with the bank"])


# %% [markdown]
# *The weaker* rows drop the best third of the systems, so that there is less to gain from merely finding the best one.
# Differences are paired by query, and a column's intervals hold together at 95%. The [analysis plan](plan.md)
# defines the outcomes.

# %%
MARGIN = analysis.MARGINS["score"]
CONTROLS = {"whole-bank vote": "neighbours", "plain majority": "majority", "best single": "single"}  # with their claims
WEAKER = " (the weaker)"


def test_controls(votes, evidence):
    """Show each strategy's accuracy and the vote's lead over each control, and return those leads."""
    scores = analysis.bootstrap_means(votes, "score", by="method")
    counts = analysis.count_paired_queries(votes, "method")
    page.show_table({"accuracy": scores[0]}, f"{evidence.capitalize()}: accuracy in per cent.", pivot="method")
    leads = scores.rsub(scores.xs("DPS's vote", level="method"), level="task")
    leads = leads.drop(["alone", "DPS's vote"], level="method")
    leads = analysis.estimate_intervals(leads, comparison_count=len(counts), pair_count=counts)
    verdicts = analysis.classify_effects(leads, MARGIN, counts)
    caption = f"{evidence.capitalize()}: the points by which DPS's vote is ahead, and the verdict on its being so."
    page.show_table({"points": leads, "verdict": verdicts}, caption, "+.1f", pivot="method")
    return leads.assign(outcome=verdicts)


vote_verdicts = {}
if recorded:
    parts = []
    for task, bank in list_responses(recorded_bank_panel).groupby("task", sort=False):
        panel = list_responses(recorded_panel.query("task == @task"))
        systems = bank.groupby("prototype", sort=False)["accuracy"].mean()
        weaker = systems[systems.rank(method="first") <= len(systems) * 2 // 3]
        for suffix, voters in {"": list(systems.index), WEAKER: list(weaker.index)}.items():
            parts.append(simulate_votes(panel, bank, voters, rivals=voters).assign(task=page.get_title(task) + suffix))
        page.show_text(
            f"{page.get_title(task)} has {len(systems)} systems and {panel['position'].nunique():,} queries."
        )
    recorded_votes = pd.concat(parts)
    vote_verdicts["recorded responses"] = test_controls(recorded_votes, "recorded responses")
    recorded_counts = analysis.count_paired_queries(recorded_votes, "method")
    for (task, control), lead in vote_verdicts["recorded responses"].iterrows():
        if not task.endswith(WEAKER):
            page.record_claim(CONTROLS[control], lead, "recorded responses", recorded_counts[task], task=task)

# %% [markdown]
# A vote is paid for in generated tokens, and so is its bank. For recordings, four characters count as a token.

# %% tags=["hide-input"]
COST_CAPTION = (
    "The top left is best. A marker counts the bank's cost, and the dotted line leads to the cost without it."
)


def plot_costs(ax, rows):
    """Plot each method's accuracy against its generated tokens, as means over the tasks of `rows`."""
    scores = analysis.bootstrap_means(rows, "score", by="method").groupby("method", sort=False).mean()
    costs = rows.groupby(["task", "method"])[["tokens", "with the bank"]].mean().groupby("method").mean()
    points = page.add_titles(analysis.estimate_intervals(scores, comparison_count=1).join(costs))
    colors = sns.color_palette(n_colors=len(points))
    ax.vlines(points["with the bank"], points["ci_low"], points["ci_high"], color=colors, alpha=0.5)
    ax.hlines(points["estimate"], points["tokens"], points["with the bank"], color=colors, linestyle=":")
    sns.scatterplot(
        points, x="with the bank", y="estimate", hue="method", style="method", palette=colors, s=40, zorder=3, ax=ax
    )
    ax.set(xlabel="generated tokens for a query", ylabel="accuracy")
    reporting.use_log_x_axis(ax)


if recorded:
    figure, axes = reporting.create_figure(2 * len(recorded), columns=2, height=2.2)
    for (task, rows), ax in zip(recorded_votes.groupby("task", sort=False), axes, strict=True):
        plot_costs(ax, rows)
        ax.set_title(task)
    reporting.merge_legends(figure)
    page.show_figure(figure, f"Accuracy against generated tokens on recorded responses. {COST_CAPTION}")
    costs = recorded_votes.groupby(["task", "method"], sort=False)[["tokens", "with the bank"]].mean()
    page.show_table(
        costs, "Generated tokens for a query (and with the bank's, spread over the queries).", ",.0f", pivot="method"
    )

# %% [markdown]
# ## Every method on live models
#
# These are the counterparts of the paper's Tables 1 to 3. The baselines take their demonstrations from the bank too.
#
# - **DPS borrows other models, and the baselines do not.** Where a prototype is far above the downstream model, DPS
#   can win by passing that prototype's answer on. Flan-T5, where it is a prototype, was tuned on several of these
#   datasets. So read each gain beside the *best single* prototype, further down.
# - A response ends after `max_new_tokens` tokens, and is read as it stands. That hurts those that reason at length: CoT,
#   its variants, and most of all Analogy. A response with no answer is wrong, and is counted.

# %%
if tasks or focus_tasks:
    bank = list_responses(live_bank)
    short_names = bank["prototype"].map(reporting.get_short_name).str.replace("|", ", ")
    dps = pd.concat([broad[~broad["task"].isin(focus["task"])], focus]).query("method == 'dps-decay'")
    chance = (100 / dps["options"].replace(0, np.nan)).groupby(dps["task"], sort=False).mean()
    table = 100 * bank.pivot_table("accuracy", "task", short_names, sort=False)
    table = table.assign(
        chance=chance, **{"% none selected": 100 * dps["selected"].map(len).eq(0).groupby(dps["task"]).mean()}
    )
    is_truncated = bank["generated"].map(lambda counts: np.mean(counts >= max_new_tokens))
    table.loc["% of responses cut off"] = 100 * is_truncated.groupby(short_names).mean()
    page.show_table(
        table, f"Each prototype's accuracy on a bank of {bank_size}, and the queries on which none is selected.", ".0f"
    )

# %% [markdown]
# A few dozen queries fill a table, and are too few to rank the methods: see how wide the intervals are.

# %%
ARCHITECTURES = {
    "mathematics": ["gsm8k", "math", "svamp", "asdiv", "math_qa"],
    "common sense": ["commonsense_qa", "openbookqa", "piqa", "commonsense_qa2", "com2sense"],
    "inference": ["anli", "mnli", "qnli"],
}
paper = (
    reporting.load_reported_table("dps_scores").melt("method", var_name="task").set_index(["method", "task"])["value"]
)
for results in (broad, focus):
    results["method"] = results["method"].replace(
        {r"knn\(.*": "knn(second encoder)", r"mmr-shots\(.*": "mmr-shots"}, regex=True
    )


def estimate_accuracies(results, by):
    """Return the mean accuracy of each group of `results`, with exact intervals that hold together."""
    groups = results.groupby(by, sort=False)["correct"]
    return analysis.estimate_binomial_intervals(100 * groups.mean(), groups.size())


def show_accuracies(results, title):
    accuracies = 100 * results.groupby(["method", "task"], sort=False)["correct"].mean()
    caption = f"{title}: accuracy on {results['position'].max() + 1} queries, with the paper's in parentheses."
    page.show_table({"accuracy": accuracies, "paper": paper}, caption, pivot="task")
    unanswered = 1 - results.groupby("method")["answered"].mean().astype(float)
    means = {"mean accuracy": estimate_accuracies(results, "method"), "no answer": unanswered}
    page.show_table(means, f"{title}: the mean over those tasks.", {"no answer": ".0%"})


families = (
    broad["task"]
    .map({task: family for family in ARCHITECTURES for task in ARCHITECTURES[family]})
    .fillna("other tasks")
)
for family, results in broad.groupby(families, sort=False):
    show_accuracies(results, f"Live models, {family}")

# %% [markdown]
# ## The comparison proper
#
# The focus tasks also have the ablations of the paper's Table 4, and the self-consistency of its Table 5. That table
# counts 6 samples for DPS, but a query takes $D$ from each selected prototype, and the bank many more. So we count tokens.
# A claim must hold against every rival, so the smallest lead is tested.

# %%
findings = {}


def record_findings(leads, caption):
    """Show and record `leads`, which has an interval and its rival for each claim."""
    leads = leads.assign(outcome=analysis.classify_effects(leads, MARGIN, counts.min()))
    page.show_table(leads.set_index(["method", "against"]), caption, "+.1f")
    for claim, lead in leads.iterrows():
        points = reporting.format_interval(lead[["estimate", "ci_low", "ci_high"]])
        findings[claim] = f"{lead['outcome']} ({points} points against {page.get_title(lead['against'])})"
        page.record_claim(claim, lead, model, counts)


if focus_tasks:
    show_accuracies(focus, "Live models")
    counts = analysis.count_paired_queries(focus, "method")
    scores = analysis.bootstrap_means(focus, "score", by="method").groupby("method", sort=False).mean()
    baseline_names = [name for name in scores.index if not name.startswith(("dps-", "sc-"))]
    contests = {
        "dps": ("dps-decay", baseline_names),
        "decay": ("dps-decay", ["dps-frequency"]),
        "consistency": ("dps-decay", consistency),
    }
    contests |= {name.removeprefix("dps-no-"): ("dps-frequency", [name]) for name in ABLATIONS}
    leads = {
        (ahead, rival): scores.loc[ahead] - scores.loc[rival] for ahead, rivals in contests.values() for rival in rivals
    }
    leads = analysis.estimate_intervals(
        pd.DataFrame(leads).T.rename_axis(["method", "against"]), pair_count=counts.sum()
    )
    verdicts = analysis.classify_effects(leads, MARGIN, counts.min())
    page.show_table(
        {"points": leads, "it is ahead": verdicts}, "Paired differences, as means over the focus tasks.", "+.1f"
    )
    smallest_leads = {
        claim: {"method": ahead, "against": scores[0][rivals].idxmax(), **leads.loc[ahead].loc[rivals].min()}
        for claim, (ahead, rivals) in contests.items()
    }
    record_findings(pd.DataFrame.from_dict(smallest_leads, "index"), "The smallest lead behind each claim, in points.")

# %% [markdown]
# Does the downstream model's last step add anything to the vote that precedes it, or to the best prototype alone?

# %%
if focus_tasks:
    panels = list_responses(live_panel).groupby("task", sort=False)
    live_votes = pd.concat(
        simulate_votes(panel, bank.query("task == @task"), prototypes, rivals=[model]) for task, panel in panels
    )
    vote_verdicts["live models"] = test_controls(live_votes, "live models")

    with_last_step = focus.query("method == 'dps-decay'")[["task", "position", "query", "method", "correct"]]
    last_scores = analysis.bootstrap_means(pd.concat([with_last_step, live_votes]), "score", by="method")
    last_gains = {}
    mean_gains = {}
    for claim, strategy in {"last": "DPS's vote", "borrowed": "best single"}.items():
        gains = last_scores.xs("dps-decay", level="method") - last_scores.xs(strategy, level="method")
        last_gains[f"DPS over {strategy}"] = analysis.estimate_intervals(gains, pair_count=counts)
        mean_gain = analysis.estimate_intervals(gains.mean(), comparison_count=2, pair_count=counts.sum())
        mean_gains[claim] = {"method": "dps-decay", "against": strategy, **mean_gain}
    page.show_table(last_gains, "The points that the downstream model's last step adds.", "+.1f")
    record_findings(pd.DataFrame.from_dict(mean_gains, "index"), "The same, as means over the focus tasks.")

# %% tags=["hide-input"]
if focus_tasks:
    bank_tokens = bank.groupby("task")["tokens"].sum() / counts
    costs = focus.assign(tokens=focus["generated_tokens"])
    costs["with the bank"] = costs["tokens"] + costs["method"].str.startswith("dps-") * costs["task"].map(bank_tokens)
    figure, (ax,) = reporting.create_figure(height=4.2)
    plot_costs(ax, costs)
    ax.axhline(
        chance[counts.index].fillna(0).mean(), color=reporting.TEXT_COLOR, linewidth=0.6, label="chance", zorder=0
    )
    reporting.merge_legends(figure)
    page.show_figure(figure, f"Accuracy against generated tokens on live models. {COST_CAPTION}")
    method_costs = costs.groupby("method", sort=False)[["tokens", "with the bank"]].mean()
    page.show_table(method_costs, "Generated tokens for a query, as means over the focus tasks.", ",.0f")
    for method, tokens in method_costs["with the bank"].items():
        page.record_value(f"{method}_tokens", f"{tokens:,.0f}")

# %%
if focus_tasks:
    by_model = estimate_accuracies(model_sweep, ["model", "method"]).rename(
        index=reporting.get_short_name, level="model"
    )
    by_shots = estimate_accuracies(shot_sweep, "shots")
    page.show_table(by_model, "Accuracy with other downstream models.", pivot="method")
    page.show_table({"accuracy": by_shots}, "DPS with other numbers of demonstrations.")

    figure, (left, right) = reporting.create_figure(2)
    for method, offset, color in [("prompting", -0.12, "#999999"), ("dps-decay", 0.12, reporting.TEXT_COLOR)]:
        reporting.plot_intervals(
            left, by_model.xs(method, level="method"), offset, color=color, label=page.get_title(method)
        )
    left.set_xlabel("accuracy")
    right.fill_between(
        by_shots.index, by_shots["ci_low"], by_shots["ci_high"], color=reporting.TEXT_COLOR, alpha=0.15, linewidth=0
    )
    right.plot(by_shots["estimate"], color=reporting.TEXT_COLOR, marker="o")
    right.set(xlabel="demonstrations, H", ylabel="accuracy", xticks=by_shots.index)
    reporting.merge_legends(figure)
    page.show_figure(
        figure,
        "Whether DPS's gain depends on its settings. First, other downstream models: a partial counterpart of the paper's Figures "
        "4 and 5, which need four families and a range of sizes. Second, other numbers of demonstrations (its Figure 6).",
    )

# %% [markdown]
# ## The prompts
#
# The paper prints none. Every method here uses one instruction for each type of answer, after the question.

# %%
page.show_table(
    {"instruction": reporting.get_dps_wording().rename_axis("type of answer")}, "All the wording that we add."
)

# %% [markdown]
# ## What to believe

# %% tags=["hide-input"]
sentences = []
if focus_tasks:
    sentences += [
        f"The claim that DPS beats every baseline: {findings['dps']}, where the best baseline scores "
        f"{scores[0][baseline_names].max():.1f} and chance is {chance[counts.index].fillna(0).mean():.1f} "
        f"({reporting.describe_sample(model, counts)}).",
        f"The claim that it beats the best of the models that it borrows: {findings['borrowed']}.",
    ]
for evidence, verdicts in list(vote_verdicts.items())[:1]:
    outcomes = verdicts["outcome"].xs("plain majority", level="method")
    groups = outcomes.groupby(outcomes.to_numpy(), sort=False)
    parts = [f"{verdict} on {reporting.format_list(map(page.get_title, group.index))}" for verdict, group in groups]
    sentences.append(f"The claim that its vote beats a plain majority, on {evidence}: {'; '.join(parts)}.")
page.show_findings(sentences)
all_results = [broad, focus, shot_sweep, model_sweep, live_bank, live_panel, recorded_panel, recorded_bank_panel]
page.show_text(f"This page was computed from rows with the fingerprint {reporting.compute_fingerprint(*all_results)}.")

# %% [markdown]
# To run it live on a built-in task:
#
# ```sh
# make chapter NAME=dps_benchmarks PROFILE=quick
# ```
