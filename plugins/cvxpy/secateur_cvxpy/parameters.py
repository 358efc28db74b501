"""CVXPY's Parameters, and where its compiled program reads their entries."""

from collections.abc import Collection, Mapping, Sequence
from math import inf, nan
from typing import Any

import numpy as np
from cvxpy.reductions.cvx_attr2constr import SYMMETRIC_ATTRIBUTES, lower_value
from scipy import sparse

import secateur as sc
from secateur.arrays import Floats, Indices, as_floats

from .maps import Restricted, ShapedMap


def value_of(parameter: Any) -> Any:
    """Return a Parameter's value as a dense array; NaN if it has none."""
    value = parameter.value if parameter.sparse_idx is None else parameter.value_sparse
    return np.full(parameter.shape, nan) if value is None else _dense(value)


def _dense(value: Any) -> Any:
    return value.toarray() if sparse.issparse(value) else value


class Inputs:
    """Named Parameters, and the matrix that takes their entries to the slots of a program.

    Args:
        named: The Parameters, by the names that they will have.
        program: CVXPY's compiled program.
        stand_ins: The id of the smaller Parameter that it has for a symmetric or sparse one.
    """

    def __init__(
        self, named: Mapping[str, Any], program: Any, stand_ins: Mapping[int, Sequence[int]]
    ) -> None:
        self.named, self._names = named, list(named)
        self.values = {name: as_floats(name, value_of(one)) for name, one in named.items()}
        self._held = {name: value.tobytes() for name, value in self.values.items()}
        self._sizes = np.array([parameter.size for parameter in named.values()], dtype=np.int64)
        self._owners = np.arange(len(named)).repeat(self._sizes)
        slots, entries = [np.empty(0, int)], [np.empty(0, int)]
        for parameter, end in zip(named.values(), self._sizes.cumsum(), strict=True):
            first = program.param_id_to_col.get(stand_ins.get(parameter.id, [parameter.id])[0])
            if first is None:  # The compiler dropped it.
                continue
            places = np.arange(end - parameter.size, end).reshape(parameter.shape)
            # Both triangles count for half, so that a gradient is symmetric too.
            mirrored = places.swapaxes(-1, -2) if _symmetric(parameter) else places
            for half in (places, mirrored):
                entries.append(np.ravel(lower_value(parameter, half), order="F"))
                slots.append(first + np.arange(len(entries[-1])))
        at = np.concatenate(slots), np.concatenate(entries)
        shape = program.total_param_size, len(self._owners)
        self._lift = sparse.csr_array((np.full(len(at[0]), 0.5), at), shape)

    def map(self, constant: Floats, places: Indices, slots: Indices, factors: Floats) -> ShapedMap:
        """Return the map that adds each slot, times its factor, to the constant at its place."""
        shape = len(constant), self._lift.shape[0]
        matrix = (sparse.csr_array((factors, (places, slots)), shape) @ self._lift).tocsc()
        used = np.unique(self._owners[np.diff(matrix.indptr) > 0])
        shapes = {self._names[at]: self.named[self._names[at]].shape for at in used}
        return ShapedMap(constant, matrix[:, np.isin(self._owners, used)], shapes)

    def changed(self) -> dict[str, Any]:
        """Return the values that differ from those it was made with. Solvers skip the others."""
        changed = {}
        for name, parameter in self.named.items():
            value = as_floats(name, value_of(parameter))
            if value.tobytes() != self._held[name]:
                changed[name] = value
        return changed

    def parameters(self, finite: Collection[str], declared: bool) -> list[sc.Parameter]:
        """Restate the Parameters. With `declared`, values are held to their attributes."""
        return [
            _restate(name, parameter, self.values[name], name in finite, declared)
            for name, parameter in self.named.items()
        ]


def _symmetric(parameter: Any) -> bool:
    return any(parameter.attributes[attribute] for attribute in SYMMETRIC_ATTRIBUTES)


def _restate(
    name: str, parameter: Any, default: Floats, finite: bool, declared: bool
) -> sc.Parameter:
    options: dict[str, Any] = {} if finite else {"low": -inf, "high": inf}
    if not declared:
        return sc.Parameter(name, default, **options)
    options["required"] = bool(np.isnan(default).any())
    if parameter.is_nonneg():
        options["low"], default = 0.0, np.maximum(default, 0.0)  # CVXPY forgives rounding.
    if parameter.is_nonpos():
        options["high"], default = 0.0, np.minimum(default, 0.0)
    patterned = parameter.attributes["diag"] or parameter.sparse_idx is not None
    if not (patterned or _symmetric(parameter) or parameter.bounds):
        return sc.Parameter(name, default, **options)
    floor, ceiling = (
        np.full(parameter.shape, _dense(bound), dtype=float)
        for bound in parameter.bounds or (-inf, inf)
    )
    if patterned:
        empty = np.ones(parameter.shape, dtype=bool)
        empty.flat[lower_value(parameter, np.arange(empty.size).reshape(empty.shape))] = False
        floor[empty] = ceiling[empty] = 0.0
    return Restricted(name, default, floor, ceiling, _symmetric(parameter), **options)
