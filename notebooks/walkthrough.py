# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # One query, start to finish
#
# A language model can take up a task from a few solved examples in its prompt. Those examples are *demonstrations*, or
# *shots*. They come from a *pool* of solved examples, and a *sampler* is a rule that selects them for a *query*, the
# input to be answered. This page follows one query through the steps behind every number in the book: select
# demonstrations, build a prompt, and read the model's answer. Like every chapter, it is a notebook that you can
# download, edit and run.

# %% tags=["experiments"]
import pandas as pd

import icl
from icl import reporting
from icl.reporting import Dtype, IntAboveOne, ModelName, NonNegativeInt, Page, PositiveFloat, PositiveInt, TaskName

# %% tags=["parameters"]
# Parameters
task: TaskName = "toy_errands"  # a name, or a file of your own
query: NonNegativeInt = 0  # the index of the query to follow
model: ModelName = "EleutherAI/gpt-neo-125m"  # the language model: a Hub name, a directory or a server
dtype: Dtype = "float32"  # the model's precision: float32, bfloat16, float16 or auto
encoder: ModelName = "google-bert/bert-base-uncased"  # the encoder for TopK, DPP, relevance and diversity
shots: IntAboveOne = 4  # demonstrations for the query
budget: PositiveInt = 1600  # tokens for the demonstrations and the query
seed: NonNegativeInt = 43  # the seed of all that is random
scale: PositiveFloat = 0.05  # the DPP's diversity scale

# %% [markdown]
# ## The task
#
# A task has a pool and a list of queries. One whose name starts with `toy_` is **synthetic**: a
# small grammar wrote it, so that the page needs no dataset. No finding rests on it.

# %%
page = Page(globals())
data = icl.load_task(task, pool_size=2000)
example = data.queries[query % len(data.queries)]
print(data, example.key, sep="\n")

# %% [markdown]
# ## Selecting demonstrations
#
# A sampler sees the query's text, never its answer, and returns indices into the pool with the most relevant first.
#
# - **Random** ignores the query.
# - **TopK-BM25** takes the examples that share the most rare words with it.
# - **TopK-BERT** takes the examples nearest to it in the space of an *encoder*, a model that turns a text into a vector.
# - **DPP-BERT**, a determinantal point process, trades nearness for variety. It grows the set $Y$ one example at
#   a time to maximize $\frac{1}{\lambda}\sum_{i \in Y} r_i + \log\det S_Y$, where $r_i$ is an example's similarity to
#   the query and $S_Y$ holds the similarities among the examples ([Ye et al., 2023](references.md)). A larger *scale*
#   $\lambda$ is more diverse.

# %% tags=["nbval-ignore-output"]
text_encoder = icl.Encoder(encoder)
samplers = {
    "random": icl.Random(data.pool, seed=seed),
    "bm25": icl.OkapiBM25(data.pool),
    "topk": icl.TopK(data.pool, encoder=text_encoder),
    "dpp": icl.DPP(data.pool, encoder=text_encoder, scale=scale),
}
demonstrations = {}
for name, sampler in samplers.items():
    (indices,) = sampler.select([example.key], k=shots)
    demonstrations[name] = [data.pool[index] for index in indices]

# %%
selected = pd.DataFrame(
    {"sampler": name, "rank": rank, "input": shot.key, "answer": shot.answer}
    for name in samplers
    for rank, shot in enumerate(demonstrations[name], start=1)
)
(query_vector,) = text_encoder.embed([example.key])
selected["cosine to the query"] = text_encoder.embed(selected["input"]) @ query_vector
page.show_table(selected.set_index(["sampler", "rank"]), "What each sampler selects.", ".2f")

# %% tags=["hide-input"]
pool_cosines = text_encoder.embed([shot.key for shot in data.pool]) @ query_vector
figure, (ax,) = reporting.create_figure(height=1.8)
for row, (_, rows) in enumerate(selected.groupby("sampler", sort=False)):
    ax.scatter(pool_cosines, [row] * len(pool_cosines), marker="|", color=reporting.GRID_COLOR, label="the pool")
    ax.scatter(rows["cosine to the query"], [row] * shots, color="C0", label="selected")
ax.set(xlabel="cosine to the query", ylim=(len(samplers) - 0.5, -0.5))
ax.set_yticks(range(len(samplers)), map(page.get_title, samplers))
reporting.merge_legends(figure)
page.show_figure(
    figure,
    "What four samplers select for one query. Each gray mark is an example of the pool, and those further right are more "
    "like the query. TopK takes the rightmost, and the DPP gives up some of that similarity for variety.",
    is_leading=True,
)

# %% [markdown]
# Two numbers describe a set of $N$ demonstrations $x_i$ for a query $x$, in the [LRPG paper](references.md). Both use
# the same untrained encoder $h$, whichever sampler chose the set:
#
# $$
# \text{relevance} = \frac{1}{N} \sum_{i} \cos\big(h(x), h(x_i)\big),
# $$
#
# $$
# \text{diversity} = \frac{2}{N(N-1)} \sum_{i<j} \Big(1 - \cos\big(h(x_i), h(x_j)\big)\Big).
# $$

# %%
geometry = pd.DataFrame(index=pd.Index(samplers, name="sampler"))
for name in samplers:
    vectors = text_encoder.embed([shot.key for shot in demonstrations[name]])
    geometry.loc[name, "relevance"] = (vectors @ query_vector).mean()
    geometry.loc[name, "diversity"] = (1 - vectors @ vectors.T).sum() / (shots * (shots - 1))
page.show_table(geometry, "The geometry of each set.", ".2f")

# %% [markdown]
# ## The prompt
#
# The demonstrations follow one another as plain text, and the most relevant comes last, next to the query. If the set
# exceeds the token budget, whole demonstrations are dropped, the least relevant first.

# %% tags=["nbval-ignore-output"]
lm = icl.load_model(model, dtype=dtype)

# %%
MAX_NEW_TOKENS = 50
prompts = {name: icl.build_prompt(demonstrations[name], example, lm.codec, budget, MAX_NEW_TOKENS) for name in samplers}
page.show_text(f"The DPP's prompt keeps {prompts['dpp'].shots} of {shots} shots, in {prompts['dpp'].tokens} tokens:")
page.show_prompt(prompts["dpp"].text)

# %% [markdown]
# ## The answer
#
# `lm.score(prompts, choices)` runs a prompt once and gives the log-probability of each way to continue it. Labels are
# ranked by the sum. Choices of unequal length are ranked by the mean over their tokens, since a sum favors short ones.

# %%
choices = pd.Index(example.choices or [example.answer], name="answer")
texts = [prompt.text for prompt in prompts.values()]
scores = dict(zip(prompts, lm.score(texts, icl.build_continuations(example, lm.codec)), strict=True))

choice_scores = pd.DataFrame({"tokens": scores["dpp"].lengths, "sum": scores["dpp"].logprobs}, choices)
choice_scores["mean"] = choice_scores["sum"] / choice_scores["tokens"]
choice_scores["is gold"] = choices == example.answer
page.show_table(choice_scores, "Log-probabilities after the DPP's prompt, in nats.", ".2f")

# %% [markdown]
# Where a task has no choices, the model generates its answer greedily, up to the end of the line. Either way, a query
# yields an answer and the *gold* (correct) answer's log-probability, which still moves when the answer does not.

# %%
if example.choices:
    answers = [choices[score.best("sum" if data.kind == "labels" else "mean")] for score in scores.values()]
else:
    answers = [text.strip() for text in lm.generate(texts, MAX_NEW_TOKENS, stop=[data.layout.stop])]
gold_logprobs = [score.logprobs[choices.get_loc(example.answer)] for score in scores.values()]

outcomes = pd.DataFrame({"the model's answer": answers, "gold log-probability": gold_logprobs}, geometry.index)
page.show_table(
    outcomes, f"The same query after each sampler's demonstrations. The gold answer is: {example.answer}", ".2f"
)

# %% [markdown]
# One line of that table, with the demonstrations and their geometry, is a [row](manual/rows.md). One query proves
# nothing. `icl.run_experiments` gives such a row for many queries of each model, task and sampler, and the other chapters
# compute every table and figure from those.
