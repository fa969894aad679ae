# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Which demonstrations for your task?
#
# What wins depends on the task and the model, and a few hundred labeled rows are enough to try it. A *sampler* selects
# the solved examples, or *demonstrations*, that go into a prompt. This page runs [the study's samplers](glossary.md#samplers)
# on one task, all on the same rows. To choose a method within minutes and ship it, use
# [`icl compare`](manual/compare.md). To get this page for [your own file](manual/yours.md):
#
# ```sh
# icl chapter your_task -p file tickets.csv -p input text -p output team --out site
# ```

# %% [markdown]
# ## The measurement
#
# Each row of a file is answered with demonstrations from the others, without its near-duplicates. A task marked
# *synthetic* only shows that the code runs.

# %% tags=["experiments"]
from typing import Optional, Union

import pandas as pd

import icl
from icl.reporting import Dtype, IntOrAll, ListOf, ModelName, NonEmptyListOf, NonNegativeInt, Page, PositiveFloat
from icl.reporting import PositiveInt, SamplerName

# %% tags=["parameters"]
# Parameters
file: Optional[str] = None  # your file of labeled rows
task: str = "toy_reviews"  # the task to use when there is no file
input: Union[str, list[str]] = ["input"]  # the column or columns that hold a row's input
output: str = "output"  # the column that holds its answer
test: Optional[str] = None  # a file of rows to evaluate on, with the same columns
kind: Optional[str] = None  # what the answers are, labels or text; by default it is inferred
choices: Union[str, list[str]] = []  # the columns that hold a row's options, or one that holds a list
words: Union[str, dict] = {}  # the words that the model sees for labels, by label
template: Optional[str] = None  # the wording of a row, with its columns in braces
instruction: str = ""  # text to put before the demonstrations
encoding: Optional[str] = None  # the encoding of a text file that is not Unicode or Windows-1252
sheet: Optional[str] = None  # the sheet of a workbook, where several have the columns
samplers: NonEmptyListOf[SamplerName] = ["random", "bm25", "topk", "dpp", "balanced"]  # Balanced needs labels
own_samplers: ListOf[SamplerName] = []  # further samplers, such as mine.py:Mine
more_shots: ListOf[PositiveInt] = []  # other numbers of demonstrations to try
chat: bool = False  # whether prompts go into the model's chat template
model: ModelName = "EleutherAI/gpt-neo-125m"  # the language model: a Hub name, a directory or a server
dtype: Dtype = "float32"  # the model's precision: float32, bfloat16, float16 or auto
encoder: ModelName = "google-bert/bert-base-uncased"  # the encoder for TopK, DPP, relevance and diversity
shots: PositiveInt = 8  # demonstrations for each query
budget: PositiveInt = 1600  # tokens for the demonstrations and the query
seed: NonNegativeInt = 43  # the seed of all that is random
scale: PositiveFloat = 0.05  # the DPP's diversity scale
queries: IntOrAll = 500  # the most rows to evaluate on, or "all"
pool_size: IntOrAll = 2000  # examples kept of each pool, or "all"
trajectories: NonNegativeInt = 0  # how many of the first rows keep a hidden-state trajectory
keep_repeats: bool = False  # whether a demonstration may have the query's own input
whole_sequence: bool = False  # whether choices are ranked by the mean over the prompt too
max_new_tokens: PositiveInt = 300  # the token limit of generated text
full_text: bool = False  # whether to finish outputs that can no longer match

# %% tags=["experiments", "nbval-ignore-output"]
page = Page(globals())
columns = {"input": input, "output": output, "choices": choices}
wording = {"kind": kind, "words": words, "template": template, "instruction": instruction}
reading = {"test": test, "encoding": encoding, "sheet": sheet, "leave_one_out": True}
tasks = [{"file": file, **columns, **wording, **reading} if file else task]
data = icl.load_task(file, **columns, **wording, **reading) if file else None
has_labels = (data or icl.get_task_config(task)).kind == "labels"
methods = [name for name in ["random", *samplers, *own_samplers] if name != "balanced" or has_labels]
options = {"chat": chat, **page.options}
few_shot = icl.run_experiments(tasks, methods, **options | {"shots": [shots, *more_shots]})
zero_shot = icl.run_experiments(tasks, "random", **options | {"shots": 0})

# %% [markdown]
# ## One row
#
# Each method gives one answer for each row. The log-probability is that of the right answer.

# %%
from icl import analysis, reporting

results = pd.concat([zero_shot.assign(method="zero-shot"), few_shot])
results["method"] = results["method"].map(page.get_title)
results["method"] += results["shots"].map(lambda count: f", {count} shots" if count else "")
first_row = results[results["position"] == results["position"].min()]
examples = (data or icl.load_task(task)).queries
query = examples[first_row["position"].iloc[0]]
caption = f"The input is: {query.key[:200]} Its answer is: {query.answer[:200]}"
page.show_table(first_row.set_index("method")[["correct", "normalized_logprob"]], caption, ".2f")

# %% [markdown]
# ## The methods

# %%
baseline = f"{page.get_title('random')}, {shots} shots"
gains = icl.estimate_contrasts(results, baseline=baseline, by="task", metric="score", simultaneous=True).set_index(
    "method"
)
gains = gains[["estimate", "ci_low", "ci_high"]]
paired = analysis.keep_paired_queries(results, "method")
summary = paired.groupby("method", sort=False).agg(
    rows=("correct", "size"), accuracy=("correct", "mean"), prompt_tokens=("prompt_tokens", "mean")
)
summary["accuracy"] *= 100
page.show_table(
    summary.join(gains.set_axis(["vs_random", "vs_random_low", "vs_random_high"], axis="columns")),
    "Differences are in points on the same rows, with 95% intervals that hold together.",
    {"prompt_tokens": ".0f", "vs_random": "+.1f"},
)

# %%
figure, (ax,) = reporting.create_figure(height=0.6 + 0.27 * len(gains))
ax.axvline(0, color=reporting.GRID_COLOR)
reporting.plot_intervals(ax, gains)
ax.set_xlabel(f"points against {baseline}")
caption = "Each method against random demonstrations, on the same rows. An interval to the right of zero is a gain."
page.show_figure(figure, caption, is_leading=True)

# %% [markdown]
# ## Where it fails

# %%
best = gains["estimate"].idxmax()
mistakes = []
for row in results.query("method == @best and not correct").itertuples():
    query = examples[row.position]
    predicted = query.choices[int(row.prediction)] if pd.notna(row.prediction) else row.output
    mistakes.append((query.key, query.answer, predicted))
caption = f"The first of the {len(mistakes):,} rows that {best} gets wrong. A wrong text may be cut short."
mistakes = pd.DataFrame(mistakes[:8], columns=["input", "answer", "predicted"]).fillna("")
page.show_table(mistakes.map(lambda text: text[:200]), caption)

# %% [markdown]
# ## What to believe
#
# The best of several methods owes something to luck, so expect a little less of it on new rows.

# %%
estimate, low, high = gains.loc[best]
finding = "is shown to beat" if low > 0 else "is not shown to beat"
page.show_findings(
    [
        f"On {page.get_title(results['task'].iloc[0])}, the best method besides Random is {best}, with {summary['accuracy'][best]:.1f}% right.",
        f"It {finding} Random: the difference is {estimate:+.1f} points, between {low:+.1f} and {high:+.1f}.",
    ]
)
page.show_text(f"This page was computed from rows with the fingerprint {reporting.compute_fingerprint(results)}.")
