"""Problems whose objective is `cost @ x`, whatever their feasible set."""

from typing import Any

import numpy as np

from ..arrays import Floats
from .base import Problem
from .parameters import Instances, Parameter, Values


class LinearObjective(Problem):
    """Optimise `cost @ x` over a set that only the backend knows. Its one parameter is `cost`."""

    def __init__(self, cost: Any, sense: str = "min") -> None:
        parameter = cost if isinstance(cost, Parameter) else Parameter("cost", cost)
        if len(parameter.shape) != 1:
            raise ValueError(f"cost must have one entry per variable, not shape {parameter.shape}")
        super().__init__(parameter.shape[0], [parameter], sense)

    def objective(self, x: Floats, values: Values) -> float:
        return float(values["cost"] @ x)

    def objectives(self, x: Floats, instances: Instances) -> Floats:
        return np.einsum("ij,ij->i", instances.varying["cost"], x)

    def slopes(self, target: str, x: Floats, instances: Instances) -> Floats:
        return x

    def objective_gradient(self, x: Floats, instances: Instances) -> Floats:
        return instances.varying["cost"]
