"""Parameters of any shape, and affine maps of them. They unpickle without importing CVXPY."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

import secateur as sc
from secateur.arrays import Floats

#: The share of a matrix's largest entry by which rounding may have spoiled its symmetry.
ROUNDING = 1e-10


class ShapedMap(sc.AffineMap):
    """`constant + matrix @ v`, where `v` holds the parameters end to end, each row by row."""

    def __init__(self, constant: Floats, matrix: Any, shapes: Mapping[str, tuple[int, ...]]):
        super().__init__(constant, {})
        self.inputs = frozenset(shapes)
        self.matrix, self.shapes = matrix.tocsc(), dict(shapes)
        ends = np.cumsum([prod(shape) for shape in shapes.values()]).tolist()
        self.spans = dict(zip(shapes, zip([0, *ends], ends, strict=False), strict=False))
        self._parts: dict[str, Any] = {}

    def _part(self, name: str) -> Any:
        if name not in self._parts:
            self._parts[name] = self.matrix[:, slice(*self.spans[name])]
        return self._parts[name]

    def __call__(self, values: Mapping[str, Floats]) -> Floats:
        flat = [values[name].ravel() for name in self.shapes]
        if all(values[name].shape == shape for name, shape in self.shapes.items()):
            return self.constant + self.matrix @ (np.concatenate(flat) if flat[1:] else flat[0])
        result = self.constant
        for name, shape in self.shapes.items():
            leading = values[name].shape[: values[name].ndim - len(shape)]
            result = result + (self._part(name) @ values[name].reshape(*leading, prod(shape)).T).T
        return result

    def pull_back(self, name: str, weights: Floats, values: Mapping[str, Floats]) -> Floats:
        return (self._part(name).T @ weights.T).T.reshape(weights.shape[:-1] + self.shapes[name])


class Restricted(sc.Parameter):
    """A parameter with promises that CVXPY's compiler may have relied on.

    Args:
        floor, ceiling: A range for each entry.
        symmetric: Whether it is a symmetric matrix.
    """

    def __init__(
        self, name: str, default: Any, floor: Floats, ceiling: Floats, symmetric: bool, **rest: Any
    ) -> None:
        super().__init__(name, default, **rest)
        self.floor, self.ceiling, self.symmetric = floor, ceiling, symmetric

    def check(self, value: Any) -> Floats:
        return self._kept(super().check(value))

    def check_batch(self, value: Any) -> Floats:
        return self._kept(super().check_batch(value))

    def _kept(self, array: Floats) -> Floats:
        outside = (array < self.floor) | (array > self.ceiling)
        if outside.any():
            place = tuple(np.argwhere(outside)[0].tolist())
            entry = place[array.ndim - len(self.shape) :]
            instance = f" of instance {place[0]}" if entry != place else ""
            raise ValueError(
                f"{self.name}{list(entry) or ''}{instance} is {array[place]}, but its Parameter "
                f"was declared to be from {self.floor[entry]:g} to {self.ceiling[entry]:g}"
            )
        if self.symmetric:
            skew = np.abs(array - array.swapaxes(-1, -2)).max(axis=(-1, -2))
            if (skew > ROUNDING * np.abs(array).max(axis=(-1, -2))).any():
                raise ValueError(f"{self.name} must be symmetric, as its Parameter was declared")
        return array
