"""The methods that `icl.compare` tries, and their titles."""

from icl.experiments.methods.custom import build_custom_method, is_custom_name
from icl.experiments.sampler_spec import format_call, parse_sampler
from icl.samplers.registry import SAMPLERS
from icl.selector import defaults
from icl.selector.labeled_rows import LabeledRows
from icl.selector.options import CompareOptions
from icl.selector.prediction import Candidate

MAJORITY = Candidate("vote", "random", shots=0)
"""Stands for the commonest answer of the whole pool. It is a baseline, and is never chosen."""
RANDOM_SAMPLERS = ("random", "balanced")
MODEL_FREE_TITLES = {"regression": "regression", "vote": "neighbours' vote"}
TITLE_SUFFIXES = {"model": "", "shortlist": ", shown labels", "blend": " + regression"}


def list_candidates(rows: LabeledRows, options: CompareOptions, encoder: str) -> dict[Candidate, str]:
    """Return the title of each candidate. Those without a language model come first."""
    samplers = [name for name in [*options.samplers, *options.own_samplers] if name != "balanced" or rows.labels]
    retrievers = [name for name in samplers if parse_sampler(name).name not in RANDOM_SAMPLERS]
    candidates = [MAJORITY]
    if rows.labels:
        candidates.append(Candidate("regression", "hybrid", options.shots[0]))
    if rows.task.kind != "choices":
        candidates.append(Candidate("vote", "hybrid", options.shots[0]))
    candidates.append(Candidate("model", "random", shots=0))
    for shots in sorted(options.shots):
        predictor = "model" if options.papers else defaults.choose_model_predictor(rows, shots)
        for name in ["random", *samplers]:
            candidates.append(Candidate(predictor if name in retrievers else "model", name, shots))
        if rows.labels and retrievers and shots > 1 and not options.papers:
            nearest = "hybrid" if "hybrid" in retrievers else retrievers[0]
            candidates += [Candidate("shortlist", nearest, shots), Candidate("blend", nearest, shots)]
    titles: dict[Candidate, str] = {}
    for candidate in dict.fromkeys(candidates):
        title = get_title(candidate, encoder)
        is_taken = any(other.shots == candidate.shots and titles[other] == title for other in titles)
        titles[candidate] = candidate.sampler + TITLE_SUFFIXES[candidate.predictor] if is_taken else title
    return titles


def get_title(candidate: Candidate, encoder: str) -> str:
    if not candidate.uses_model:
        return f"{'majority answer' if candidate == MAJORITY else MODEL_FREE_TITLES[candidate.predictor]} (no model)"
    if not candidate.shots:
        return "zero-shot"
    return _get_sampler_title(candidate.sampler, encoder) + TITLE_SUFFIXES[candidate.predictor]


def find_default(rows: LabeledRows, candidates: list[Candidate]) -> Candidate | None:
    """Return what a selector does with no options. It is chosen unless another candidate is shown to beat it."""
    if rows.labels:
        return next(candidate for candidate in candidates if candidate.predictor == "regression")
    sampler = defaults.choose_sampler(rows)
    return next((candidate for candidate in candidates if candidate.uses_model and candidate.sampler == sampler), None)


def list_training_hashes(candidates: list[Candidate]) -> set[str]:
    """Return the hashes of the inputs on which any of the samplers was trained."""
    parsed_samplers = [parse_sampler(name) for name in {candidate.sampler for candidate in candidates}]
    methods = [build_custom_method(*parsed, None) for parsed in parsed_samplers if is_custom_name(parsed.name)]
    return set().union(*(method.training_input_hashes for method in methods))


def _get_sampler_title(name: str, encoder: str) -> str:
    parsed = parse_sampler(name)
    if is_custom_name(parsed.name):
        return format_call(str(build_custom_method(*parsed, None)), parsed.options)
    return format_call(SAMPLERS[parsed.name].get_title(encoder), parsed.options)
