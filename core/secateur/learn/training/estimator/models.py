"""The models that are layers: each starts as a tuned forecast, and can be trained further."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ....arrays import Floats
from ....forecasts.forecast import Placement
from ....forecasts.regressors import Layers
from ...method import Method
from ..baseline import fit_two_stage
from ..data import Data
from ..loop import fit
from ..ridge import ridge
from .placing import Placed

#: A batch has this many examples, or more where an epoch would have more steps than this.
_BATCH, _STEPS = 32, 64
#: The least rate, and how many of the targets' deviations a weight can cover in a first training.
_RATE, _REACH = 0.01, 3.0


@dataclass(frozen=True)
class Model:
    """A kind of regressor, with the settings that train it."""

    placement: Placement
    hidden: int
    epochs: int
    lr: float | None
    seed: int

    def refusal(self, data: Data) -> str | None:
        """Say why it does not suit these examples, if so."""
        return None

    def start(self, data: Data) -> Any:
        """Return the tuned two-stage regressor."""
        raise NotImplementedError

    def anchor(self, start: Any, data: Data) -> Any:
        """Return the forecast with which the first result of training is averaged."""
        return start

    def trained(self, start: Any, loss: Method, data: Data, first: bool) -> Any:
        """Return a regressor trained further on a loss; only gently, unless it is the `first`."""
        epochs = self.epochs if first else math.ceil(self.epochs / 2)
        batch = max(_BATCH, math.ceil(len(data) / _STEPS))
        steps = epochs * math.ceil(len(data) / batch)
        lr = self.lr or self._rate(max(_RATE, min(_REACH / steps, 10 * _RATE) * first))
        targets = self.outputs(data)
        module = _Module(start, deviations(targets if start.log_range is None else np.log(targets)))
        fit(
            torch.nn.Sequential(module, Placed(self.placement)),
            loss,
            data.features,
            data.targets,
            epochs,
            batch,
            lr,
            self.seed,
            known=data.known,
            average=True,
            keep_best=False,
            rescale=False,
            progress=False,
        )
        return module.layers()

    def _rate(self, linear: float) -> float:
        return linear

    def outputs(self, data: Data) -> Floats:
        """Return what a regressor should give for each row of features."""
        assert data.targets is not None
        varying = data.targets.numpy().reshape(len(data), -1)[:, self.placement.positions]
        return varying.reshape(*data.features.shape[:-1], -1)


class Linear(Model):
    def start(self, data: Data) -> Layers:
        return Layers([ridge(data.features.numpy(), self.outputs(data))[:2]])

    def anchor(self, start: Layers, data: Data) -> Layers:
        """Decisions often depend only on proportions, so give every example the same size."""
        targets = self.outputs(data)
        sizes = np.abs(targets).mean(axis=tuple(range(1, targets.ndim)), keepdims=True)
        shares = targets * (sizes.mean() / np.where(sizes > 0, sizes, 1.0))
        return Layers([ridge(data.features.numpy(), shares)[:2]])


class LogLinear(Model):
    def refusal(self, data: Data) -> str | None:
        return None if self.outputs(data).min() > 0 else "not all targets are positive"

    def start(self, data: Data) -> Layers:
        features, logs = data.features.numpy(), np.log(self.outputs(data))
        weight, bias, _ = ridge(features, logs)
        rows = tuple(range(logs.ndim - 1))
        # The exponential of a mean logarithm is below the mean, by what the residuals show.
        bias = bias + np.log(np.exp(logs - features @ weight.T - bias).mean(axis=rows))
        seen = np.array([logs.min(axis=rows) - 2, logs.max(axis=rows) + 1])
        return Layers([(weight, bias)], seen)


class Network(Model):
    def start(self, data: Data) -> Layers:
        targets, inputs = self.outputs(data), data.features.shape[-1]
        unit, random = deviations(targets), np.random.default_rng(self.seed)
        mean = targets.reshape(-1, len(unit)).mean(axis=0)
        first = random.uniform(-1, 1, (self.hidden, inputs + 1)) / inputs**0.5
        last = unit[:, None] * random.uniform(-1, 1, (len(unit), self.hidden)) / self.hidden
        module = _Module(Layers([(first[:, 1:], first[:, 0]), (last, mean)]), unit)
        fit_two_stage(
            module.network,
            torch.nn.MSELoss(),
            data.features,
            targets / unit,
            5 * self.epochs,
            max(_BATCH, math.ceil(len(data) / 5)),  # Steps cost more than the rows in them.
            lr=self.lr or 2 * _RATE,
            seed=self.seed,
            rescale=False,
        )
        return module.layers()

    def _rate(self, linear: float) -> float:
        return linear / 3  # A step moves two layers, and every hidden unit.


def deviations(targets: Floats) -> Floats:
    """Return the standard deviation of each output; for one that has none, the others' mean."""
    rows = targets.reshape(-1, targets.shape[-1])
    spread, varies = rows.std(axis=0), (rows != rows[0]).any(axis=0)
    return np.where(varies, spread, spread[varies].mean() if varies.any() else 1.0)


class _Module(torch.nn.Module):
    """`Layers` in torch. The last one works in a `unit` for each output, so one rate suits all."""

    def __init__(self, start: Layers, unit: Floats) -> None:
        super().__init__()
        *hidden, (weight, bias) = start.layers
        parts: list[torch.nn.Module] = []
        for pair in (*hidden, (weight / unit[:, None], bias / unit)):
            layer = torch.nn.Linear(pair[0].shape[1], len(pair[0]), device="meta")  # Draws nothing.
            layer.weight, layer.bias = (torch.nn.Parameter(torch.tensor(part)) for part in pair)
            parts += [layer, torch.nn.ReLU()]
        self.network = torch.nn.Sequential(*parts[:-1])
        self._unit, self._range = torch.tensor(unit), start.log_range

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        values = self.network(features) * self._unit
        return values if self._range is None else values.clamp(*torch.tensor(self._range)).exp()

    def layers(self) -> Layers:
        arrays = [weight.detach().numpy().copy() for weight in self.network.parameters()]
        arrays[-2] *= self._unit.numpy()[:, None]
        arrays[-1] *= self._unit.numpy()
        return Layers(list(zip(arrays[::2], arrays[1::2], strict=True)), self._range)
