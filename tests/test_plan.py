"""The analysis plan's sample sizes follow from the rows that were published before it."""

import math

import pandas as pd
from scipy import stats

import icl
from icl.storage.paths import BOOK
from icl.tasks.catalog import LRPG_TASKS

CHOICE_TASKS = LRPG_TASKS[:6]
GENERATION_TASKS = LRPG_TASKS[6:]
MARGINS = {"nats": 0.02, "points": 1}
CONTRASTS = {  # The method, its baseline, the tasks, the number that is averaged, the family's size, and the queries.
    "scale effect, one choice task": ("dpp(scale=0.5)", "topk", CHOICE_TASKS, 1, 6, 300),
    "an intervention, six choice tasks": ("dpp(scale=0.5)", "topk", CHOICE_TASKS, 6, 1, 300),
    "an intervention, six generation tasks": ("dpp(scale=0.5)", "topk", GENERATION_TASKS, 6, 1, 300),
    "LRPG's step, twelve tasks": ("dpp(scale=0.005)", "dpp", LRPG_TASKS, 12, 6, 500),
    "transfer, five choice tasks": ("epr(source=sst5)", "epr", CHOICE_TASKS[1:], 5, 2, 200),
}


def format_table_rows():
    rows = icl.published().query("model == 'EleutherAI/gpt-neo-125m' and position < 100")
    rows = rows.assign(nats=rows["normalized_logprob"], points=100 * rows["correct"].astype(float))
    is_small_epr = (rows["sampler"] == "epr") & rows["method"].str.contains("training.instances=800")
    rows.loc[is_small_epr, "method"] = "epr"  # Its label lists each setting of the small reference recipe.
    rows.loc[is_small_epr & (rows["source"] == "sst5") & (rows["task"] != "sst5"), "method"] = "epr(source=sst5)"
    rows = rows[~is_small_epr | (rows["source"] == "sst5") | (rows["source"] == rows["task"])]
    values = rows.set_index(["method", "task", "position"])[list(MARGINS)].sort_index()
    for name, (method, baseline, tasks, task_count, family_size, query_count) in CONTRASTS.items():
        differences = (values.loc[method] - values.loc[baseline]).loc[tasks]
        deviations = differences.groupby("task").var().mean() ** 0.5
        unit_half_widths = stats.norm.isf(0.025 / family_size) * deviations / math.sqrt(task_count)
        required_counts = (unit_half_widths / pd.Series(MARGINS)) ** 2
        half_widths = unit_half_widths / math.sqrt(query_count)
        yield (
            f"| {name} | {deviations['nats']:.2f} ({deviations['points']:.0f}) "
            f"| {round(required_counts['nats'], -1):,.0f} ({round(required_counts['points'], -1):,.0f}) "
            f"| {query_count} | {half_widths['nats']:.3f} ({half_widths['points']:.1f}) |"
        )


def test_sample_size_table_is_computed_from_the_published_rows():
    assert "\n".join(format_table_rows()) in (BOOK / "plan.md").read_text(encoding="utf-8")
