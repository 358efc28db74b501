"""Regularized Frank-Wolfe (Dalle et al., 2022): smoothing with nothing but the solver.

It minimises the objective plus `strength / 2 * |slope|^2` over mixtures of decisions. For a plain
cost the slope is x. After each new decision the mixture is re-optimised exactly (Wolfe, 1976), so
it takes about as many solves as the optimum has decisions.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Floats, Indices, whole_number
from ...problems.base import Problem
from ..engine.minibatch import Minibatch
from ..layer import Backward, Layer
from ..loss import Loss, row_dots
from ..method import Method, positive_or_none


class Mixture(NamedTuple):
    """For each example, slots that hold decisions. Those with weight zero are free."""

    x: Floats
    slope: Floats
    objective: Floats
    """Under the predictions."""
    gram: Floats
    weight: Floats

    def widened(self, slots: int) -> "Mixture":
        extra = (0, slots - self.weight.shape[1])
        pads = [[(0, 0), extra, (0, 0)][: part.ndim] for part in self]
        pads[3][2] = extra
        return Mixture(*map(np.pad, self, pads))

    def mean(self, of: Floats) -> Floats:
        return np.einsum("is,is...->i...", self.weight, of)


class _Regularizing(Method):
    """
    Args:
        strength: The weight of the penalty; None is the target's unit.
        max_solves: The most solves for one example; the mixture is then nearly optimal.
        tolerance: Stop once a new decision gains less than this times `strength`.
    """

    def __init__(
        self,
        problem: Problem,
        strength: float | None = None,
        max_solves: int = 200,
        tolerance: float = 1e-6,
        **arguments: Any,
    ) -> None:
        super().__init__(problem, **arguments)
        self.strength, self.tolerance = positive_or_none("strength", strength), tolerance
        self.max_solves = whole_number("max_solves", max_solves, 1)

    def _mix(self, minibatch: Minibatch, strength: float) -> Mixture:
        from .mixing import admit

        count, size = len(minibatch), minibatch.predicted[0].size
        shapes = (minibatch.problem.size,), (size,), (), (8,), ()
        mixture = Mixture(*(np.zeros((count, 8, *shape)) for shape in shapes))
        predicted = minibatch.clipped
        rows: Indices = np.arange(count)
        mean_slope = np.zeros((count, size))
        for _ in range(self.max_solves):
            here = predicted[rows]
            pushed = here + strength * mean_slope[rows].reshape(here.shape)
            x, _, slope = minibatch.decide(pushed, "the regularized predictions", rows)
            objective = minibatch.objectives(x, minibatch.exactly_at(here, rows))
            slope = np.array(slope).reshape(len(rows), size)
            slots, full = admit(
                *mixture[1:], mean_slope, rows, slope, objective, float(strength), self.tolerance
            )
            rows, x, slots = rows[slots >= 0], x[slots >= 0], slots[slots >= 0]
            if not len(rows):
                break
            mixture.x[rows, slots] = x
            if full:
                mixture = mixture.widened(2 * mixture.weight.shape[1])
        return mixture


class FrankWolfeLayer(_Regularizing, Layer):
    __doc__ = f"The regularized decision.\n{_Regularizing.__doc__}"

    def decide(self, minibatch: Minibatch) -> tuple[Floats, Backward]:
        strength = self.in_units(self.strength, 1.0, minibatch)
        mixture = self._mix(minibatch, strength)

        def backward(cotangent: Floats, names: Sequence[str]) -> list[Floats]:
            from .mixing import differentiate

            gains = np.einsum("isj,ij->is", mixture.x, cotangent)
            shifts = differentiate(mixture.gram, mixture.weight, gains)
            gradient = np.einsum("is,isj->ij", shifts, mixture.slope) / -strength
            return [gradient.reshape(minibatch.predicted.shape)]

        return mixture.mean(mixture.x), backward


class FrankWolfeFenchelYoung(_Regularizing, Loss):
    __doc__ = f"The regularized Fenchel-Young loss. It can imitate.\n{_Regularizing.__doc__}"

    imitates = surrogate = True

    def evaluate(self, minibatch: Minibatch) -> tuple[Floats, Floats]:
        strength, best = self.in_units(self.strength, 1.0, minibatch), minibatch.best
        mixture = self._mix(minibatch, strength)
        wanted = minibatch.slopes(best)
        found = mixture.mean(mixture.slope).reshape(wanted.shape)
        values = minibatch.objectives(best, minibatch.at(minibatch.predicted))
        values += strength / 2 * (row_dots(wanted, wanted) - row_dots(found, found))
        return values - mixture.mean(mixture.objective), minibatch.through_clip(wanted - found)
