"""The nearest values of predicted sides and bounds that leave a problem feasible."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Floats, Indices, Mask
from ...problems.linear import LinearProblem
from ...problems.parameters import FINITE, Instances
from ...problems.polyhedron import Polyhedral
from .faces import Faces, side_by_side
from .minibatch import usable
from .oracle import Oracle

#: So many entries of the target are probed at once.
_PROBES = 64


class Moved(NamedTuple):
    """Some rows of a batch with feasible values. `pull_back` takes gradients by those back."""

    rows: Indices
    values: Floats
    pull_back: Callable[[Floats], Floats]


class Nearest:
    """Moves predictions by the least sum of distances. It never sees the truth."""

    def __init__(self, oracle: Oracle) -> None:
        self._oracle = oracle
        self._latest: _Elastic | None = None

    def move(self, instances: Instances) -> Iterator[Moved]:
        """Yield the instances that can be made feasible, if the target moves limits linearly."""
        problem: Any = self._oracle.problem
        in_matrix = "entries" in problem.fields_set_by(self._oracle.target)
        left = np.arange(0 if in_matrix else len(instances))
        while len(left):
            some = instances.take(left)
            fits = self._fits(some)
            if not fits[0]:  # Known parameters may multiply the target.
                with suppress(ValueError):  # A formula may have no value at zero.
                    self._latest = _Elastic(self._oracle, some.take(slice(1)))
                fits = self._fits(some)
            if self._latest and fits.any():
                moved = self._latest.solve(some.take(fits.nonzero()[0]))
                yield moved._replace(rows=left[fits][moved.rows])
            left = left[1:][~fits[1:]]

    def _fits(self, instances: Instances) -> Mask:
        return self._latest.fits(instances) if self._latest else np.zeros(len(instances), bool)


class _Elastic:
    """The problem in which the target is a variable, which pays for leaving the prediction.

    Its columns are x, the target, and how far that rises and falls. Its rows are the problem's,
    then one for each limit that the target moves, and then one for each entry of the target.
    """

    def __init__(self, oracle: Oracle, one: Instances) -> None:
        from scipy import sparse

        problem, rule = oracle.problem, oracle.problem.parameter(oracle.target)
        assert isinstance(problem, Polyhedral)
        self._original, self._target, self._shape = problem, oracle.target, rule.shape
        self._entries = {n: v for n, v in one[0].items() if "entries" in problem.fields_set_by(n)}
        matrix = problem.with_structure(one[0]).A if self._entries else problem.A
        (m, n), size = problem.A.shape, rule.default.size
        origin, slopes = self._limits(one, np.zeros((1, size))), []
        for first in range(0, size, _PROBES):
            probes = np.eye(min(_PROBES, size - first), size, first)
            probed = self._limits(one.take(np.zeros(len(probes), int)), probes)
            slopes.append(sparse.csr_array(difference(probed, origin)))
        self._slopes = sparse.vstack(slopes).T.tocsr()
        self._moving = moving = np.flatnonzero(np.diff(self._slopes.indptr))
        normals, eye = sparse.vstack([sparse.eye_array(n), matrix]), sparse.eye_array(size)
        A = sparse.block_array(
            [
                [matrix, None, None, None],
                [normals.tocsr()[moving % (n + m)], -self._slopes[moving], None, None],
                [None, eye, -eye, eye],
            ]
        )
        low = rule.low if rule.low > -FINITE else -np.inf
        high = rule.high if rule.high < FINITE else np.inf
        self._range = np.repeat([low, 0, 0], size), np.repeat([high, np.inf, np.inf], size)
        self._usual = self._numbers(origin[0], np.zeros(size))
        cost = np.r_[np.zeros(n + size), np.ones(2 * size)]
        integer = np.r_[problem.integer, np.zeros(3 * size)]
        self._problem = LinearProblem(cost, A, integer=integer, **self._usual)
        self._oracle = oracle.alike(self._problem)

    def _limits(self, instances: Instances, values: Floats) -> Floats:
        """Return the lower limits of columns and rows, and then their upper ones."""
        given = instances.merged() | {self._target: values.reshape(-1, *self._shape)}
        data = self._original.data(given)
        return side_by_side(len(values), data.lower, data.row_lower, data.upper, data.row_upper)

    def _numbers(self, origin: Floats, predicted: Floats) -> dict[str, Any]:
        """Return the sides and bounds, from the problem's own where the target is zero."""
        n, half, leading = self._original.size, origin.shape[-1] // 2, origin.shape[:-1]
        numbers, finite = {}, np.isfinite(predicted)
        for side, (name, none) in enumerate({"lower": -np.inf, "upper": np.inf}.items()):
            own, limits = self._moving // half == side, origin.copy()
            moving = np.where(own, origin[..., self._moving], none)
            limits[..., self._moving] = none
            limits = limits[..., side * half : (side + 1) * half]
            extra = np.broadcast_to(self._range[side], (*leading, len(self._range[side])))
            numbers[name] = np.concatenate([limits[..., :n], extra], axis=-1)
            parts = [limits[..., n:], moving, np.where(finite, predicted, none)]
            numbers[f"row_{name}"] = np.concatenate(parts, axis=-1)
        return numbers

    def _split(self, instances: Instances) -> tuple[Floats, Floats]:
        predicted = instances.varying[self._target].reshape(len(instances), -1)
        return self._limits(instances, np.zeros_like(predicted)), predicted

    def fits(self, instances: Instances) -> Mask:
        """Mark the instances with this problem's matrix, whose limits the target moves as here."""
        origin, predicted = self._split(instances)
        actual, change = self._limits(instances, predicted), (self._slopes @ predicted.T).T
        close = abs(difference(actual, origin + change)) <= 1e-9 * (abs(origin) + abs(change))
        fits, given = close.all(axis=1), instances.merged()
        for name, value in self._entries.items():
            fits &= (given[name] == value).reshape(-1, value.size).all(axis=1)
        return fits

    def solve(self, instances: Instances) -> Moved:
        origin, predicted = self._split(instances)
        numbers = self._numbers(origin, predicted)
        numbers = {n: a for n, a in numbers.items() if "row" in n or (a != self._usual[n]).any()}
        given = self._problem.instances(numbers)
        batch = self._oracle.solve(given, None)
        rows, size = usable(batch).nonzero()[0], predicted.shape[1]
        x, columns = batch.x[rows], slice(self._original.size, self._original.size + size)

        def pull_back(gradient: Floats) -> Floats:
            cotangent = np.zeros_like(x)
            cotangent[:, columns] = gradient.reshape(len(x), size)
            found = Faces(self._problem, given.take(rows), x).gradients(cotangent, ())
            return (found["row_lower"] + found["row_upper"])[:, -size:].reshape(gradient.shape)

        stays = (x[:, -2 * size :] == 0).reshape(len(x), 2, size).all(axis=1)
        values = np.where(stays, predicted[rows], x[:, columns])
        return Moved(rows, values.reshape(len(x), *self._shape), pull_back)


def difference(these: Floats, those: Floats) -> Floats:
    """Subtract, so that equal infinities give zero."""
    equal = these == those
    return np.subtract(these, those, out=np.zeros(equal.shape), where=~equal)
