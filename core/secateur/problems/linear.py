"""Linear and mixed-integer programs."""

from typing import Any

import numpy as np

from ..arrays import Floats
from .parameters import Instances, Values
from .polyhedron import LinearData, Polyhedral

__all__ = ["LinearData", "LinearProblem"]

_OBJECTIVE_FIELDS = ("cost", "offset")


class LinearProblem(Polyhedral):
    """Optimise `cost @ x + offset` over `row_lower <= A @ x <= row_upper`, `lower <= x <= upper`.

    `A` is dense, sparse or None, and scalars broadcast. `cost`, `offset`, the sides and the bounds
    are parameters of those names. `integer` is one flag, or one per variable.
    """

    _fixes_objective = True

    def objective(self, x: Floats, values: Values) -> float:
        data = self.data(values)
        return float(data.cost @ x + data.offset)

    def objectives(self, x: Floats, instances: Instances) -> Floats:
        data = self.data(instances.merged())
        return np.einsum("...i,...i->...", data.cost, x) + data.offset

    def objective_gradient(self, x: Floats, instances: Instances) -> Floats:
        return np.broadcast_to(self.data(instances.merged()).cost, x.shape)

    def check_target(self, target: str) -> None:
        fields = self.fields_set_by(target)
        if not fields or any(field not in _OBJECTIVE_FIELDS for field in fields):
            raise ValueError(
                f"the target {target!r} must appear in the objective and nowhere else, "
                f"but it sets: {', '.join(fields) or 'nothing'}"
            )
        if self._maps and not all(self._maps[field].is_affine_in(target) for field in fields):
            raise ValueError(f"the objective must be affine in the target {target!r}, but is not")

    def slopes(self, target: str, x: Floats, instances: Instances) -> Floats:
        if self._maps is None:
            return x if target == "cost" else np.ones(len(x))
        return self.pull_back(target, {"cost": x, "offset": np.ones(len(x))}, instances.merged())

    def identity(self) -> Any:
        """Return what the fingerprint holds besides the parameters."""
        data = self.defaults
        return [self.A, self.integer, data.cost, data.offset, *data.limits]

    def __repr__(self) -> str:
        rows, columns = self.A.shape
        integer = f", {self.integer.sum()} integer" if self.integer.any() else ""
        return f"LinearProblem({self.sense}, {rows} rows, {columns} columns{integer})"
