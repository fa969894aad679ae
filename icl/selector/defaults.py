"""The defaults that depend on a user's rows."""

from collections.abc import Sequence

from icl.models.checkpoint import MINILM, MULTILINGUAL_MINILM
from icl.selector.labeled_rows import LabeledRows
from icl.selector.options import Predictor
from icl.tasks.task import Example

LANGUAGE_SAMPLE_SIZE = 400
MIN_FOREIGN_SHARE = 0.15
"""Short English texts are taken for another language at about half of this rate."""
MAX_IDENTIFIED_CHARACTERS = 500


def choose_encoder(examples: Sequence[Example]) -> str:
    """Return MiniLM for English inputs, and otherwise its multilingual counterpart."""
    import py3langid

    texts = [example.key[:MAX_IDENTIFIED_CHARACTERS] for example in examples[:LANGUAGE_SAMPLE_SIZE]]
    foreign_count = sum(py3langid.classify(text)[0] != "en" for text in texts)
    is_english = py3langid.classify(" ".join(texts))[0] == "en" and foreign_count <= max(
        3, MIN_FOREIGN_SHARE * len(texts)
    )
    return MINILM if is_english else MULTILINGUAL_MINILM


def choose_sampler(rows: LabeledRows) -> str:
    """Coverage fills a prompt with one label, so it is the default for free text only."""
    return "coverage" if rows.task.kind == "generation" else "hybrid"


def choose_model_predictor(rows: LabeledRows, shots: int) -> Predictor:
    """Return the shortlist if a prompt cannot show every label."""
    return "shortlist" if 0 < shots < len(rows.labels) else "model"
