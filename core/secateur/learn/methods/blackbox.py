"""Layers that return exact decisions, and replace their zero gradient by a useful one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ...arrays import Floats
from ...problems.base import Problem
from ...problems.linear import LinearProblem
from ..engine.minibatch import Minibatch
from ..layer import Backward, Layer
from ..loss import per_row, row_dots
from ..method import positive, positive_or_none
from .noise import Noise
from .pushing import Push

#: The default step moves the predictions by this share of their length.
SHARE = 0.5


class NegativeIdentityLayer(Layer):
    """Passes the gradient through, negated, at no extra solve (Sahoo et al., 2023).

    Args:
        normalize: Whether to differentiate as if predictions were scaled to length 1.
    """

    def __init__(self, problem: Problem, normalize: bool = False, **arguments: Any) -> None:
        super().__init__(problem, **arguments)
        self.normalize = normalize

    def decide(self, minibatch: Minibatch) -> tuple[Floats, Backward]:
        def backward(cotangent: Floats, names: Sequence[str]) -> list[Floats]:
            if not self.normalize:
                return [-minibatch.as_target(cotangent)]
            if isinstance(minibatch.problem, LinearProblem):  # The length is that of all costs.
                costs = minibatch.costs(minibatch.predicted)
                return [-minibatch.as_target(_through_length(cotangent, costs))]
            return [-_through_length(minibatch.as_target(cotangent), minibatch.clipped)]

        return minibatch.decide(minibatch.predicted, "the predictions").x, backward


def _through_length(gradient: Floats, values: Floats) -> Floats:
    """Turn a gradient by rows that were scaled to length 1 into one by the rows."""
    length = per_row(np.sqrt(row_dots(values, values)), values)
    length[length == 0] = 1.0
    along = per_row(row_dots(gradient, values), values)
    return (gradient - along * values / length**2) / length


class BlackboxLayer(Layer):
    """Interpolates the solver along the incoming gradient, at one extra solve (Vlastelica et al.).

    Args:
        step: The paper's lambda: the predictions move by this times the gradient. None moves them
            by a share of their own length, whatever the units.
        central: Whether to move both ways.
    """

    clips_first = False  # It clips each sample.

    def __init__(
        self, problem: Problem, step: float | None = None, central: bool = False, **arguments: Any
    ) -> None:
        super().__init__(problem, **arguments)
        self.step, self.central = positive_or_none("step", step), central

    def _samples(self, minibatch: Minibatch) -> Floats:
        return minibatch.predicted[:, None]

    def _step(self, push: Push) -> float:
        return self.step or SHARE * push.full_step

    def _observe(self, gradient: Floats) -> None:
        """Let a subclass adapt its step."""

    def decide(self, minibatch: Minibatch) -> tuple[Floats, Backward]:
        drawn = self._samples(minibatch)
        samples = minibatch.clip(drawn)
        x, _, slope = minibatch.decide_each(samples, "the predictions")

        def backward(cotangent: Floats, names: Sequence[str]) -> list[Floats]:
            push = Push(self, minibatch, cotangent)
            step = self._step(push)
            change = push.slopes(samples, step)
            change = change - (push.slopes(samples, -step) if self.central else slope)
            if samples is not drawn:
                change *= samples == drawn
            gradient = change.mean(axis=1) / (step * (2 if self.central else 1))
            self._observe(gradient)
            return [gradient]

        return x.mean(axis=1), backward


class ImplicitMLELayer(BlackboxLayer):
    """I-MLE (Niepert et al., 2021): `BlackboxLayer`, averaged over sum-of-gamma noise.

    Args:
        sigma: The size of the noise; None is half the target's unit.
        samples: Draws for each example.
        kappa: The noise's shape: about the number of ones in a decision.
        seed: Seeds the noise; None draws it from torch's global generator.
    """

    def __init__(
        self,
        problem: Problem,
        sigma: float | None = None,
        samples: int = 10,
        kappa: float = 5.0,
        seed: int | None = None,
        **arguments: Any,
    ) -> None:
        super().__init__(problem, **arguments)
        self.sigma, self.kappa = positive_or_none("sigma", sigma), positive("kappa", kappa)
        self.noise = Noise(samples, seed)

    def _samples(self, minibatch: Minibatch) -> Floats:
        noise = self.noise.sum_of_gammas(minibatch.predicted, self.kappa)
        return minibatch.predicted[:, None] + self.in_units(self.sigma, 0.5, minibatch) * noise


class AdaptiveImplicitMLELayer(ImplicitMLELayer):
    """AI-MLE (Minervini et al., 2023): I-MLE whose step is `alpha * |predicted| / |gradient|`.

    Args:
        density: alpha grows while fewer than this share of gradient entries are nonzero, and
            shrinks otherwise.
        rate: By how much alpha moves in each backward pass.
    """

    state: torch.Tensor

    def __init__(
        self, problem: Problem, density: float = 0.5, rate: float = 1e-3, **arguments: Any
    ) -> None:
        super().__init__(problem, **arguments)
        self.density, self.rate = positive("density", density), positive("rate", rate)
        # alpha, and the running share of nonzero entries.
        self.register_buffer("state", torch.tensor([1.0, density], dtype=torch.float64))

    def _step(self, push: Push) -> float:
        return float(self.state[0]) * push.full_step

    def _observe(self, gradient: Floats) -> None:
        alpha, share = self.state.tolist()
        share += 0.1 * (np.count_nonzero(gradient) / gradient.size - share)
        alpha = max(alpha + (self.rate if share < self.density else -self.rate), self.rate)
        self.state.copy_(torch.tensor([alpha, share], dtype=torch.float64))
