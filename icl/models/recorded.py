"""Responses that a model generated earlier, named `responses.jsonl#system`. The prompt is the question itself."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from icl.errors import IclError, check_name
from icl.models.base import Model, Response, ResponseBatches, SamplingParams
from icl.models.checkpoint import Checkpoint, find_recording
from icl.models.tokenizer import ApproximateTokenizer, estimate_token_count
from icl.tasks.file_tasks.readers import TableFile
from icl.tasks.task import normalize_unicode


class RecordedModel(Model):
    """Returns up to `n` of the recorded responses, at any temperature. Their token counts are estimates."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.codec = ApproximateTokenizer()
        self._path = find_recording(checkpoint.name)
        systems = _read_recording(self._path, checkpoint.revision)
        self._responses = systems[check_name("system", checkpoint.name.partition("#")[2], systems)]

    def generate_batches(self, prompts: Sequence[str], sampling_params: SamplingParams) -> ResponseBatches:
        responses = {}
        for index, prompt in enumerate(prompts):
            if (texts := self._responses.get(normalize_unicode(prompt))) is None:
                raise IclError(f"{self._path} has no response to {prompt[:60]!r}. Record one, or use a live model.")
            responses[index] = [Response(text, estimate_token_count(text)) for text in texts[: sampling_params.n]]
        yield responses


@lru_cache(maxsize=1)
def _read_recording(path: Path, revision: str) -> dict[str, dict[str, list[str]]]:
    """Return the responses by system and question. `revision` is in the cache key, so an edited file is read again."""
    systems: dict[str, dict[str, list[str]]] = {}
    for line_number, record in TableFile(path).read_json_records(["question", "outputs"]):
        try:
            for system, samples in record["outputs"].items():
                texts = [sample["response"] + "" for sample in samples]  # A value that is no string raises TypeError.
                systems.setdefault(system, {}).setdefault(normalize_unicode(record["question"]), texts)
        except (KeyError, TypeError, AttributeError) as error:
            raise IclError(
                f'Line {line_number} of {path} must look like {{"question": "...", "outputs": {{"system": '
                f'[{{"response": "..."}}]}}}}, and has a missing or invalid value ({error}).'
            ) from error
    if not systems:
        raise IclError(f"{path} holds no responses.")
    return systems
