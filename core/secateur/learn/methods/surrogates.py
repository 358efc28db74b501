"""Losses that stand in for the regret."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ...arrays import Floats
from ...problems.base import Problem
from ..engine.minibatch import Minibatch
from ..loss import Loss, row_dots
from ..method import positive


class TwoStage(Loss):
    """The baseline: the error of the predictions, with no regard for decisions.

    Args:
        criterion: A loss of torch, such as `torch.nn.BCELoss()`, or a function like one that gives
            a batch's mean. None is the mean squared error.
    """

    linear = False

    def __init__(
        self,
        problem: Problem,
        *positional: Any,
        criterion: Callable[[torch.Tensor, torch.Tensor], torch.Tensor] | None = None,
        **arguments: Any,
    ) -> None:
        super().__init__(problem, *positional, **arguments)
        if isinstance(criterion, type) or not (criterion is None or callable(criterion)):
            raise ValueError(f"criterion must be like torch.nn.L1Loss(), not {criterion!r}")
        is_module = isinstance(criterion, torch.nn.Module)
        self.criterion = copy.deepcopy(criterion) if is_module else criterion

    def evaluate(self, minibatch: Minibatch) -> tuple[Floats, Floats]:
        if self.criterion is None:
            return squared_error(minibatch.predicted, minibatch.true)
        rows = 1 if self.reduction == "none" else len(minibatch)
        with torch.inference_mode(False), torch.enable_grad(), torch.device("cpu"):
            if isinstance(self.criterion, torch.nn.Module):  # Its weights must match our arrays.
                self.criterion.to("cpu", torch.float64)
            predicted = torch.tensor(minibatch.predicted, requires_grad=True)
            pairs = zip(
                predicted.split(rows), torch.tensor(minibatch.true).split(rows), strict=True
            )
            values = torch.cat([self.criterion(*pair).mean().expand(rows) for pair in pairs])
            (gradient,) = torch.autograd.grad(values.sum(), predicted)
        return values.numpy(force=True), gradient.numpy()


def squared_error(values: Floats, wanted: Floats) -> tuple[Floats, Floats]:
    """Return each row's mean squared error, and its gradient."""
    error, size = values - wanted, values[0].size
    return row_dots(error, error) / size, error * (2 / size)


class SPOPlus(Loss):
    """The SPO+ loss of Elmachtoub and Grigas: convex, and at least the regret.

    It is the regret of the true optimum under the costs `2 * predicted - true`. On a graph with
    cycles those are clipped at zero, and the loss is then no longer a bound.
    """

    surrogate = True

    def evaluate(self, minibatch: Minibatch) -> tuple[Floats, Floats]:
        best = minibatch.best
        shifted = minibatch.at(2 * minibatch.predicted - minibatch.true)
        rival = minibatch.solve(shifted, "2 * predicted - true")
        values = minibatch.objectives(best, shifted) - minibatch.problem.sign * rival.objective
        gradient = minibatch.slopes(best, shifted) - minibatch.slopes(rival.x, shifted)
        gradient *= 2
        return values, gradient


class PerturbationGradient(Loss):
    """The PG loss of Huang and Gupta: a finite difference of the optimal value along the truth.

    Args:
        step: The width h in `(z(predicted) - z(predicted - h * true)) / h`.
        central: Whether to step both ways.
    """

    def __init__(
        self, problem: Problem, step: float = 0.1, central: bool = False, **arguments: Any
    ) -> None:
        super().__init__(problem, **arguments)
        self.step, self.central = positive("step", step), central

    def evaluate(self, minibatch: Minibatch) -> tuple[Floats, Floats]:
        here, shift = minibatch.predicted, self.step * minibatch.true
        ends = np.stack((here + shift if self.central else here, here - shift), axis=1)
        _, objective, slope = minibatch.decide_each(ends, "the shifted predictions")
        width = self.step * (2 if self.central else 1)
        return (objective[:, 0] - objective[:, 1]) / width, (slope[:, 0] - slope[:, 1]) / width
