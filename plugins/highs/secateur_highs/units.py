"""Choosing a unit for each column and row of an LP, so that the user's own do not matter."""

from typing import Any

import numpy as np

from secateur.arrays import HUGE, Floats, Mask
from secateur.toolkit.scaling import equilibrate, power_of_two

#: An LP keeps its units if its entries lie in this range, and its limits and costs in a span.
PLAIN_ENTRIES, PLAIN_SPAN = (2.0**-10, 2.0**10), 2.0**24
#: The same for the size of its smaller limits.
PLAIN_LIMITS = 2.0**-6, 2.0**12
#: Units are kept for a changed matrix while its scaled entries lie in this range.
SUITED = 2.0**-24, 2.0**12


def fill_in(A: Any, columns: Floats, rows: Floats, new_columns: Mask, new_rows: Mask) -> None:
    """Give new variables, whose units are zero, those in which their largest entries are 1."""
    for turn in ("rows", "columns", "rows"):
        if turn == "rows" and len(new := new_rows.nonzero()[0]):
            first, last = A.indptr[new[0]], A.indptr[new[-1] + 1]
            owner = np.arange(new[0], new[-1] + 1).repeat(np.diff(A.indptr[new[0] : new[-1] + 2]))
            largest = np.zeros(len(rows))
            np.maximum.at(
                largest, owner, np.abs(A.data[first:last]) * columns[A.indices[first:last]]
            )
            new = new[largest[new] > 0]
            rows[new] = power_of_two(largest[new])
        elif turn == "columns" and new_columns.any():
            at = new_columns[A.indices].nonzero()[0]
            units, largest = rows[A.indptr.searchsorted(at, "right") - 1], np.zeros(len(columns))
            at, units = at[units > 0], units[units > 0]
            np.maximum.at(largest, A.indices[at], np.abs(A.data[at]) / units)
            columns[largest > 0] = 1 / power_of_two(largest[largest > 0])


def small_limit(limits: Floats) -> float:
    """Return the lower quartile of the limits' sizes. Many large ones only stand for none."""
    sizes = _finite_sizes(limits)
    return float(np.partition(sizes, len(sizes) // 4)[len(sizes) // 4]) if len(sizes) else 1.0


def _finite_sizes(numbers: Floats) -> Floats:
    sizes = np.abs(numbers).ravel()
    return sizes[(sizes > 0) & (sizes < HUGE)]


def choose(A: Any, limits: Floats, cost: Floats) -> Floats | None:
    """Return the unit of each variable, or None if the user's will do."""
    entries, (least, most) = np.abs(A.data), PLAIN_ENTRIES
    spans = _finite_sizes(limits), _finite_sizes(cost)
    plain = least <= entries.min(initial=1.0) and entries.max(initial=1.0) <= most
    if plain and all(s.max() <= PLAIN_SPAN * s.min() for s in spans if len(s)):
        unit = small_limit(limits)
        if PLAIN_LIMITS[0] <= unit <= PLAIN_LIMITS[1]:
            return None
        return np.full(limits.shape[1], power_of_two(unit))
    sizes = np.where(np.abs(limits) < HUGE, np.abs(limits), 0.0)
    rows, columns = equilibrate(
        A, sizes.max(axis=0), cost, np.abs(limits[:, : len(cost)]).max(axis=0)
    )
    units = np.concatenate((columns, 1 / rows))
    return units * power_of_two(small_limit(sizes / units))
