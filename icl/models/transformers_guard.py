"""The context in which every model, tokenizer and configuration is loaded."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import NoReturn
from unittest.mock import patch

_LOCK = threading.RLock()


@contextmanager
def guard_transformers() -> Iterator[None]:
    """Admit one thread, fetch no code from the Hub, and silence the loading report. All is restored on exit.

    transformers' lazy imports and `from_pretrained` change global state, so they are not thread-safe.
    """
    with _LOCK, ExitStack() as stack:
        from transformers.utils import logging

        if os.environ.get("USE_HUB_KERNELS", "").lower() not in ("1", "on", "yes", "true"):
            stack.enter_context(patch.dict(os.environ, USE_HUB_KERNELS="0"))
            if find_spec("kernels"):  # Importing GPT-Neo probes for attention kernels, whatever that variable says.
                import transformers.integrations.hub_kernels  # noqa: F401 (so that it does not bind the replacement)

                stack.enter_context(patch("kernels.get_kernel", _reject_kernel))
        stack.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        if logging.is_progress_bar_enabled():
            stack.callback(logging.enable_progress_bar)
            logging.disable_progress_bar()
        yield


def _reject_kernel(repository: str, *arguments: object, **options: object) -> NoReturn:
    raise PermissionError(f"{repository} is code from the Hub. Set USE_HUB_KERNELS=1 to allow it.")
