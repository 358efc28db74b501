"""A trained predictor of costs, sides or bounds: saved without pickle, and run without torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .. import archive
from ..arrays import Floats
from ..forecasts.columns import Column
from ..forecasts.forecast import Forecast
from ..forecasts.regressors import Regressor, from_arrays
from ..problems.base import Problem
from .headings import headings

_KIND = "predictor"


@dataclass(frozen=True)
class Predictor:
    """From the columns `features` to the costs of the variables `outcomes`, then to `limits`.

    Those are the headings of sides and bounds.
    A file of format 1 holds no forecast but bare layers, which take only plain numbers.
    """

    features: list[str]
    outcomes: list[str]
    forecast: Forecast | Regressor
    limits: list[str]

    @property
    def columns(self) -> Sequence[Column]:
        """How to read the features; none, if they must be plain numbers."""
        return self.forecast.encoding.columns if isinstance(self.forecast, Forecast) else ()

    def __call__(self, values: Floats) -> Floats:
        return self.forecast(values)

    def save(self, path: Path) -> None:
        assert isinstance(self.forecast, Forecast)
        header, arrays = self.forecast.state()
        header |= {"features": self.features, "outcomes": self.outcomes, "limits": self.limits}
        archive.write(path, _KIND, header, arrays, version=2)

    @classmethod
    def load(cls, path: Path, problem: Problem) -> "Predictor":
        """Read a predictor. The model may have changed, if it still has the variables predicted."""
        header, arrays = archive.read(path, _KIND)
        with archive.blaming(path):
            is_bare = "columns" not in header
            forecast = from_arrays(arrays) if is_bare else Forecast.from_state(header, arrays)
            limits = list(map(str, header.get("limits", ())))
            predictor = cls(list(header["features"]), list(header["outcomes"]), forecast, limits)
            trial = predictor(np.zeros((1, len(predictor.features))))
            if trial.shape != (1, len(predictor.outcomes) + len(limits)):
                raise ValueError("its layers do not fit its columns")
        if missing := sorted(set(predictor.outcomes) - set(problem.names)):
            raise ValueError(f"{path} predicts the cost of {missing[0]!r}, which the model lacks")
        if limits and (missing := sorted(set(limits) - headings(problem)[1].keys())):
            raise ValueError(f"{path} predicts {missing[0]!r}, which the model lacks")
        return predictor
