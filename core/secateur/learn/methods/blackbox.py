"""Layers that return exact decisions, and replace their zero gradient by a useful one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, lsqr

from ...arrays import Floats
from ...problems.base import Problem
from ...problems.linear import LinearProblem
from ..engine.minibatch import Minibatch
from ..layer import Backward, Layer
from ..loss import per_row, row_dots
from ..method import positive, positive_or_none
from .noise import Noise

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
        predicted = minibatch.predicted.copy() if self.normalize else minibatch.predicted

        def backward(cotangent: Floats, names: Sequence[str]) -> list[Floats]:
            gradient = -minibatch.as_target(cotangent)
            if self.normalize:
                length = per_row(np.sqrt(row_dots(predicted, predicted)), predicted)
                length[length == 0] = 1.0
                along = per_row(row_dots(gradient, predicted), predicted)
                gradient = (gradient - along * predicted / length**2) / length
            return [gradient]

        return minibatch.decide(predicted, "the predictions").x, backward


class BlackboxLayer(Layer):
    """Interpolates the solver along the incoming gradient, at one extra solve (Vlastelica et al.).

    Args:
        step: The paper's lambda: the predictions move by this times the gradient. None moves them
            by a share of their own length, whatever the units.
        central: Whether to move both ways.
    """

    def __init__(
        self, problem: Problem, step: float | None = None, central: bool = False, **arguments: Any
    ) -> None:
        super().__init__(problem, **arguments)
        self.step, self.central = positive_or_none("step", step), central

    def _samples(self, minibatch: Minibatch) -> Floats:
        return minibatch.predicted[:, None].copy()

    def _step(self, predicted: Floats, direction: Floats) -> float:
        return self.step or SHARE * self._full_step(predicted, direction)

    def _full_step(self, predicted: Floats, direction: Floats) -> float:
        """Return the step that moves the predictions by their own length."""
        size = float(np.linalg.norm(predicted)) or 1.0
        return size / (float(np.linalg.norm(direction)) or 1.0)

    def _observe(self, gradient: Floats) -> None:
        """Let a subclass adapt its step."""

    def decide(self, minibatch: Minibatch) -> tuple[Floats, Backward]:
        samples = self._samples(minibatch)
        x, _, slope = minibatch.decide_each(samples, "the predictions")

        def backward(cotangent: Floats, names: Sequence[str]) -> list[Floats]:
            direction = _direction(minibatch, cotangent)
            step = self._step(minibatch.predicted, direction)
            shift, what = step * direction[:, None], "the predictions moved along the gradient"
            ahead = minibatch.decide_each(samples + shift, what).slope
            behind = minibatch.decide_each(samples - shift, what).slope if self.central else slope
            gradient = (ahead - behind).mean(axis=1) / (step * (2 if self.central else 1))
            self._observe(gradient)
            return [gradient]

        return x.mean(axis=1), backward


def _direction(minibatch: Minibatch, cotangent: Floats) -> Floats:
    """Return the change of the target that comes closest to adding `cotangent` to the cost."""
    problem, pulled = minibatch.problem, minibatch.as_target(cotangent)
    if not isinstance(problem, LinearProblem) or np.array_equal(pulled, problem.sign * cotangent):
        return pulled

    def cost(target: Floats) -> Floats:
        instances = minibatch.at(target.reshape(pulled.shape).copy())
        return problem.sign * problem.objective_gradient(cotangent, instances).ravel()

    fixed = cost(np.zeros_like(pulled))
    to_cost = LinearOperator(
        (cotangent.size, pulled.size),
        lambda target: cost(target) - fixed,
        lambda change: minibatch.as_target(change.reshape(cotangent.shape)).ravel(),
        dtype=float,
    )
    return lsqr(to_cost, cotangent.ravel(), iter_lim=100)[0].reshape(pulled.shape)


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

    def _step(self, predicted: Floats, direction: Floats) -> float:
        return float(self.state[0]) * self._full_step(predicted, direction)

    def _observe(self, gradient: Floats) -> None:
        alpha, share = self.state.tolist()
        share += 0.1 * (np.count_nonzero(gradient) / gradient.size - share)
        alpha = max(alpha + (self.rate if share < self.density else -self.rate), self.rate)
        self.state.copy_(torch.tensor([alpha, share], dtype=torch.float64))
