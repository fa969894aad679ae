"""An encoder with trainable top layers."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from icl.errors import IclError
from icl.models.checkpoint import Checkpoint
from icl.models.pooling import PooledModel


class TrainableEncoder:
    """Computes the vectors of `Encoder` before normalization, with gradients into the top `layers`."""

    def __init__(self, checkpoint: Checkpoint, layers: int | None, device: torch.device) -> None:
        self._pooled_model = PooledModel(checkpoint, device)
        self.model = self._pooled_model.model
        self.device = device
        if layers:
            depth = self.model.config.num_hidden_layers
            module_lists = [module for module in self.model.modules() if isinstance(module, torch.nn.ModuleList)]
            stacks = [module_list for module_list in module_lists if len(module_list) == depth]
            if not stacks or layers > depth:
                raise IclError(f"Cannot train the top {layers} `layers` of {checkpoint.name}. Use fewer, or null.")
            self.model.requires_grad_(False)
            stacks[0][-layers:].requires_grad_(True)
        self.parameters: dict[str, Tensor] = {
            name: weight
            for name, weight in self.model.named_parameters()
            if weight.requires_grad and "pooler" not in name
        }

    def __call__(self, texts: Sequence[str]) -> Tensor:
        return self._pooled_model.compute_vectors(self._pooled_model.tokenize(list(texts)))

    def embed_without_gradient(self, texts: Sequence[str]) -> Tensor:
        """Return the vectors of `texts`, with no gradient and no dropout."""
        was_training = self.model.training
        with torch.no_grad():
            self.model.eval()
            order = torch.tensor([len(text) for text in texts]).argsort(stable=True)  # Sorting minimizes padding.
            vectors = torch.cat([self([texts[index] for index in batch]) for batch in torch.split(order, 32)])
        self.model.train(was_training)
        return vectors[order.argsort().to(self.device)]

    def copy_weights(self) -> dict[str, Tensor]:
        return {name: weight.detach().cpu().clone() for name, weight in self.parameters.items()}

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        self.model.load_state_dict(weights, strict=False)
