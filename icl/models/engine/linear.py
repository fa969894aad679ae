"""Matrix products by oneDNN. torch's default BLAS ignores AVX-512 on AMD processors, and runs at half their rate."""

import math
from typing import Any

import torch
from torch import Tensor, nn

MIN_ONEDNN_ROWS = 7
"""With fewer rows, a product is bound by memory bandwidth, and the default BLAS has less overhead."""
MAX_REPACKED_ROWS = 256
HAS_ONEDNN: bool = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]


def multiply_matrices(rows: Tensor, columns: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `rows @ columns.T + bias`. oneDNN reads `rows` in place and repacks `columns`.

    A 1 x 1 convolution is torch's public interface to it. Dilation does not change the result, but makes torch use
    oneDNN on a single thread too.
    """
    image = rows.reshape(1, rows.shape[0], 1, -1).permute(0, 3, 1, 2)
    result = nn.functional.conv2d(image, columns[:, :, None, None], bias, dilation=2)
    return result.permute(0, 2, 3, 1).reshape(rows.shape[0], columns.shape[0])


def supports_onednn(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32 and HAS_ONEDNN


def multiply_vector(matrix: Tensor, vector: Tensor) -> Tensor:
    """Return `matrix @ vector` as a row. The default BLAS may use one thread for it, and so a part of the bandwidth."""
    part_count = math.gcd(torch.get_num_threads(), matrix.shape[0])
    parts = matrix.view(part_count, -1, matrix.shape[1])
    return torch.bmm(vector.expand(part_count, 1, -1), parts.mT).view(1, -1)


class Linear(nn.Module):
    """Gives the outputs of all `originals`, concatenated."""

    def __init__(self, *originals: Any) -> None:
        super().__init__()
        self.weight, self.bias = originals[0].weight, originals[0].bias
        if len(originals) > 1:
            self.weight = nn.Parameter(torch.cat([original.weight for original in originals]))
            self.bias = (
                None if self.bias is None else nn.Parameter(torch.cat([original.bias for original in originals]))
            )

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        is_trained = weight.requires_grad and torch.is_grad_enabled()  # A convolution's backward pass is far slower.
        if is_trained or not supports_onednn(x):
            return nn.functional.linear(x, weight, bias)
        rows = x.reshape(-1, x.shape[-1])
        row_count = rows.shape[0]
        if row_count > MAX_REPACKED_ROWS:
            return multiply_matrices(rows, weight, bias).view(*x.shape[:-1], -1)
        if row_count == 1:
            result = multiply_vector(weight, rows)
        else:
            transposed = multiply_matrices(weight, rows) if row_count >= MIN_ONEDNN_ROWS else weight @ rows.T
            result = transposed.T.contiguous()
        return (result if bias is None else result + bias).view(*x.shape[:-1], weight.shape[0])


def swap_linears(model: Any) -> Any:
    """Replace each `nn.Linear` of `model`, and return `model`. The names of its weights do not change."""
    # glibc unmaps each freed tensor, and page-faults on the next, until a larger block has been freed once.
    torch.empty(31 << 20, dtype=torch.uint8)
    for name, module in list(model.named_modules()):
        if type(module) is nn.Linear:
            model.set_submodule(name, Linear(module))
    return model
