"""The scale of the costs, in which the defaults of `gamma`, `sigma` and their kin are stated."""

import math
from typing import Any

import numpy as np
import torch

from ...arrays import Floats

#: Numbers this many times too large or too small are on another scale.
FAR_OFF = 8.0
#: Fewer numbers than this may be far off by chance.
_TELLING = 8


class Unit(torch.nn.Module):
    """A unit that is set once, by `fit` or else by the first batch, and is part of `state_dict`.

    A model in someone's own loop may grow out of the first batch's scale. So for a batch that is
    far off it, such a unit is shifted by whole powers of ten. That leaves no trace, and is constant
    around a batch, so it adds no term to any gradient.
    """

    def __init__(self) -> None:
        super().__init__()
        self._unit = 0.0  # Until it is set.
        self._size = 0.0  # That of the first batch, unless the unit is fixed.

    def fix(self, unit: float) -> None:
        """Use this unit for every batch."""
        self._unit, self._size = unit, 0.0

    def of(self, values: Floats) -> float:
        """Return the unit for a batch."""
        if self._unit and not self._size:
            return self._unit
        size = float(np.linalg.norm(values)) / math.sqrt(values.size)
        if size and not self._unit:
            self._unit, self._size = _spread(values), size
        if not size or values.size < _TELLING or 1 / FAR_OFF <= size / self._size <= FAR_OFF:
            return self._unit or 1.0
        return self._unit * 10.0 ** round(math.log10(size / self._size))

    def get_extra_state(self) -> torch.Tensor:
        return torch.tensor([self._unit, self._size], dtype=torch.float64, device="cpu")

    def set_extra_state(self, state: torch.Tensor) -> None:
        self._unit, self._size = state.tolist()

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *arguments: Any) -> None:
        if prefix + "_extra_state" in state:  # Release 0.2.0 saved no unit.
            super()._load_from_state_dict(state, prefix, *arguments)


def _spread(values: Floats) -> float:
    """Return the standard deviation of the entries that vary between the rows of a batch.

    If none does, fixed penalties cannot be told from the rest, and medians disregard them.
    """
    varies = (values != values[0]).any(axis=0)
    if varies.any():
        return float(values[:, varies].std())
    sizes = np.abs(values[values != 0])
    deviation = _median(np.abs(values - np.median(values)))
    return deviation if deviation > 1e-6 * _median(sizes) else _median(sizes)


def _median(values: Floats) -> float:
    return float(np.quantile(values, 0.5, method="lower"))
