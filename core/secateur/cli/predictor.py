"""A trained predictor as plain arrays: it saves without pickle, and runs without torch."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .. import archive
from ..arrays import Floats
from ..problems.base import Problem

_KIND = "predictor"


@dataclass(frozen=True)
class Predictor:
    """Linear layers with ReLUs between them, from raw features to some variables' costs."""

    features: list[str]
    outcomes: list[str]
    layers: list[tuple[Floats, Floats]]

    def __call__(self, values: Floats) -> Floats:
        for depth, (weight, bias) in enumerate(self.layers):
            values = (np.maximum(values, 0.0) if depth else values) @ weight.T + bias
        return values

    def save(self, path: Path) -> None:
        arrays: dict[str, Floats] = {}
        for depth, (weight, bias) in enumerate(self.layers):
            arrays |= {f"weight{depth}": weight, f"bias{depth}": bias}
        archive.write(path, _KIND, {"features": self.features, "outcomes": self.outcomes}, arrays)

    @classmethod
    def load(cls, path: Path, problem: Problem) -> "Predictor":
        """Read a predictor. The model may have changed, if it still has the variables predicted."""
        header, arrays = archive.read(path, _KIND)
        with archive.blaming(path):
            depths = range(len(arrays) // 2)
            layers = [(arrays[f"weight{depth}"], arrays[f"bias{depth}"]) for depth in depths]
            predictor = cls(list(header["features"]), list(header["outcomes"]), layers)
            if predictor(np.zeros(len(predictor.features))).shape != (len(predictor.outcomes),):
                raise ValueError("its layers do not fit its columns")
        if missing := sorted(set(predictor.outcomes) - set(problem.names)):
            raise ValueError(f"{path} predicts the cost of {missing[0]!r}, which the model lacks")
        return predictor
