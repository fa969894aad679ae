"""The device and dtype of a model, and the limits that the device sets on its batches and its KV cache."""

import platform
import timeit
from collections.abc import Callable
from pathlib import Path

import torch

from icl.errors import IclError, check_name, get_first_line
from icl.models.engine.linear import multiply_matrices, supports_onednn

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
STATES_PER_TOKEN = 64
"""An upper bound on the memory that a token takes within a layer, in multiples of one hidden state."""


def resolve_device(name: str | None = None) -> torch.device:
    """Return the device called `name`, or else a CUDA device if there is one, or else the CPU."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if str(name).startswith("mps"):  # Its asynchronous copies can corrupt data: pytorch issues 139550 and 189690.
        raise IclError("The device 'mps' is not supported, since it can return wrong values. Use 'cpu'.")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:  # A build without CUDA raises the second.
        raise IclError(f"Cannot use the device {name!r}: {get_first_line(error)}. Omit `device`.") from error


def resolve_dtype(name: str, device: torch.device) -> str:
    """Resolve "auto" to bfloat16 on a GPU that supports it, and to float32 elsewhere."""
    if check_name("dtype", name, ["auto", *DTYPES]) != "auto":
        return name
    has_bfloat16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return "bfloat16" if has_bfloat16 else "float32"


def get_max_batch_tokens(device: torch.device, state_bytes: int = 4096) -> int:
    """Return a token count that saturates the arithmetic units, and fits a CPU's cache or a GPU's free memory."""
    if device.type != "cuda":
        return 1024 if device.type == "cpu" else 16384
    return max(1, min(16384, _get_free_bytes(device) // (STATES_PER_TOKEN * state_bytes)))


def _get_free_bytes(device: torch.device) -> int:
    """Return the free memory of a GPU, including what torch has reserved but not allocated."""
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def needs_sharding(device: torch.device, count_weight_bytes: Callable[[], int]) -> bool:
    """Return whether there are several GPUs, and the weights are too large for one."""
    has_several_gpus = device.type == "cuda" and torch.cuda.device_count() > 1
    return has_several_gpus and count_weight_bytes() > 0.8 * _get_free_bytes(device)


def get_max_cache_bytes(device: torch.device) -> int:
    """On a GPU this leaves room for stacking, which can double the memory of the caches."""
    return _get_free_bytes(device) // 3 if device.type == "cuda" else 2**30


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    cpuinfo_path = Path("/proc/cpuinfo")
    lines = cpuinfo_path.read_text().splitlines() if cpuinfo_path.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(names, platform.machine())} ({device.type}), {torch.get_num_threads()} thread(s)"


def measure_matmul_peak(device: torch.device, dtype: str, repeats: int = 3) -> float:
    """Return the FLOP/s of a large matrix product, as the best of `repeats` runs."""
    size = 1024 if device.type == "cpu" else 8192
    matrix = torch.ones(size, size, device=device, dtype=DTYPES[dtype]).normal_(generator=torch.Generator(device))
    multiply = multiply_matrices if supports_onednn(matrix) else torch.mm
    seconds = timeit.repeat(lambda: multiply(matrix, matrix)[0, 0].item(), repeat=repeats + 1, number=1)
    return 2 * size**3 / min(seconds)
