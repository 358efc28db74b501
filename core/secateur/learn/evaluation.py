"""Judging predictions by the decisions that they lead to."""

from typing import Any

import numpy as np

from ..arrays import Floats
from ..problems.base import Problem
from ..solution import Status
from .oracle import Minibatch, Oracle


def regret(
    problem: Problem,
    predicted: Any,
    true: Any,
    /,
    target: str = "cost",
    backend: Any = None,
    plugins: Any = None,
    **known: Any,
) -> Floats:
    """Return how much worse than the best decision each predicted one is, under the true values.

    Args:
        problem: The problem that the predictions are for.
        predicted, true: Values of the target: arrays or tensors, one instance or a batch.
        target: The predicted parameter.
        backend, plugins: As for `Solver`.
        **known: Other parameters of the problem, shared or with a leading axis.

    Returns:
        One value per instance; never negative where the true instance was solved to optimality.
    """
    oracle = Oracle(problem, target, backend, plugins=plugins)
    minibatch = Minibatch(oracle, predicted, true, None, known)
    minibatch.examples = None
    # Predictions go first, into a new solver: one that had seen the truth would break ties by it.
    chosen = minibatch.solve(minibatch.at(minibatch.predicted), "the predicted values").x
    truth = minibatch.at(minibatch.true)
    best = minibatch.solve(truth, "the true values")
    regrets = minibatch.objectives(chosen, truth) - minibatch.objectives(best.x, truth)
    return np.where(best.status == Status.OPTIMAL, np.maximum(regrets, 0.0), regrets)
