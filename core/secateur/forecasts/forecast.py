"""A whole forecast: from a table's numbers to values of a parameter."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array, Floats, Indices
from .columns import Column
from .encoding import Encoding
from .regressors import Regressor, from_arrays

_ENCODING = ("ranges", "kept", "centre", "spread")


@dataclass(frozen=True)
class Placement:
    """Puts a regressor's outputs at flat `positions` among `constant`, and within `limits`.

    Those are the least and the greatest value: for all outputs, or for each.
    """

    constant: Floats
    positions: Indices
    limits: Floats

    def __call__(self, outputs: Floats) -> Floats:
        values = np.tile(self.constant.ravel(), (len(outputs), 1))
        flat = outputs.reshape(len(outputs), len(self.positions))
        values[:, self.positions] = flat.clip(*self.limits)
        return values.reshape(len(outputs), *self.constant.shape)


@dataclass(frozen=True)
class Forecast:
    """With `shared`, each example has a row of features for each entry of the parameter."""

    encoding: Encoding
    regressor: Regressor
    placement: Placement
    shared: bool

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one example's features."""
        return (*[len(self.placement.positions)] * self.shared, len(self.encoding.columns))

    def __call__(self, values: Floats) -> Floats:
        return self.placement(self.regressor(self.encoding(values)))

    def of_entries(self, entries: Indices) -> "Forecast":
        """Return the forecast of only these ascending entries, among them all that it varies."""
        placement = self.placement
        positions = np.searchsorted(entries, placement.positions)
        return replace(
            self, placement=Placement(placement.constant[entries], positions, placement.limits)
        )

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return a header and arrays for an archive."""
        header = {"columns": list(map(asdict, self.encoding.columns)), "shared": self.shared}
        arrays = {name: getattr(self.encoding, name) for name in _ENCODING}
        return header, arrays | vars(self.placement) | self.regressor.arrays()

    @classmethod
    def from_state(cls, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> "Forecast":
        """Undo `state`. Parts that do not fit each other raise now, rather than on first use."""
        columns = [Column(**c | {"categories": tuple(c["categories"])}) for c in header["columns"]]
        encoding = Encoding(columns, *(arrays[name] for name in _ENCODING))
        placement = Placement(arrays["constant"], arrays["positions"], arrays["limits"])
        forecast = cls(encoding, from_arrays(arrays), placement, bool(header["shared"]))
        if np.isnan(forecast(np.zeros((1, *forecast.shape)))).any():
            raise ValueError("its weights are not numbers")
        return forecast
