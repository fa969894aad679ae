"""The training loop that EPR and CEIL share. Each step is seeded by its index, so resuming is deterministic."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Protocol

import numpy as np
import torch
from pydantic import TypeAdapter
from scipy.stats import rankdata
from torch import Tensor

from icl.arrays import Indices
from icl.progress import create_progress_bar
from icl.samplers.trained_weights import read_tensors, write_tensors
from icl.samplers.training_config import EvaluationRecord, TrainingConfig
from icl.storage.hashing import compute_seed
from icl.training.trainable_encoder import TrainableEncoder

CURVE = TypeAdapter(list[EvaluationRecord])


class Objective(Protocol):
    def compute_loss(self, instances: Indices, generator: np.random.Generator) -> Tensor: ...

    def compute_scores(self, instances: Indices) -> Tensor:
        """Return the sampler's score of each instance's candidates, the teacher's best first."""


def _split_batches(instances: Indices, size: int) -> list[Indices]:
    return np.split(instances, range(size, len(instances), size))


@torch.no_grad()
def compute_rank_correlations(objective: Objective, groups: Sequence[Indices], batch_size: int) -> list[float]:
    """Return the mean Spearman correlation with the teacher's scores, for each of the `groups` of instances."""
    batches = _split_batches(np.concatenate(groups), batch_size)
    scores = torch.cat([objective.compute_scores(batch) for batch in batches])
    count = scores.shape[1]
    rank_differences = rankdata(-scores.cpu().numpy(), axis=1) - np.arange(1, count + 1)
    correlations = 1 - 6 * (rank_differences**2).sum(axis=1) / (count**3 - count)
    group_ends = np.cumsum([*map(len, groups)])
    return [float(values.mean().round(4)) for values in np.split(correlations, group_ends[:-1])]


def fit_encoder(
    encoder: TrainableEncoder,
    objective: Objective,
    split: tuple[Indices, Indices],
    epoch_count: int,
    config: TrainingConfig,
    state_path: Path,
) -> list[EvaluationRecord]:
    """Train on the first of `split`, and leave `encoder` with the weights of the lowest loss on the second."""
    training, held_out = split
    steps_per_epoch = len(_split_batches(training, config.batch))
    step_count = epoch_count * steps_per_epoch
    losses: list[float] = []
    optimizer = torch.optim.AdamW(encoder.parameters.values(), weight_decay=0, fused=True)

    @torch.no_grad()
    def evaluate_step(step: int) -> EvaluationRecord:
        encoder.model.eval()
        generator = np.random.default_rng(config.seed)
        batches = _split_batches(held_out, config.batch)
        loss = fmean([objective.compute_loss(batch, generator).item() for batch in batches], [*map(len, batches)])
        return EvaluationRecord(step=step, training_loss=fmean(losses) if losses else None, held_out_loss=loss)

    if state_path.exists():
        groups, curve_json = read_tensors(state_path)
        curve = CURVE.validate_json(curve_json)
        encoder.load_weights(groups.pop("now"))
        best_weights = groups.pop("best")
        moments = {int(index): values for index, values in groups.items()}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    else:
        curve = [evaluate_step(0)]
        best_weights = encoder.copy_weights()
    devices = [encoder.device] if encoder.device.type == "cuda" else []
    with create_progress_bar(step_count - curve[-1].step, "training") as bar, torch.random.fork_rng(devices):
        for step in range(curve[-1].step, step_count):
            if _count_evaluations_since_best(curve) >= config.patience:
                break
            epoch, batch_index = divmod(step, steps_per_epoch)
            batches = _split_batches(np.random.default_rng([config.seed, epoch]).permutation(training), config.batch)
            torch.manual_seed(seed := compute_seed(config.seed, step))
            encoder.model.train()
            loss = objective.compute_loss(batches[batch_index], np.random.default_rng(seed))
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            torch.nn.utils.clip_grad_norm_(encoder.parameters.values(), 1)
            rate_factor = min((step + 1) / config.warmup, (step_count - step) / max(1, step_count - config.warmup))
            optimizer.param_groups[0]["lr"] = config.learning_rate * rate_factor
            optimizer.step()
            losses.append(loss.item())
            bar.update()
            if (step + 1) % config.check_every == 0 or step + 1 == step_count:
                curve.append(evaluate_step(step + 1))
                losses.clear()
                best_weights = best_weights if _count_evaluations_since_best(curve) else encoder.copy_weights()
                groups = {str(index): values for index, values in optimizer.state_dict()["state"].items()}
                groups |= {"now": encoder.copy_weights(), "best": best_weights}
                write_tensors(state_path, groups, CURVE.dump_json(curve).decode())
    encoder.load_weights(best_weights)
    encoder.model.eval()
    return curve


def _count_evaluations_since_best(curve: list[EvaluationRecord]) -> int:
    return len(curve) - 1 - int(np.argmin([record.held_out_loss for record in curve]))
