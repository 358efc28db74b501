"""Which entries of the target a model predicts, and within what limits."""

import numpy as np
import torch

from ....contracts.solution import Status
from ....forecasts.forecast import Placement
from ....problems.parameters import FINITE
from ...engine.minibatch import Minibatch
from ...engine.oracle import Oracle
from ..data import Data


def placement_for(oracle: Oracle, data: Data, shared: bool) -> Placement:
    """Entries that never vary keep their value, unless all entries share one model.

    Where the wrong sign would make the problem unbounded, predictions keep the sign of the data.
    """
    assert data.targets is not None
    true = data.targets.numpy()
    varies = (true != true[0]).any(axis=0).ravel()
    positions = np.flatnonzero(varies | shared | (not varies.any()))
    limits = np.clip([oracle.parameter.low, oracle.parameter.high], -FINITE, FINITE)
    placement = Placement(np.array(true[0]), positions, limits)
    seen = true.reshape(len(true), -1)[:, positions]
    if oracle.first_stage is not None or seen.min() < 0 < seen.max():
        return placement
    flipped = placement(-seen.mean(axis=0, keepdims=True))
    trial = Minibatch(oracle.fresh(), flipped, known=data.take(torch.arange(1)).known)
    if trial.attempt(trial.at(trial.predicted)).status[0] != Status.UNBOUNDED:
        return placement
    low, high = (seen.min() / 2, limits[1]) if seen.min() >= 0 else (limits[0], seen.max() / 2)
    return Placement(placement.constant, positions, np.array([low, high]).clip(*limits))


class Placed(torch.nn.Module):
    """A `Placement` that gradients pass through."""

    def __init__(self, placement: Placement) -> None:
        super().__init__()
        self._constant = torch.tensor(placement.constant, device="cpu")
        self._positions = torch.tensor(placement.positions, device="cpu")
        self._limits = placement.limits.tolist()

    def forward(self, outputs: torch.Tensor) -> torch.Tensor:
        values = outputs.flatten(1).clamp(*self._limits)
        if values.shape[1] < self._constant.numel():
            constant = self._constant.flatten().expand(len(values), -1)
            values = constant.index_copy(1, self._positions, values)
        return values.reshape(len(values), *self._constant.shape)
