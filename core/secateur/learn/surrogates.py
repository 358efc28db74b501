"""Losses that stand in for the regret."""

from typing import Any

import numpy as np

from ..arrays import Floats
from ..problems.base import Problem
from .loss import Loss, row_dots
from .method import positive
from .minibatch import Minibatch


class TwoStage(Loss):
    """The baseline: mean squared error of the predictions, with no regard for decisions."""

    linear = False

    def evaluate(self, minibatch: Minibatch) -> tuple[Floats, Floats]:
        return squared_error(minibatch.predicted, minibatch.true)


def squared_error(values: Floats, wanted: Floats) -> tuple[Floats, Floats]:
    """Return each row's mean squared error, and its gradient."""
    error, size = values - wanted, values[0].size
    return row_dots(error, error) / size, error * (2 / size)


class SPOPlus(Loss):
    """The SPO+ loss of Elmachtoub and Grigas: convex, and at least the regret.

    It is the regret of the true optimum under the costs `2 * predicted - true`. On a graph with
    cycles those are clipped at zero, and the loss is then no longer a bound.
    """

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
