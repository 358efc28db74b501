"""Finding the sets of cities that a fractional tour enters and leaves less than twice."""

import numpy as np

from secateur.arrays import Array, Floats, Mask
from secateur.toolkit.kernels import kernel

TOLERANCE = 1e-5


@kernel
def broken_subtours(x: Floats, first: Array, second: Array, cities: int) -> Mask:
    """Return such sets, one per row and each without city 0; none only if there are none.

    They are the light ones among the cuts of Stoer and Wagner's phases, which include the lightest.
    """
    flow = np.zeros((cities, cities))
    for edge in range(len(x)):
        flow[first[edge], second[edge]] = flow[second[edge], first[edge]] = x[edge]
    group, alive = np.arange(cities), np.ones(cities, np.bool_)
    found, count = np.empty((cities, cities), np.bool_), 0
    for left in range(cities, 1, -1):
        attached = np.where(alive, 0.0, -np.inf)
        before = last = 0
        cut = 0.0
        for _ in range(left):
            before, last = last, int(attached.argmax())
            cut, attached[last] = attached[last], -np.inf
            for city in range(cities):
                attached[city] += flow[last, city]
        if cut < 2 - TOLERANCE:
            for city in range(cities):
                found[count, city] = (group[city] == last) != (group[0] == last)
            count += 1
        for city in range(cities):
            flow[before, city] = flow[city, before] = flow[before, city] + flow[last, city]
            group[city] = before if group[city] == last else group[city]
        alive[last] = False
    return found[:count]


@kernel
def subtour_rows(sets: Mask, first: Array, second: Array) -> tuple[Array, Array, Floats, Floats]:
    """Return (start, edge, value) and the upper sides: k cities hold fewer than k edges."""
    start, upper = np.zeros(len(sets) + 1, np.int32), np.empty(len(sets))
    edges = np.empty(len(sets) * (len(first) // 4 + 1), np.int32)
    count = 0
    for row in range(len(sets)):
        size = sets[row].sum()
        smaller = 2 * size <= sets.shape[1]  # The row of the other side says the same.
        upper[row] = (size if smaller else sets.shape[1] - size) - 1
        for edge in range(len(first)):
            if sets[row, first[edge]] == smaller and sets[row, second[edge]] == smaller:
                edges[count] = edge
                count += 1
        start[row + 1] = count
    return start, edges[:count], np.ones(count), upper
