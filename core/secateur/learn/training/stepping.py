"""How `fit` moves a model's weights: the optimizer, and a running average of where it has been."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.modules.batchnorm import _BatchNorm

#: Step t counts about t to this power, which gives the later half of the steps 94% of the say.
_RECENCY = 3


def adam(
    model: torch.nn.Module,
    outputs: list[torch.nn.Parameter],
    factor: float,
    lr: float,
    weight_decay: float,
    unit: float,
) -> torch.optim.Optimizer:
    """Return Adam, with `factor` times the rate for `outputs`, and targets of spread `unit`.

    Each step shrinks matrices, but not biases, by the share `lr * weight_decay`.
    """
    others = [w for w in model.parameters() if w.requires_grad and all(w is not o for o in outputs)]
    groups = []
    for weights, rate in ((outputs, lr * factor), (others, lr)):
        for decays in (False, True):
            if some := [w for w in weights if (weight_decay > 0 and w.ndim > 1) == decays]:
                decay = decays * weight_decay * lr / rate
                groups.append({"params": some, "lr": rate, "weight_decay": decay})
    # Below the gradients, which may scale like unit ** 2 or like 1 / unit.
    eps = max(1e-8 * min(unit**2, 1.0, 1e3 / unit), 1e-30)
    return torch.optim.AdamW(groups, eps=eps, fused=True)


def own_optimizer(model: torch.nn.Module, given: Any) -> torch.optim.Optimizer:
    """Return the caller's optimizer, or what their function makes of the model's parameters."""
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = given(weights) if callable(given) else given
    if not isinstance(optimizer, torch.optim.Optimizer):
        raise ValueError(
            f"optimizer must be one of torch's, or make one from parameters, not {given!r}"
        )
    moved = {id(weight) for group in optimizer.param_groups for weight in group["params"]}
    if moved.isdisjoint(map(id, weights)):
        raise ValueError(
            "the optimizer holds none of this model's parameters: "
            "pass a function that makes one from them"
        )
    return optimizer


class Average:
    """A mean of a model's weights over the steps so far, in which later steps count for more."""

    def __init__(self, model: torch.nn.Module) -> None:
        norms = [part for part in model.modules() if isinstance(part, _BatchNorm)]
        self._live: list[torch.Tensor] = [w for w in model.parameters() if w.requires_grad]
        self._live += [b for norm in norms for b in norm.buffers() if b.is_floating_point()]
        self._means = [
            tensor.detach().to(torch.promote_types(tensor.dtype, torch.float32), copy=True)
            for tensor in self._live
        ]
        self._steps = 0

    @torch.no_grad()
    def update(self) -> None:
        """Take in the weights as they are now."""
        self._steps += 1
        for mean, tensor in zip(self._means, self._live, strict=True):
            mean.lerp_(tensor.to(mean.dtype), (_RECENCY + 1) / (_RECENCY + self._steps))

    def apply(self) -> None:
        """Give the model the mean weights."""
        _copy(self._means, self._live)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Lend the model the mean weights."""
        own = [tensor.detach().clone() for tensor in self._live]
        self.apply()
        try:
            yield
        finally:
            _copy(own, self._live)

    def state_dict(self) -> dict[str, torch.Tensor]:
        return {"steps": torch.tensor(self._steps)} | {str(i): m for i, m in enumerate(self._means)}

    def load_state_dict(self, state: dict[str, torch.Tensor]) -> None:
        self._steps = int(state["steps"])
        _copy([state[str(i)] for i in range(len(self._means))], self._means)


@torch.no_grad()
def _copy(sources: list[torch.Tensor], destinations: list[Any]) -> None:
    for source, destination in zip(sources, destinations, strict=True):
        destination.copy_(source)
