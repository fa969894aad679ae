"""Statistics on the results of `icl.run_experiments`. Every function takes and returns numeric pandas objects.

A frame of *replicates* has a row for each group, such as a task and a sampler. Its column 0 is the estimate, and each
further column is the same quantity in one bootstrap resample. Ordinary pandas arithmetic on such frames therefore
carries the uncertainty along, and `estimate_intervals` turns the result into confidence intervals.
"""

from icl.analysis.bootstrap import bootstrap_means, count_paired_queries, keep_paired_queries
from icl.analysis.contrasts import estimate_contrasts
from icl.analysis.correlation import (
    add_task_variance,
    correlate,
    correlate_partially,
    correlate_with_score,
    correlate_within_tasks,
)
from icl.analysis.effects import Effects, bootstrap_effects, estimate_sign_reversal
from icl.analysis.geometry import choose_lrpg_directions, compute_task_signals, list_query_signals, unpack_trajectories
from icl.analysis.intervals import estimate_binomial_intervals, estimate_intervals
from icl.analysis.outcomes import MARGINS, classify_effects
from icl.analysis.training import get_training_curves, summarize_trainings

__all__ = [
    "MARGINS",
    "Effects",
    "add_task_variance",
    "bootstrap_effects",
    "bootstrap_means",
    "choose_lrpg_directions",
    "classify_effects",
    "compute_task_signals",
    "correlate",
    "correlate_partially",
    "correlate_with_score",
    "correlate_within_tasks",
    "count_paired_queries",
    "estimate_binomial_intervals",
    "estimate_contrasts",
    "estimate_intervals",
    "estimate_sign_reversal",
    "get_training_curves",
    "keep_paired_queries",
    "list_query_signals",
    "summarize_trainings",
    "unpack_trajectories",
]
