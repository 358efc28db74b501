"""A linear problem with the penalty `gamma * |x|^2`, as the projection of `-cost / (2 gamma)`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

import secateur as sc
from secateur.arrays import HUGE, Floats, Mask
from secateur.problems.linear import LinearData
from secateur.problems.parameters import Values
from secateur.toolkit.kernels import inner

from .face import DENSE_UP_TO, SparseFace, solve_dense, times, transposed_times
from .projection import Limits, Projection, Projector

#: A gradient below this share of the incoming one is rounding error at a vertex.
FLAT = 1e-8


class Evidence(NamedTuple):
    """What the backward pass needs of one forward pass."""

    projection: Projection
    point: Floats
    factor: float
    values: Values


class Smoothing:
    """The warm state for one linear problem. Integrality is ignored."""

    def __init__(self, problem: sc.LinearProblem) -> None:
        self._problem = problem
        A = problem.A.tocsc()
        lengths = np.sqrt(np.bincount(A.indices, A.data**2, A.shape[0]))
        self._scale = 1 / np.where(lengths > 0, lengths, 1.0)
        A.data = A.data * self._scale[A.indices]
        self._projector = Projector(A)
        self._defaults = problem.defaults
        self._default_limits = self._limits(self._defaults)

    def _limits(self, data: LinearData) -> Limits:
        limits = (np.where(abs(a) < HUGE, a, np.copysign(np.inf, a)) for a in data[2:])
        row_lower, row_upper, lower, upper = limits
        return Limits(row_lower * self._scale, row_upper * self._scale, lower, upper)

    def solve(self, values: Values, gamma: float, memory: sc.Memory | None) -> sc.Solution:
        data = self._problem.data(values)
        unchanged = data.same_limits(self._defaults)
        limits = self._default_limits if unchanged else self._limits(data)
        if not unchanged and (limits.lower > limits.upper).any():
            return sc.Solution(sc.Status.INFEASIBLE)
        factor = -self._problem.sign / (2 * gamma)
        point = data.cost * factor
        guess = None if memory is None else memory.arrays.get("multipliers")
        if guess is not None and (guess.shape, guess.dtype) != (
            self._scale.shape,
            self._scale.dtype,
        ):
            guess = None
        found = self._projector.project(point, limits, guess)
        work = self._projector.iterations
        if isinstance(found, sc.Status):
            return sc.Solution(found, work=work)
        if memory is not None:
            memory.arrays["multipliers"] = found.y
        objective = inner(point, found.x) / factor + float(data.offset)
        evidence = Evidence(found, point, factor, values)
        return sc.Solution(sc.Status.OPTIMAL, objective, found.x.copy(), work, evidence)

    def differentiate(
        self, solution: sc.Solution, cotangent: Floats, names: Sequence[str]
    ) -> Mapping[str, Floats]:
        """Split the cotangent into a part along the optimal face, and parts across its sides."""
        (x, y, tight, free), point, factor, values = solution.evidence
        across = self._across(cotangent * free, tight, free)
        rest = cotangent - transposed_times(*self._projector.arrays, across)
        along = rest * free
        if inner(along, along) <= FLAT**2 * inner(rest - cotangent, rest - cotangent):
            along[:] = 0.0
        weights = {"cost": along * factor}
        if any(set(self._problem.fields_set_by(name)) - {"cost", "offset"} for name in names):
            # Where two limits coincide, the one that presses gets the gradient.
            data, across = self._problem.data(values), across * self._scale
            activity, pulled = (
                self._problem.A @ x,
                point + transposed_times(*self._projector.arrays, y),
            )
            on_lower = np.where(
                y != 0, y > 0, activity - data.row_lower <= data.row_upper - activity
            )
            at_lower = pulled - data.lower <= data.upper - pulled
            weights |= {"row_lower": across * on_lower, "row_upper": across * ~on_lower}
            weights |= {"lower": rest * (~free & at_lower), "upper": rest * (~free & ~at_lower)}
        return {name: self._problem.pull_back(name, weights, values) for name in names}

    def _across(self, vector: Floats, tight: Mask, free: Mask) -> Floats:
        """Return the mixture of tight rows that is nearest to a vector on the free columns."""
        A, arrays = self._projector.A, self._projector.arrays
        side = times(*arrays, vector, len(tight))
        if np.count_nonzero(tight) <= DENSE_UP_TO:
            across, settled = solve_dense(*arrays, tight, free, 0.0, side)
        else:
            face = SparseFace(A, tight, free)
            across, settled = face.solve(side), face.settled
        if settled:
            return across
        return SparseFace(A, tight, free, fine=True).nearest(vector[free], len(tight))
