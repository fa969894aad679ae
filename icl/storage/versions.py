"""Versions of the code that computes results. Each is part of the key of everything that it can change.

Raise one with any change that alters its results. What was stored or published under the old value is then not served.
"""

PROTOCOL = 1
"""Selection, prompts, scoring, generation and embedding."""
ANSWER_EXTRACTION = 3
"""Reading an answer out of a response: `icl/tasks/answers/`, and chat templates."""
TRAINING = 1
"""The training of EPR and CEIL."""
FILE_TASKS = 2
"""What only users' files get: Lucene's BM25, held-out near-duplicates, and the token limit of each answer."""
POOLING = 2
"""The settings that a sentence-transformers directory declares."""
MATCHING = 1
"""The pairs of prompts of the interventions."""


def get_protocol_suffix() -> list[int]:
    """Return the key parts for tables whose keys in format 1 have no protocol version."""
    return [PROTOCOL] if PROTOCOL != 1 else []
