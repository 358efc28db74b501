"""Training on the regret of decisions that are made in two stages."""

import warnings
from math import inf
from typing import Any

import numpy as np
import torch

from ...arrays import Floats, Indices, Mask
from ...messages import choices
from ...problems.base import Problem
from ...problems.linear import LinearProblem
from ..engine.family import members
from ..engine.minibatch import Minibatch
from ..engine.nearest import difference
from ..engine.stages import Plan, Recourse
from ..loss import Loss, per_row
from ..method import positive_or_none
from .noise import Noise

_GRADIENTS = ("exact", "score")
#: By default the noise on each entry is this share of its root mean squared error in the batch.
_NOISE = 0.5
#: It warns if this many examples, each with a regret above that share, come before any gradient.
_GRACE, _ROUNDING = 64, 1e-9


class RecourseLoss(Loss):
    """The regret once `first_stage` is fixed from the prediction, and the rest is solved again.

    The target may stand anywhere: in the sides, the bounds, the matrix or the objective. A
    prediction that is infeasible has the regret of the nearest feasible one, times the ratio of
    their distances from the truth. One without any decision loses the whole true optimum, and more
    the further off it is.

    Args:
        first_stage: The variables that are fixed before the truth is known: names, those of indexed
            variables too, or a mask.
        gradient: "exact" differentiates both stages of an LP or a QP. "score" is the mean regret
            under noise, with its score-function gradient (Silvestri et al.). None is "exact"
            unless there are integer variables, or the target sets costs of an LP.
        sigma: The size of that noise. None is half of each entry's error in the batch.
        samples: Draws for each example.
        seed: Seeds the noise; None draws it from torch's global generator.
    """

    linear = False
    surrogate = explicit = True

    def __init__(
        self,
        problem: Problem,
        target: str = "cost",
        first_stage: Any = None,
        *,
        gradient: str | None = None,
        sigma: float | None = None,
        samples: int = 8,
        seed: int | None = None,
        **arguments: Any,
    ) -> None:
        if first_stage is None:
            raise ValueError(
                "RecourseLoss needs first_stage=: the names, or a mask, of the variables that are "
                "fixed before the truth is known"
            )
        super().__init__(problem, target, first_stage=first_stage, **arguments)
        self.sigma, self.noise = positive_or_none("sigma", sigma), Noise(samples, seed)
        kinds = {self._chosen(one, gradient) for one in members(self.oracle.problem)}
        self.gradient = "score" if "score" in kinds else "exact"
        self._grace: float = _GRACE
        if self.gradient == "exact" and sigma is not None:
            raise ValueError("sigma applies only with gradient='score'")

    def _chosen(self, problem: Any, gradient: str | None) -> str:
        if gradient is not None and gradient not in _GRADIENTS:
            raise ValueError(f"unknown gradient {gradient!r}: {choices(gradient, _GRADIENTS)}")
        fields = set(problem.fields_set_by(self.oracle.target)) - {"offset"}
        if not fields:
            raise ValueError(f"the target {self.oracle.target!r} has no effect on decisions")
        flat = isinstance(problem, LinearProblem) and "cost" in fields
        if gradient == "exact" and (problem.integer.any() or (flat and len(fields) == 1)):
            cause = "integer variables" if problem.integer.any() else "the costs of an LP"
            raise ValueError(f"{cause} make decisions jump, so pass gradient='score'")
        return gradient or ("score" if problem.integer.any() or flat else "exact")

    def evaluate(self, minibatch: Minibatch) -> tuple[Floats, Floats]:
        best = minibatch.objectives(minibatch.best, minibatch.exactly_at(minibatch.true))
        predicted, rows = minibatch.predicted, np.arange(len(minibatch))
        if self.gradient == "exact":
            regrets = _Regrets(minibatch, predicted, rows, best)
            if not torch.is_grad_enabled():
                return regrets.values, np.zeros_like(predicted)
            gradient = regrets.gradient()
            self._warn_if_flat(
                regrets.values > _ROUNDING * np.maximum(abs(best), _ROUNDING), gradient
            )
            return regrets.values, gradient
        errors = difference(predicted, minibatch.true)
        sigma = self.sigma or _NOISE * np.sqrt((errors**2).mean(axis=0))
        noise, each = self.noise.normal(predicted), self.noise.samples
        drawn = (predicted[:, None] + sigma * noise).reshape(-1, *predicted.shape[1:])
        values = _Regrets(minibatch, drawn, rows.repeat(each), best).values.reshape(-1, each)
        # Each draw is set against the example's others, or else against the other examples.
        axis = 1 if each > 1 else 0
        count = values.shape[axis]
        lead = values - (values.sum(axis=axis, keepdims=True) - values) / max(count - 1, 1)
        gradient = np.einsum("is,is...->i...", lead, noise) / each
        return values.mean(axis=1), gradient / np.where(sigma > 0, sigma, np.inf)

    def _warn_if_flat(self, regretted: Mask, gradient: Floats) -> None:
        if gradient.any():
            self._grace = inf
        elif self._grace <= regretted.sum():
            self._grace = inf
            warnings.warn(
                "every gradient of RecourseLoss is zero, as small changes of these predictions "
                "leave the first stage as it is. Start from predictions near the true values, as "
                "fit does, or pass gradient='score'",
                stacklevel=1,
            )
        self._grace -= regretted.sum()


class _Regrets:
    """The loss of some predictions, each for the example in `rows`."""

    def __init__(
        self, minibatch: Minibatch, predicted: Floats, rows: Indices, best: Floats
    ) -> None:
        self._plan = plan = Plan(minibatch, predicted, rows)
        true, best = minibatch.true[rows], best[rows]
        self._errors, self._used_errors = difference(predicted, true), difference(plan.used, true)
        far, near = _lengths(self._errors), _lengths(self._used_errors)
        regrets = np.where(best != 0, abs(best), 1.0)
        if plan.decided.any():
            self._recourse = Recourse(minibatch, plan.x, rows[plan.decided])
            regrets[plan.decided] = np.maximum(self._recourse.achieved - best[plan.decided], 0.0)
        sizes = _lengths(np.where(np.isfinite(true), true, 0.0))
        near = np.where(plan.decided, near, sizes)
        self._moved = ~plan.decided | (far != near)
        near = np.where(near > 0, near, np.inf)
        self._ratio = np.where(self._moved, far / near + ~plan.decided, 1.0)
        self.values, self._price = regrets * self._ratio, self._moved * regrets / near

    def gradient(self) -> Floats:
        plan, errors = self._plan, self._errors
        price, by_used = per_row(self._price, errors), np.zeros_like(errors)
        if plan.decided.any():
            by_used[plan.decided] = plan.gradient(self._recourse.gradient())
        by_used -= price * np.sign(self._used_errors)
        by_used *= per_row(self._ratio * plan.decided, errors)
        return plan.through_moves(by_used) + price * np.sign(errors)


def _lengths(array: Floats) -> Floats:
    return abs(array).reshape(len(array), -1).sum(axis=1)
