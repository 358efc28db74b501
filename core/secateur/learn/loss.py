"""What all losses share: one calling convention, and the step from NumPy into autograd."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from ..arrays import Floats
from ..problems.base import Problem
from .engine.autograd import ReverseOnly, dead_end, is_tracked, last_derivative, uncompiled
from .engine.family import Family
from .engine.minibatch import Minibatch, checked_decisions
from .engine.oracles import by_problem, joined
from .engine.ragged import Ragged
from .engine.tensors import by_label, float_tensor, like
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
    #: Whether its second derivative is zero wherever it has one. If not, asking for that raises.
    piecewise_linear = False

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

    @uncompiled
    def forward(
        self,
        predicted: torch.Tensor,
        true: Any = None,
        *,
        decisions: Any = None,
        optima: Any = None,
        keys: Any = None,
        known: Mapping[str, Any] | None = None,
        **named: Any,
    ) -> torch.Tensor:
        """Return the loss of one instance or of a batch.

        Args:
            predicted, true: Values of the target.
            decisions: Past decisions, for the losses that imitate them.
            optima: The best decisions under `true`, if you have them. They are not checked.
            keys: A name for each example, under which its warm start is kept. Without them,
                examples are recognised by their data.
            known, **named: Other parameters of the problem, shared or with a leading axis.
        """
        known = {**(known or {}), **named}
        if isinstance(self.oracle.problem, Family):
            ragged = Ragged(self.oracle.problem, predicted, known)
            predicted, true = ragged.targets("predicted", predicted), ragged.targets("true", true)
            decisions, optima = ragged.decisions(decisions), ragged.decisions(optima)
            known = ragged.known
        predicted = float_tensor("predicted", by_label(self.oracle.parameter, predicted))
        return self._loss(predicted, true, decisions, optima, keys, known)

    def _loss(
        self,
        predicted: torch.Tensor,
        true: Any,
        decisions: Any,
        optima: Any,
        keys: Any,
        known: dict[str, Any],
    ) -> torch.Tensor:
        minibatch = self._minibatch(predicted, true, decisions, optima, keys, known)
        values, gradient = self._evaluate_all(minibatch)
        if minibatch.single:
            values, gradient = values[0], gradient[0]
        elif self.reduction != "none":
            share = 1 / len(values) if self.reduction == "mean" else 1.0
            values, gradient = values.sum() * share, gradient * share
        owner = type(self).__name__
        loss = _Evaluated.apply(predicted, values, gradient, owner, self.piecewise_linear)
        given = {"true": true, "decisions": decisions, "optima": optima}
        for name, value in (*given.items(), *known.items()):
            if is_tracked(value):
                complaint = f"{owner} has no gradient by {name}: detach it"
                loss = loss + dead_end(complaint, torch.zeros_like(loss), value)
        return loss

    def _evaluate_all(self, minibatch: Minibatch) -> tuple[Floats, Floats]:
        if not self.splits(minibatch):
            return self.evaluate(minibatch)
        parts, shape = by_problem(minibatch, self.evaluate), minibatch.predicted.shape
        values = joined([(rows, found[0]) for rows, found in parts], shape[:1])
        return values, joined([(rows, found[1]) for rows, found in parts], shape)

    def _minibatch(
        self,
        predicted: Any,
        true: Any,
        decisions: Any,
        optima: Any,
        keys: Any,
        known: Mapping[str, Any],
    ) -> Minibatch:
        if decisions is not None and not self.imitates:
            raise ValueError(
                f"{type(self).__name__} needs true values; it cannot imitate decisions"
            )
        minibatch = Minibatch(self.oracle, predicted, true, decisions, keys, known)
        if optima is not None:
            if true is None or decisions is not None:
                raise ValueError("optima go with true values; to imitate, pass only decisions")
            minibatch.best = checked_decisions(self.oracle.problem, optima)
            if (count := len(minibatch.best)) != len(minibatch):
                raise ValueError(f"there are {len(minibatch)} predictions but {count} optima")
        return minibatch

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


class _Evaluated(ReverseOnly):
    """Values whose gradient is known already."""

    @staticmethod
    def forward(
        context: Any, predicted: torch.Tensor, values: Any, gradient: Any, owner: str, flat: bool
    ) -> torch.Tensor:
        context.gradient, context.owner, context.flat = like(gradient, predicted), owner, flat
        context.save_for_backward(predicted)
        return like(values, predicted)

    @staticmethod
    def backward(context: Any, outer: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        gradient = context.gradient
        if torch.is_grad_enabled() and not context.flat:
            gradient = last_derivative(context.owner, gradient, *context.saved_tensors)
        if outer.ndim:
            outer = outer.reshape(-1, *[1] * (gradient.ndim - 1))
        return outer * gradient, None, None, None, None
