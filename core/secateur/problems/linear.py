"""Linear and mixed-integer programs."""

import numpy as np

from ..arrays import Floats
from .fields import LinearData
from .parameters import Instances, Values
from .polyhedron import Polyhedral

__all__ = ["LinearData", "LinearProblem"]


class LinearProblem(Polyhedral):
    """Optimise `cost @ x + offset` over `row_lower <= A @ x <= row_upper`, `lower <= x <= upper`.

    `A` is dense, sparse or None, and scalars broadcast. `cost`, `offset`, the sides and the bounds
    are parameters of those names. `integer` is one flag, or one per variable.
    """

    _fixes_objective = True

    def solve_size(self) -> int | None:
        return None if self.integer.any() else int(self.A.size + sum(self.A.shape))

    def objective(self, x: Floats, values: Values) -> float:
        data = self.data(values)
        return float(data.cost @ x + data.offset)

    def objectives(self, x: Floats, instances: Instances) -> Floats:
        data = self.data(instances.merged())
        return np.einsum("...i,...i->...", data.cost, x) + data.offset

    def objective_gradient(self, x: Floats, instances: Instances) -> Floats:
        return np.broadcast_to(self.data(instances.merged()).cost, x.shape)
