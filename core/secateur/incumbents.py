"""Earlier solutions of a MIP, kept in a memory as starting points for later instances."""

from weakref import WeakKeyDictionary

import numpy as np

from .arrays import Floats, Mask
from .contracts.memory import Memory
from .problems.linear import LinearData, LinearProblem

#: How far a point may miss a bound or side, plus rounding in proportion to the value.
TOLERANCE = 1e-7
ROUNDING = 1e-11
#: The solutions that one training example keeps.
PER_EXAMPLE = 3
#: A solver keeps as many as hold this many numbers, rows' activities included, within these limits.
POOL_NUMBERS, POOL_LEAST, POOL_MOST = 2**17, 4, 1024

#: A row whose entries are all below this has its tolerance in proportion to them.
TINY_ROW = 1e-2
#: One whose entries are all above this is measured in a unit that brings the least down to it.
HUGE_ROW = 2.0**20

_KEY = "incumbents"
_ROW_UNITS: WeakKeyDictionary[LinearProblem, Floats] = WeakKeyDictionary()


def row_units(problem: LinearProblem) -> Floats:
    """Return the unit of each row's tolerance: 1, or a power of two if it is tiny or huge."""
    if (units := _ROW_UNITS.get(problem)) is None:
        A = problem.A
        rows, sizes = np.arange(A.shape[0]).repeat(np.diff(A.indptr)), np.abs(A.data)
        largest = np.zeros(A.shape[0])
        np.maximum.at(largest, rows, sizes)
        units = np.where(largest < TINY_ROW, np.ldexp(1.0, np.frexp(largest)[1]), 1.0)
        if largest.max(initial=0.0) > HUGE_ROW:
            least = largest.copy()
            np.minimum.at(least, rows, sizes)
            units = np.where(least > HUGE_ROW, np.ldexp(0.5, np.frexp(least / HUGE_ROW)[1]), units)
        _ROW_UNITS[problem] = units
    return units


def pool_size(problem: LinearProblem) -> int:
    """Return how many solutions to keep for a stream of instances."""
    return min(max(POOL_NUMBERS // sum(problem.A.shape), POOL_LEAST), POOL_MOST)


def remember(memory: Memory, x: Floats, most: int = PER_EXAMPLE) -> None:
    """Keep `x` among the memory's newer solutions, and drop the oldest beyond `most`."""
    known = _known(memory, len(x))
    same = (known == x).all(axis=1)
    if not same[: most // 2].any():  # Moving it to the front would copy them all.
        others = known[~same] if same.any() else known
        memory.arrays[_KEY] = np.concatenate((x[None], others[: most - 1]), dtype=np.float64)


def best(problem: LinearProblem, data: LinearData, *memories: Memory) -> Floats | None:
    """Return the memories' best solution that is feasible for this instance, if there is one."""
    pools = [_known(memory, problem.size) for memory in memories]
    known = pools[0] if len(pools) == 1 else np.concatenate(pools)
    if not len(known):
        return None
    order = np.argsort(problem.sign * (known @ data.cost), kind="stable")
    for candidates in (order[:1], order[1:]):  # Where only costs change, the first will do.
        usable = candidates[feasible(problem, data, known[candidates])]
        if len(usable):
            return known[usable[0]].copy()
    return None


def feasible(problem: LinearProblem, data: LinearData, points: Floats) -> Mask:
    """Tell which rows of `points` meet the instance's bounds, sides and integrality."""
    whole = points[:, problem.integer]
    return (
        _within(points, data.lower, data.upper, 1.0)
        & _within((problem.A @ points.T).T, data.row_lower, data.row_upper, row_units(problem))
        & (whole == whole.round()).all(axis=1)
    )


def whole_bounds(problem: LinearProblem, data: LinearData) -> LinearData:
    """Round the bounds of integer variables inwards."""
    return data._replace(
        lower=np.where(problem.integer, np.ceil(data.lower - TOLERANCE), data.lower),
        upper=np.where(problem.integer, np.floor(data.upper + TOLERANCE), data.upper),
    )


def _within(values: Floats, lower: Floats, upper: Floats, unit: Floats | float) -> Mask:
    slack = TOLERANCE * unit + ROUNDING * np.abs(values)
    return np.asarray(((values + slack >= lower) & (values - slack <= upper)).all(axis=1))


def _known(memory: Memory, size: int) -> Floats:
    known = memory.arrays.get(_KEY)
    if known is None or known.shape[1:] != (size,) or known.dtype != np.float64:
        return np.empty((0, size))
    return known
