"""Perturbed optimizers and their Fenchel-Young loss (Berthet et al., 2020)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...arrays import Floats
from ...problems.base import Problem
from ..engine.minibatch import Decided, Minibatch
from ..layer import Backward, Layer
from ..loss import Loss
from ..method import Method, positive_or_none
from .noise import Noise


class _Perturbing(Method):
    """
    Args:
        sigma: The size of the noise. None is half the target's unit, or 0.5 if multiplicative.
        samples: Solves for each example.
        multiplicative: Whether to multiply by log-normal noise of mean 1, which keeps signs.
        seed: Seeds the noise; None draws it from torch's global generator.
    """

    def __init__(
        self,
        problem: Problem,
        sigma: float | None = None,
        samples: int = 10,
        multiplicative: bool = False,
        seed: int | None = None,
        **arguments: Any,
    ) -> None:
        super().__init__(problem, **arguments)
        self.sigma, self.multiplicative = positive_or_none("sigma", sigma), multiplicative
        self.noise = Noise(samples, seed)

    def _sigma(self, minibatch: Minibatch) -> float:
        if self.multiplicative:
            return self.sigma or 0.5
        return self.in_units(self.sigma, 0.5, minibatch)

    def _perturb(self, minibatch: Minibatch) -> tuple[Floats, Floats | None, Decided]:
        """Return the standard noise, the factors if it multiplies, and the solves."""
        sigma, centre = self._sigma(minibatch), minibatch.predicted[:, None]
        noise = self.noise.normal(minibatch.predicted)
        factors = np.exp(sigma * noise - sigma**2 / 2) if self.multiplicative else None
        samples = centre + sigma * noise if factors is None else centre * factors
        return noise, factors, minibatch.decide_each(samples, "the perturbed predictions")


class PerturbedLayer(_Perturbing, Layer):
    __doc__ = f"The mean decision under noise on the predictions.\n{_Perturbing.__doc__}"

    clips_first = False

    def decide(self, minibatch: Minibatch) -> tuple[Floats, Backward]:
        noise, _, (x, _, _) = self._perturb(minibatch)
        scale: Any = self._sigma(minibatch) * max(self.noise.samples - 1, 1)
        if self.multiplicative:  # Noise cannot move a prediction of zero.
            scale = scale * np.where(minibatch.predicted == 0, np.inf, minibatch.predicted)

        def backward(cotangent: Floats, names: Sequence[str]) -> list[Floats]:
            gains = np.einsum("isj,ij->is", x, cotangent)
            if self.noise.samples > 1:  # The same in expectation, with far less variance.
                gains -= gains.mean(axis=1, keepdims=True)
            return [np.einsum("is,is...->i...", gains, noise) / scale]

        return x.mean(axis=1), backward


class FenchelYoung(_Perturbing, Loss):
    __doc__ = f"The perturbed Fenchel-Young loss. It can imitate decisions.\n{_Perturbing.__doc__}"

    imitates = surrogate = True

    def evaluate(self, minibatch: Minibatch) -> tuple[Floats, Floats]:
        best = minibatch.best
        _, factors, (_, objective, slope) = self._perturb(minibatch)
        mean_slope = (slope if factors is None else slope * factors).mean(axis=1)
        values = minibatch.objectives(best) - objective.mean(axis=1)
        return values, minibatch.slopes(best) - mean_slope
