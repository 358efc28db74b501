"""What all losses share: one calling convention, and the step from NumPy into autograd."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from ..arrays import Floats
from ..problems.base import Problem
from .engine.minibatch import Minibatch
from .engine.tensors import float_tensor, like
from .method import Method

_REDUCTIONS = ("mean", "sum", "none")


class Loss(Method):
    """A loss on predictions of one parameter. Call it as `loss(predicted, true, **known)`.

    Args:
        problem, target, backend, **oracle_arguments: As for `Method`.
        reduction: "mean", "sum", or "none" for one value per instance.
    """

    #: Whether the loss can learn from past decisions in place of true values.
    imitates = False

    def __init__(
        self,
        problem: Problem,
        target: str = "cost",
        backend: Any = None,
        reduction: str = "mean",
        **oracle_arguments: Any,
    ) -> None:
        super().__init__(problem, target, backend, **oracle_arguments)
        self.reduction = checked_reduction(reduction)

    def forward(
        self,
        predicted: torch.Tensor,
        true: Any = None,
        *,
        decisions: Any = None,
        keys: Any = None,
        known: Mapping[str, Any] | None = None,
        **named: Any,
    ) -> torch.Tensor:
        """Return the loss of one instance or of a batch.

        Args:
            predicted, true: Values of the target.
            decisions: Past decisions, for the losses that imitate them.
            keys: A name for each example, under which its warm start is kept. Without them,
                examples are recognised by their data.
            known, **named: Other parameters of the problem, shared or with a leading axis.
        """
        if decisions is not None and not self.imitates:
            raise ValueError(
                f"{type(self).__name__} needs true values; it cannot imitate decisions"
            )
        predicted = float_tensor("predicted", predicted)
        minibatch = Minibatch(
            self.oracle, predicted, true, decisions, keys, {**(known or {}), **named}
        )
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


def checked_reduction(reduction: str) -> str:
    if reduction not in _REDUCTIONS:
        raise ValueError(f"reduction must be one of {_REDUCTIONS}, not {reduction!r}")
    return reduction


def row_dots(a: Floats, b: Floats) -> Floats:
    """Return the inner product of each row of `a` with that of `b`, whatever their shape."""
    return np.einsum("ij,ij->i", a.reshape(len(a), -1), b.reshape(len(b), -1))


def per_row(values: Floats, array: Floats) -> Floats:
    """Shape one value per row so that it broadcasts against `array`."""
    return values.reshape(-1, *[1] * (array.ndim - 1))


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
