"""The one registry of samplers. A new sampler is a file in this package, and a line in `SAMPLERS`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter, ValidationError

from icl.errors import IclError
from icl.models.checkpoint import BERT, MINILM, MPNET, get_short_name
from icl.samplers.balanced import Balanced
from icl.samplers.base import Sampler
from icl.samplers.bm25 import BM25, OkapiBM25
from icl.samplers.cone import build_cone
from icl.samplers.coverage import Coverage
from icl.samplers.dpp import DPP
from icl.samplers.hybrid import HybridTopK
from icl.samplers.mdl import MDL, SET_COUNT
from icl.samplers.mmr import MMR
from icl.samplers.random import Random
from icl.samplers.set_bsr import SetBSR
from icl.samplers.topk import TopK
from icl.samplers.trained import CEIL, EPR
from icl.samplers.vote_k import VoteK

SUPPLIED_PARAMETERS = {"pool", "keep_repeats", "encoder", "trained", "executor", "lm", "build_query", "budget"}


@dataclass(frozen=True)
class SamplerSpec:
    title: str
    factory: Callable[..., Sampler]
    """Called with the pool, `keep_repeats`, the options, and whichever other `SUPPLIED_PARAMETERS` it takes."""
    benchmark_factory: Callable[..., Sampler] | None = None
    """Replaces `factory` on the catalog's tasks, where the papers' protocol differs from what suits users."""
    default_encoder: str = BERT
    """For an experiment that names no encoder."""
    selection_prompts: float = 0
    """About how many prompts' worth of tokens the sampler gives the language model for each query."""

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """The default of each parameter of `factory`."""
        return {name: parameter.default for name, parameter in inspect.signature(self.factory).parameters.items()}

    @property
    def options(self) -> dict[str, Any]:
        """The default of each parameter that a user may set, as in "mmr(weight=0.3)"."""
        return {name: default for name, default in self.parameters.items() if name not in SUPPLIED_PARAMETERS}

    @property
    def is_trained(self) -> bool:
        return "trained" in self.parameters

    def parse_option(self, sampler_name: str, name: str, value: object) -> Any:
        """Return `value` in the type of the option's default. An int and a float of equal value hash differently."""
        expected = type(self.options[name])
        try:
            return TypeAdapter(expected).validate_python(value)
        except ValidationError:
            raise IclError(
                f"The {sampler_name} option {name!r} must be of type {expected.__name__}, got {value!r}."
            ) from None

    def get_title(self, encoder: str) -> str:
        return self.title if encoder == BERT else self.title.replace("BERT", get_short_name(encoder))


SAMPLERS = {
    "random": SamplerSpec("Random", Random),
    "bm25": SamplerSpec("TopK-BM25", BM25, benchmark_factory=OkapiBM25),
    "topk": SamplerSpec("TopK-BERT", TopK),
    "dpp": SamplerSpec("DPP-BERT", DPP),
    "epr": SamplerSpec("EPR", EPR),
    "ceil": SamplerSpec("CEIL", CEIL),
    "balanced": SamplerSpec("Balanced", Balanced),
    "mmr": SamplerSpec("MMR", MMR),
    "hybrid": SamplerSpec("TopK-hybrid", HybridTopK, default_encoder=MINILM),
    "coverage": SamplerSpec("Coverage", Coverage, default_encoder=MINILM),
    "set-bsr": SamplerSpec("Set-BSR", SetBSR, default_encoder=MPNET),
    "vote-k": SamplerSpec("Vote-k", VoteK),
    "mdl": SamplerSpec("MDL", MDL, selection_prompts=SET_COUNT),
    "topk-cone": SamplerSpec("TopK + ConE", build_cone, selection_prompts=7),
}
