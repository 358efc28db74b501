"""What all losses share: one calling convention, and the step from NumPy into autograd."""

from typing import Any

import torch

from ..arrays import Floats
from ..problems.base import Problem
from .oracle import Minibatch, Oracle
from .tensors import float_tensor, like

_REDUCTIONS = ("mean", "sum", "none")


class Loss(torch.nn.Module):
    """A loss on predictions of one parameter. Call it as `loss(predicted, true, **known)`.

    Args:
        problem: The problem that the predictions are for.
        target: The predicted parameter.
        backend: As for `Solver`.
        reduction: "mean", "sum", or "none" for one value per instance.
        **solver_arguments: `time_limit`, `gap`, `options` and `plugins`, as for `Solver`; and
            `budget`, the bytes that warm starts and cached optima may take.
    """

    def __init__(
        self,
        problem: Problem,
        target: str = "cost",
        backend: Any = None,
        reduction: str = "mean",
        **solver_arguments: Any,
    ) -> None:
        super().__init__()
        if reduction not in _REDUCTIONS:
            raise ValueError(f"reduction must be one of {_REDUCTIONS}, not {reduction!r}")
        self.reduction = reduction
        self.oracle = Oracle(problem, target, backend, **solver_arguments)

    def forward(
        self, predicted: torch.Tensor, true: Any, /, keys: Any = None, **known: Any
    ) -> torch.Tensor:
        """Return the loss of one instance or of a batch.

        Args:
            predicted, true: Values of the target.
            keys: A name for each example, under which its warm start is kept. Without them,
                examples are recognised by `true`.
            **known: Other parameters of the problem, shared or with a leading axis.
        """
        predicted = float_tensor("predicted", predicted)
        minibatch = Minibatch(self.oracle, predicted, true, keys, known)
        values, gradient = self.evaluate(minibatch)
        if minibatch.single:
            return _Evaluated.apply(predicted, values[0], gradient[0])
        if self.reduction == "none":
            return _Evaluated.apply(predicted, values, gradient)
        share = 1 / len(values) if self.reduction == "mean" else 1.0
        return _Evaluated.apply(predicted, values.sum() * share, gradient * share)

    def evaluate(self, minibatch: Minibatch) -> tuple[Floats, Floats]:
        """Return each instance's loss, and its gradient by that instance's prediction."""
        raise NotImplementedError


class _Evaluated(torch.autograd.Function):
    """Values whose gradient is known already."""

    @staticmethod
    def forward(context: Any, predicted: torch.Tensor, values: Any, gradient: Any) -> torch.Tensor:
        context.gradient = like(gradient, predicted)
        return like(values, predicted)

    @staticmethod
    def backward(context: Any, outer: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        if outer.ndim:
            outer = outer.reshape(-1, *[1] * (context.gradient.ndim - 1))
        return outer * context.gradient, None, None
