"""A trained predictor as plain arrays: it saves without pickle, and runs without torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import archive
from ..arrays import Floats
from ..problems.base import Problem
from ..problems.parameters import Values
from .scenarios import Scenarios, Target, headings_of
from .tables import Names, Table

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
        try:
            depths = range(len(arrays) // 2)
            layers = [(arrays[f"weight{depth}"], arrays[f"bias{depth}"]) for depth in depths]
            predictor = cls(list(header["features"]), list(header["outcomes"]), layers)
            if predictor(np.zeros(len(predictor.features))).shape != (len(predictor.outcomes),):
                raise ValueError("its layers do not fit its columns")
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged: {error}") from None
        if missing := sorted(set(predictor.outcomes) - set(problem.names)):
            raise ValueError(f"{path} predicts the cost of {missing[0]!r}, which the model lacks")
        return predictor


def positions_of(variables: list[str], problem: Problem) -> list[int]:
    position = {name: index for index, name in enumerate(problem.names)}
    return [position[name] for name in variables]


def headings(problem: Problem) -> tuple[dict[str, int], dict[str, Target]]:
    """Return the position of the cost that each heading names; and what the other headings set."""
    targets = headings_of(problem).everything()
    costs = {heading: entry for heading, (names, entry) in targets.items() if names == ("cost",)}
    return costs, {heading: targets[heading] for heading in targets if heading not in costs}


class PredictedScenarios:
    """`Scenarios` whose costs a predictor makes from the table's features."""

    def __init__(self, path: Path, problem: Problem, predictor: Predictor, **options: Any) -> None:
        _, others = headings(problem)
        self.table = Table(path, Names.of([*predictor.features, *others]), others="skip", **options)
        self._known = Scenarios(self.table, problem, others)
        if missing := [name for name in predictor.features if name not in self.table.columns]:
            raise ValueError(f"{path} lacks the feature {missing[0]!r}")
        self._order = [self.table.columns.index(name) for name in predictor.features]
        self._predictor, self._positions = predictor, positions_of(predictor.outcomes, problem)
        self._default, self._clip = problem.parameter("cost").default, problem.clip
        self.instance_size = self._default.size + self._known.instance_size

    def check(self) -> int:
        """Read the whole table, and count its rows."""
        return self._known.check()

    def values(self, numbers: Floats) -> Values:
        """Return the costs for these rows, and the sides and bounds that they set."""
        costs = np.tile(self._default, (len(numbers), 1))
        costs[:, self._positions] = self._predictor(numbers[:, self._order])
        return {"cost": self._clip("cost", costs)} | self._known.values(numbers)


AnyScenarios = Scenarios | PredictedScenarios
