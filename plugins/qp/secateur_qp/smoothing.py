"""A linear problem with the penalty `gamma * |x|^2`, as the projection of `-cost / (2 gamma)`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

import secateur as sc
from secateur.arrays import HUGE, Array, Floats, Mask, read_only
from secateur.problems.linear import LinearData
from secateur.problems.parameters import Values
from secateur.toolkit.kernels import inner, kernel

from .delicate import NOISIEST, DelicateFace
from .face import DENSE_UP_TO, SparseFace, solve_dense, times, transposed_times
from .polyhedron import Limits, Projection
from .projection import Projector

#: A gradient below this share of the incoming one is rounding error at a vertex.
FLAT = 1e-8
#: Limits of size 1 or more may cross by this, as for solvers, and smaller ones in proportion.
CROSSING = 1e-7

#: A cotangent's part along the face, across each row, and across the bound of each other column.
Split = tuple[Floats, Floats, Floats]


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

    def _limits(self, data: LinearData) -> Limits | None:
        """Return the limits for rows of length 1, or None if two cross by more than rounding."""
        limits = [np.where(abs(a) < HUGE, a, np.copysign(np.inf, a)) for a in data.limits]
        for lower, upper in (limits[:2], limits[2:]):
            if (crossed := lower > upper).any():
                low, high = lower[crossed], upper[crossed]
                if (np.nextafter(low, -np.inf) - high > CROSSING * np.minimum(abs(low), 1)).any():
                    return None
                upper[crossed] = low
        row_lower, row_upper, lower, upper = limits
        return Limits(row_lower * self._scale, row_upper * self._scale, lower, upper)

    def solve(self, values: Values, gamma: float, memory: sc.Memory | None) -> sc.Solution:
        data = self._problem.data(values)
        unchanged = data.same_limits(self._defaults)
        limits = self._default_limits if unchanged else self._limits(data)
        if limits is None:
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
        projection, point, factor, values = solution.evidence
        x, y, _, free, _ = projection
        along, across, rest = self._split_either_way(cotangent, projection)
        found = {"cost": along * factor}
        problem = self._problem
        if problem.is_standard and list(names) == ["cost"]:
            return found
        gradients, wanted = {}, [name for name in names if name != "duals"]
        fields = {field for name in wanted for field in problem.fields_set_by(name)}
        if "duals" in names or fields - {"cost", "offset"}:
            data, across = self._problem.data(values), across * self._scale
            activity, pull = self._problem.A @ x, transposed_times(*self._projector.arrays, y)
            on_lower = _on_lower(activity, y, data.row_lower, data.row_upper)
            at_lower = _on_lower(x, x - (point + pull), data.lower, data.upper)
            found |= {"row_lower": across * on_lower, "row_upper": across * ~on_lower}
            found |= {"lower": rest * (~free & at_lower), "upper": rest * (~free & ~at_lower)}
            if "duals" in names:  # Those that the face alone decides, wherever the solve began.
                multipliers = self._split_either_way(read_only(pull), projection)[1]
                gradients["duals"] = multipliers * self._scale / -factor
        return gradients | {name: problem.pull_back(name, found, values) for name in wanted}

    def _split_either_way(self, cotangent: Floats, projection: Projection) -> Split:
        split = None if projection.delicate else self._split(cotangent, projection)
        return split or self._split_delicately(cotangent, projection)

    def _split(self, cotangent: Floats, projection: Projection) -> Split | None:
        """Split by one cheap solve, unless rows turn out to be nearly parallel."""
        arrays, tight, free = self._projector.arrays, projection.tight, projection.free
        if np.count_nonzero(tight) <= DENSE_UP_TO:
            along, across, rest, settled = _split_dense(*arrays, tight, free, cotangent)
        else:
            face = SparseFace(self._projector.A, tight, free)
            across = face.solve(times(*arrays, cotangent * free, len(tight)))
            (along, rest), settled = _remainders(*arrays, free, cotangent, across), face.settled
        return (along, across, rest) if settled else None

    def _split_delicately(self, cotangent: Floats, projection: Projection) -> Split:
        face = DelicateFace(self._projector.A, projection.tight, projection.free)
        nothing = np.zeros(len(projection.y))
        found = face.nearest(cotangent, nothing, np.zeros(len(cotangent)), nothing)
        noise = found.noise[len(nothing) :]
        if noise.max() > NOISIEST * abs(cotangent).max():
            raise FloatingPointError(
                "the gradient is lost in rounding, as the tight rows are all but parallel"
            )
        return found.x * (abs(found.x) > noise), -found.y, -found.z


@kernel
def _split_dense(
    start: Array, row: Array, value: Floats, tight: Mask, free: Mask, cotangent: Floats
) -> tuple[Floats, Floats, Floats, bool]:
    side = times(start, row, value, cotangent * free, len(tight))
    across, settled = solve_dense(start, row, value, tight, free, 0.0, side)
    along, rest = _remainders(start, row, value, free, cotangent, across)
    return along, across, rest, settled


@kernel
def _remainders(
    start: Array, row: Array, value: Floats, free: Mask, cotangent: Floats, across: Floats
) -> tuple[Floats, Floats]:
    """Return what the rows leave of a cotangent: on the free columns, and on all."""
    rest, along = transposed_times(start, row, value, across), np.empty(len(free))
    taken = left = 0.0
    for j in range(len(rest)):
        taken += rest[j] ** 2
        rest[j] = cotangent[j] - rest[j]
        along[j] = rest[j] if free[j] else 0.0
        left += along[j] ** 2
    if left <= FLAT**2 * taken:
        along[:] = 0.0
    return along, rest


def _on_lower(value: Floats, multiplier: Floats, lower: Floats, upper: Floats) -> Mask:
    """Mark where the lower limit is the nearer one; or, if the two coincide, the one to press."""
    return np.where(lower >= upper, multiplier >= 0, value - lower <= upper - value)
