"""Detection of new weights under a server's old model name, so that stored results are not reused for them."""

import logging

from icl.errors import IclError
from icl.models.base import SamplingParams
from icl.models.chat_client import ChatClient
from icl.models.checkpoint import Checkpoint
from icl.models.server_scoring import find_scoring_protocol
from icl.storage.cache import Cache
from icl.storage.hashing import compute_hash
from icl.tasks.answers.reasoning import remove_reasoning

log = logging.getLogger("icl")
PROBES = (
    "Invent a name for a lighthouse.",
    "Continue: The violet engineer counted",
    "text: my card has not arrived\nlabel:",
)
PROBE_PARAMS = SamplingParams(max_new_tokens=8)
CONFIRMATION_COUNT = 2
"""How often a new reply must recur to count as new weights, and not as a server's randomness."""

Signature = list[tuple[str | None, str]]
"""For each probe, the model name that the server reports and its greedy reply."""


def resolve_server_revision(checkpoint: Checkpoint, cache: Cache) -> Checkpoint:
    """Return `checkpoint` with the revision of the weights that answer the probes as the server now does.

    An unreachable server keeps the revision that it had last, so that its stored results can be read.
    """
    table = cache.get_table("runs", "servers")
    signatures: dict[str, Signature] = table.read([checkpoint.revision]).get(checkpoint.revision, {})
    try:
        revision, signature = _match_signature(ChatClient(checkpoint.name, timeout=120, retries=1), signatures)
    except IclError:
        return Checkpoint(checkpoint.name, next(reversed(signatures), checkpoint.revision))
    if revision is None:
        revision = compute_hash(checkpoint.revision, signature) if signatures else checkpoint.revision
        if signatures:
            log.warning(f"{checkpoint.name} answers differently than before. Its stored results are not reused.")
    signatures[revision] = signatures.pop(revision, signature)
    table.write({checkpoint.revision: signatures})
    return Checkpoint(checkpoint.name, revision)


def can_score_continuations(checkpoint: Checkpoint, cache: Cache) -> bool:
    """Return whether the server scores a given continuation, or did so before it became unreachable."""
    table = cache.get_table("runs", "servers")
    key = f"{checkpoint.revision}/scores"
    if find_scoring_protocol(ChatClient(checkpoint.name, timeout=120, retries=1)):
        table.write({key: True})
        return True
    return bool(table.read([key]))


def _match_signature(client: ChatClient, signatures: dict[str, Signature]) -> tuple[str | None, Signature]:
    """Return the latest revision that the server's replies do not contradict, and those replies."""

    def send_probe(prompt: str) -> tuple[str | None, str]:
        reply = client.request_reply(prompt, PROBE_PARAMS, seed=0)
        return reply.model, remove_reasoning(reply.text).strip()[:40]

    def has_changed(prompt: str, expected: tuple[str | None, str], actual: tuple[str | None, str]) -> bool:
        if expected[0] != actual[0]:
            return True
        return expected[1] != actual[1] and all(send_probe(prompt) == actual for _ in range(CONFIRMATION_COUNT))

    current = [send_probe(prompt) for prompt in PROBES]
    for revision, signature in reversed(signatures.items()):
        if not any(map(has_changed, PROBES, signature, current)):
            return revision, current
    return None, current
