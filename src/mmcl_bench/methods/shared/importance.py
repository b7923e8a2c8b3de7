"""How much each weight matters to a task: the Fisher diagonal and its relatives."""

import torch
from torch import Tensor, nn

from mmcl_bench import ranks
from mmcl_bench.data.samples import Samples
from mmcl_bench.methods.base import Context
from mmcl_bench.methods.shared.by_name import trainable
from mmcl_bench.methods.shared.layer_gradients import Power
from mmcl_bench.methods.shared.per_sample import sum_gradient_sizes
from mmcl_bench.models.base import Model
from mmcl_bench.objectives.base import FisherKind, Objective, Terms

_SMALL_MODEL_PARAMETERS = 3_000_000
_SMALL_MODEL_BATCH = 2048


def is_small(model: nn.Module) -> bool:
    weights = list(model.parameters())
    return sum(map(torch.numel, weights)) < _SMALL_MODEL_PARAMETERS and all(weight.ndim < 4 for weight in weights)


def importance_batch_size(context: Context) -> int:
    return _SMALL_MODEL_BATCH if is_small(context.model) else context.batch_size


def fisher_diagonal(
    model: Model, objective: Objective, samples: Samples, kind: FisherKind, batch_size: int, limit: int | None = None
) -> dict[str, Tensor]:
    """The mean squared gradient of the log-likelihood."""
    return mean_gradient_size(model, objective.fisher_terms(model, samples, kind), samples, 2, batch_size, limit)


def mean_gradient_size(
    model: Model, terms: Terms, samples: Samples, power: Power, batch_size: int, limit: int | None = None
) -> dict[str, Tensor]:
    """The mean of |∂ term / ∂θ|^power over up to `limit` samples. Processes take batches in turn."""
    parameters = trainable(model)
    totals = {name: torch.zeros_like(parameter) for name, parameter in parameters.items()}
    chosen, seed = torch.randperm(len(samples))[:limit], int(torch.randint(2**62, ()))
    for number, positions in list(enumerate(chosen.split(batch_size)))[ranks.index() :: ranks.count()]:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed + number)  # the same sampled labels on any number of ranks
            sums = sum_gradient_sizes(model, samples.take(positions), terms, power)
        for name, parameter in parameters.items():
            totals[name] += sums[parameter]
    ranks.add_up(totals.values())
    return {name: total / len(chosen) for name, total in totals.items()}
