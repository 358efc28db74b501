"""The compiled way of an instance: onto the small LP, back from it, and through the proof.

One instance takes it in two calls, with HiGHS between them if no known basis is optimal. A batch
takes it in one call for each stretch of instances that known bases serve.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.experimental import structref

from secateur.arrays import Array, Floats, Indices, Mask
from secateur.toolkit.kernels import cost_unit, hot_kernel, inner, kernel

from . import elimination
from .bases import COSTS, LIMITS, Bases, Members, recall
from .elimination import FAR, Factors
from .model import AT_UPPER, BASIC
from .optimality import Products, check, dual_signs, noise_beside
from .signs import Signs, fetch, forget, store, vouch
from .sparse import add_to, allocating, combine, dot, helper, largest


class Whole(NamedTuple):
    """The whole LP, and room for its proofs.

    Attributes:
        rows, columns: The matrix, both ways.
        units: The unit of each column.
        y, suspect, faulty: The duals that were last worked out, and what `check` last found.
    """

    rows: Products
    columns: Products
    units: Floats
    y: Floats
    suspect: Mask
    faulty: Indices


class Reference(NamedTuple):
    """The basis that the small LP is built around, and what has been proved with it.

    Attributes:
        places: Each variable's place.
        vertex: The value there of each column, nonbasic row and member.
        duals: Those of its tight rows.
    """

    factors: Factors
    places: Array
    vertex: Floats
    duals: Floats
    signs: Signs


@structref.register
class _BoxType(types.StructRef):  # type: ignore[misc]
    pass


class _Box(structref.StructRefProxy):  # type: ignore[misc]
    pass


structref.define_proxy(_Box, _BoxType, ["parts"])


@kernel
def packed(whole: Whole, reference: Reference, members: Members, bases: Bases) -> Any:
    """Return one object for these. Numba would unpack their fifty arrays on every call."""
    return _Box((whole, reference, members, bases))


@helper
def _shift(limits: Floats, z: Floats, variables: Indices, out: Floats) -> None:
    for q in range(len(variables)):
        v = variables[q]
        out[0, q], out[1, q] = limits[0, v] - z[v], limits[1, v] - z[v]


@helper
def _rest(low: float, high: float, place: int) -> float:
    at_upper = (high < FAR) & ((place == AT_UPPER) | (low <= -FAR))
    return 0.0 if place == BASIC else high if at_upper else low if low > -FAR else 0.0


@allocating
def _find_vertex(reference: Reference, limits: Floats, n: int) -> None:
    factors, places, z = reference.factors, reference.places, reference.vertex
    lower, upper, tight, block = limits[0], limits[1], factors.tight, factors.block
    imbalance = np.empty(len(tight))
    for t in range(len(tight)):
        v = np.uint64(n + tight[t])
        z[v] = imbalance[t] = _rest(lower[v], upper[v], places[v])
    for j in range(n):
        z[j] = _rest(lower[j], upper[j], places[j])
    for j in range(n):
        if z[j] != 0.0:
            add_to(imbalance, block, j, -z[j])
    elimination.balance(factors, imbalance, z)


@helper
def _take_in(
    whole: Whole,
    reference: Reference,
    members: Members,
    limits: Floats,
    cost: Floats,
    moved: int,
    grown: bool,
) -> None:
    """Bring the small LP's numbers up to date with those that `moved`, and with new members."""
    n, z = len(cost), reference.vertex
    if moved & LIMITS:
        _find_vertex(reference, limits, n)
        members.noise[0] = noise_beside(largest(z[:n]) or 1.0) / 2
    if grown or moved & LIMITS:
        rows, bounded = whole.rows.lines, members.bounded
        wide = n > 4 * len(whole.y)
        if wide:  # Most columns are at zero, so reading those is quicker.
            combine(whole.columns.lines, z[:n], whole.y)
        for v in bounded:
            if v >= n:
                z[v] = whole.y[v - n] if wide else dot(rows, v - n, z)
        room, varied = members.room, members.varied
        for q, v in enumerate(members.moving):
            same = (room[0, q] == limits[0, v] - z[v]) & (room[1, q] == limits[1, v] - z[v])
            varied[q] |= not (same or np.isnan(room[0, q]))
        _shift(limits, z, members.moving, room)
        _shift(limits, z, bounded, members.sides)
    if grown or moved & COSTS:
        elimination.reduce(
            reference.factors, cost, members.moving, members.reduced, reference.duals
        )
        members.noise[1] = noise_beside(largest(reference.duals) or 1.0) / 2
    if moved & COSTS:
        forget(reference.signs)


@helper
def _expand(reference: Reference, members: Members, limits: Floats, x: Floats) -> None:
    for j in range(len(x)):
        x[j] = reference.vertex[j]
    if largest(members.steps) != 0.0:
        elimination.move(reference.factors, members.moving, members.steps, x)
    for q, v in enumerate(members.bounded):  # Leave rounding errors to the rows, which have room.
        if v < len(x):
            price, lower, upper = members.multipliers[q], limits[0, v], limits[1, v]
            near = lower if x[v] - lower <= upper - x[v] else upper  # A ray's prices point away.
            held = abs(price) > members.noise[1] and abs(near) < FAR
            x[v] = near if held else min(max(x[v], lower), upper)


@helper
def _find_duals(whole: Whole, reference: Reference, members: Members, cost: Floats) -> None:
    factors, y = reference.factors, whole.y
    if largest(members.multipliers) != 0.0:
        elimination.duals(factors, whole.rows.lines, members.bounded, members.multipliers, cost, y)
    else:
        y[:] = 0.0
        for t in range(len(reference.duals)):
            y[factors.tight[t]] = reference.duals[t]


@helper
def _prove(
    whole: Whole,
    reference: Reference,
    members: Members,
    limits: Floats,
    cost: Floats,
    x: Floats,
    basis: int,
) -> int:
    signs, (rows, columns, _, y, suspect, faulty) = reference.signs, whole
    if not largest(x) < np.inf:
        forget(signs)
        return -1
    known = basis >= 0 and fetch(signs, basis)
    if known and not check(rows, columns.lines, limits, x, signs.now, suspect, faulty):
        return 0
    _find_duals(whole, reference, members, cost)
    finite = dual_signs(rows.lines, columns, cost, y, signs.now, faulty)
    vouch(signs, finite)
    if basis >= 0:
        store(signs, basis)
    return check(rows, columns.lines, limits, x, signs.now, suspect, faulty) if finite else -1


@helper
def _scale(given: Floats, units: Floats, sign: float, cost: Floats) -> float:
    for j in range(len(cost)):
        cost[j] = given[j] * units[j]
    unit = sign * cost_unit(cost)
    for j in range(len(cost)):
        cost[j] *= 1.0 / unit
    return unit


@hot_kernel
def scale(
    given: Floats, units: Floats, sign: float, cost: Floats, last: Floats
) -> tuple[float, bool]:
    """Fill in the scaled cost. Return its unit, and whether it is the same as the `last` one."""
    unit, j = _scale(given, units, sign, cost), 0
    while j < len(last) and cost[j] == last[j]:
        j += 1
    return unit, j == len(cost) == len(last)


@hot_kernel
def attempt(box: Any, limits: Floats, cost: Floats, moved: int, grown: bool, x: Floats) -> int:
    """Take in an instance. Return a known basis that is optimal, with `x` filled in; or -1."""
    whole, reference, members, bases = box.parts
    _take_in(whole, reference, members, limits, cost, moved, grown)
    basis = recall(bases, members, moved)
    if basis >= 0:
        _expand(reference, members, limits, x)
    return basis


@hot_kernel
def expand(box: Any, limits: Floats, x: Floats, primal: float, dual: float) -> None:
    """Fill in the whole LP's columns for the members' answer, which is magnified by these."""
    _, reference, members, _ = box.parts
    for q in range(len(members.steps)):
        members.steps[q] *= 1.0 / primal
    for q in range(len(members.multipliers)):
        members.multipliers[q] *= 1.0 / dual
    _expand(reference, members, limits, x)


@hot_kernel
def prove(box: Any, limits: Floats, cost: Floats, x: Floats, basis: int) -> int:
    """Count the faults of the members' answer on the whole LP; -1 if it is not finite."""
    whole, reference, members, _ = box.parts
    return _prove(whole, reference, members, limits, cost, x, basis)


@hot_kernel
def keep_signs(box: Any, basis: int) -> None:
    """Keep the last proof's signs for a basis that has just become known."""
    store(box.parts[1].signs, basis)


@kernel
def signs_for(whole: Whole, cost: Floats, y: Floats, signs: Array) -> None:
    """See `dual_signs`."""
    dual_signs(whole.rows.lines, whole.columns, cost, y, signs, whole.faulty)


@kernel
def infeasibilities(whole: Whole, limits: Floats, x: Floats) -> int:
    """Like `prove`, for feasibility alone."""
    if not largest(x) < np.inf:
        return -1
    unpriced = np.zeros(len(whole.faulty), np.int8)
    return check(whole.rows, whole.columns.lines, limits, x, unpriced, whole.suspect, whole.faulty)


class Screened(NamedTuple):
    """What `screen` fills in, a row for each instance. `costs` has one row if they are shared.

    `priced` and `prices` list the members' multipliers that are not zero.
    """

    objective: Floats
    x: Floats
    costs: Floats
    units: Floats
    priced: Indices
    prices: Floats


class Table(NamedTuple):
    """The instances of a batch.

    Attributes:
        limits: Those that they share. Each instance in turn writes its own into them.
        places, numbers: Where in the flattened limits it does so, and a row for each instance.
        given: A row of costs for each; or no rows, if they share one.
        sign: That of the objective.
    """

    limits: Floats
    places: Indices
    numbers: Floats
    given: Floats
    sign: float


@hot_kernel
def screen(
    box: Any, table: Table, first: int, moved: int, grown: bool, out: Screened
) -> tuple[int, int, int]:
    """Prove instances from the `first`, which has `moved` these, while known bases are optimal.

    Return the row at which that ends, its known basis or -1, and how many the reference served.
    """
    whole, reference, members, bases = box.parts
    limits, places, numbers, given, sign = table
    varies, units = COSTS * (len(given) > 0) | LIMITS * (len(places) > 0), whole.units
    flat, at_home = limits.ravel(), 0
    for i in range(first, len(out.x)):
        k, x = i % len(out.costs), out.x[i]
        cost = out.costs[k]
        for q in range(len(places)):
            flat[np.uint64(places[q])] = numbers[i, q]
        if len(given):
            out.units[k] = _scale(given[k], units, sign, cost)
        _take_in(whole, reference, members, limits, cost, moved, grown)
        basis, moved, grown = recall(bases, members, varies), varies, False
        if basis >= 0:
            _expand(reference, members, limits, x)
        if basis < 0 or _prove(whole, reference, members, limits, cost, x, basis):
            return i, basis, at_home
        at_home += basis == 0
        out.objective[i], count = inner(cost, x) * out.units[k], 0
        for j in range(len(x)):
            x[j] *= units[j]
        for q in range(len(members.bounded)):
            if members.multipliers[q] != 0.0:
                out.priced[i, count] = members.bounded[q]
                out.prices[i, count], count = members.multipliers[q], count + 1
    return len(out.x), 0, at_home
