"""Losses that stand in for the regret."""

from ..arrays import Floats
from .loss import Loss
from .oracle import Minibatch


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
