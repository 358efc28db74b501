"""Rows and bounds in their standard parameters, and the way back for gradients.

Plugins that smooth are given this form, so none has to know how a model's own parameters reach
the costs, the limits or the matrices.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...arrays import Floats, read_only
from ...problems.fields import LinearData
from ...problems.matrices import stacked
from ...problems.parameters import Instances
from ...problems.polyhedron import Polyhedral
from ...problems.quadratic import QuadraticProblem

#: Each matrix, under its name among a problem's fields.
MATRICES = {"entries": "A", "Q": "Q"}


class Outer:
    """For each instance, a sum of outer products. Only the entries that are read are formed."""

    def __init__(self, left: Sequence[Floats], right: Sequence[Floats]) -> None:
        self._left, self._right = np.stack(left, axis=1), np.stack(right, axis=1)

    def __getitem__(self, key: Any) -> Floats:
        _, rows, columns = key
        return np.einsum("ikj,ikj->ij", self._left[..., rows], self._right[..., columns])

    def each(self) -> Floats:
        return self._left.swapaxes(1, 2) @ self._right

    def total(self) -> Floats:
        return np.concatenate(self._left).T @ np.concatenate(self._right)


class StandardForm:
    """Translates the batches of one problem.

    Args:
        quadratic: Whether to state a linear problem as a quadratic one, whose Q is zero.
        standard: The result of `original.altered` to use, if its integrality matters.

    Attributes:
        problem: The problem with the standard parameters.
    """

    def __init__(
        self, original: Polyhedral, quadratic: bool = False, standard: Polyhedral | None = None
    ) -> None:
        self._original = original
        self.problem: Polyhedral = standard or original.altered()
        if isinstance(original, QuadraticProblem) and standard is None:
            self.problem = self.problem.relax()
        elif quadratic:
            from scipy import sparse

            flat, data = sparse.csr_array((original.size,) * 2), original.defaults._asdict()
            self.problem = QuadraticProblem(flat, A=original.A, sense=original.sense, **data)

    def _fields(self, name: str) -> list[str]:
        if name in self._original.parameters:
            return self._original.fields_set_by(name)
        return [field for field, matrix in MATRICES.items() if matrix == name]

    def instances(self, instances: Instances) -> Instances:
        """Return the same batch in the standard parameters."""
        original, merged = self._original, instances.merged()
        shared, varying = self.problem.defaults._asdict(), {}
        numbers = zip(LinearData._fields, original.data(merged), original.defaults, strict=True)
        for field, array, usual in numbers:
            if array is not usual:
                array = read_only(np.asarray(array, order="C"))
                if array.ndim > usual.ndim:
                    varying[field] = array
                    del shared[field]
                else:
                    shared[field] = array
        if original.rigid:
            for name in merged.keys() - original.parameters.keys():
                (varying if name in instances.varying else shared)[name] = merged[name]
        else:
            given, moving = (
                {field for name in names for field in self._fields(name)} & MATRICES.keys()
                for names in (merged, instances.varying)
            )
            held = list(map(original.with_structure, instances if moving else [merged]))
            for field in given:
                matrices = [getattr(problem, MATRICES[field]) for problem in held]
                if field in moving:
                    varying[MATRICES[field]] = stacked(lambda matrix: matrix, matrices)
                else:
                    shared[MATRICES[field]] = matrices[0]
        if not varying:
            varying["cost"] = read_only(np.tile(shared.pop("cost"), (len(instances), 1)))
        return Instances(shared, varying)

    def needed(self, names: Sequence[str]) -> dict[str, tuple[int, ...]]:
        """Return what to ask of the plugin for the gradients by `names`, with the shapes."""
        fields = {field for name in names for field in self._fields(name)} - {"offset"}
        if "entries" in fields:
            fields |= {"cost", "row_lower", "row_upper", "duals"}
        elif "Q" in fields:
            fields.add("cost")
        usual = self.problem.defaults._asdict()
        usual["duals"] = usual["row_lower"]
        return {field: array.shape for field, array in usual.items() if field in fields}

    def pull_back(
        self,
        names: Sequence[str],
        by_field: Mapping[str, Floats],
        x: Floats,
        instances: Instances,
    ) -> list[Floats]:
        """Return a gradient for each name, with a leading axis unless it is a shared matrix.

        A change of Q moves x as a change of the cost by `dQ @ x` does. A change of A moves it as
        one of the sides by `-dA @ x` and one of the cost by `-dA.T @ duals` do together.
        """
        weights: dict[str, Any] = dict(by_field)
        if "duals" in by_field:
            by_sides = by_field["row_lower"] + by_field["row_upper"]
            weights["entries"] = Outer([-by_sides, -by_field["duals"]], [x, by_field["cost"]])
        if any("Q" in self._fields(name) for name in names):
            half = by_field["cost"] / 2
            weights["Q"] = Outer([half, x], [x, half])
        values, gradients = instances.merged(), []
        for name in names:
            if name in by_field and self._original.is_standard:
                gradients.append(by_field[name])
                continue
            own = {field: weights[field] for field in self._fields(name) if field != "offset"}
            if name not in self._original.parameters:
                (whole,) = own.values()
                gradients.append(whole.each() if name in instances.varying else whole.total())
            else:
                own["offset"] = np.zeros(len(x))  # That gives the result its leading axis.
                gradients.append(self._original.pull_back(name, own, values))
        return gradients
