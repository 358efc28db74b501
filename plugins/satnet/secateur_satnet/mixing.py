"""The mixing method, and the exact derivative of its sweeps.

Row 0 of `vectors` is "true", and lies along axis 0. A sweep turns each free vector against its
pull: the sum of the others, weighted by their couplings. The backward pass undoes those updates
one by one, so it needs neither convergence nor damping.
"""

from collections.abc import Sequence
from math import atan2, cos, nan, pi, sin, sqrt
from typing import Any

import numpy as np

import secateur as sc
from secateur.arrays import Floats, Indices, read_only
from secateur.problems.parameters import Values
from secateur.toolkit.kernels import hot_kernel, inner, kernel, lean_kernel

#: Rows are padded to a multiple of this, so that vectorised loops leave no remainder.
LANES = 8
#: The most numbers that one instance may keep for its backward pass: 1 GiB.
MAX_PATH = 2**27


def solve(values: Values, sweeps: int) -> sc.Solution:
    size, axes = values["directions"].shape
    if size * (axes + 1) * sweeps > MAX_PATH:
        most = MAX_PATH // (size * (axes + 1))
        raise ValueError(f"{size:,} variables may have {most:,} sweeps at most, not {sweeps:,}")
    # The user may overwrite these before the backward pass, and `hot_kernel` needs one layout.
    probabilities, given = values["probabilities"].copy(), values["given"].copy()
    x = probabilities.copy()
    couplings, directions = _plain(values["couplings"]), _plain(values["directions"])
    tape = _forward(couplings, directions, given, sweeps, x)
    return sc.Solution(sc.Status.APPROXIMATE, nan, x, sweeps, (probabilities, *tape))


def _plain(array: Floats) -> Floats:
    return array if array.flags.c_contiguous else read_only(array.copy())


def differentiate(evidence: Any, cotangent: Floats, names: Sequence[str]) -> dict[str, Floats]:
    size = len(cotangent)
    found = {"couplings": np.zeros((size + 1, size + 1)), "probabilities": np.zeros(size)}
    if unknown := set(names) - found.keys():
        raise ValueError(f"there is no gradient by {unknown.pop()}")
    arguments: Any = (*evidence, cotangent, found["couplings"], found["probabilities"])
    if not _backward(*arguments):
        raise ValueError(
            "the clauses pull some variable in no direction, so it has no gradient: "
            "a row of the clause matrix may be zero"
        )
    return found


@lean_kernel
def _products(left: Floats, i: int, right: Floats, j: int, shift: int, out: Floats) -> None:
    """Set `out[:, j:j + 4]` to `left[i:i + 4] @ right[j:j + 4, shift:].T`, cut to `left`'s width.

    Sixteen sums at once load each number a quarter as often, which is what takes the time.
    """
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = d0 = d1 = d2 = d3 = 0.0
    for k in range(left.shape[1]):
        at = np.uint64(k + shift)  # An index that may be negative would stop vectorisation.
        a, b, c, d = left[i, k], left[i + 1, k], left[i + 2, k], left[i + 3, k]
        p, q, r, s = right[j, at], right[j + 1, at], right[j + 2, at], right[j + 3, at]
        a0, a1, a2, a3 = a0 + a * p, a1 + a * q, a2 + a * r, a3 + a * s
        b0, b1, b2, b3 = b0 + b * p, b1 + b * q, b2 + b * r, b3 + b * s
        c0, c1, c2, c3 = c0 + c * p, c1 + c * q, c2 + c * r, c3 + c * s
        d0, d1, d2, d3 = d0 + d * p, d1 + d * q, d2 + d * r, d3 + d * s
    out[0, j], out[0, j + 1], out[0, j + 2], out[0, j + 3] = a0, a1, a2, a3
    out[1, j], out[1, j + 1], out[1, j + 2], out[1, j + 3] = b0, b1, b2, b3
    out[2, j], out[2, j + 1], out[2, j + 2], out[2, j + 3] = c0, c1, c2, c3
    out[3, j], out[3, j + 1], out[3, j + 2], out[3, j + 3] = d0, d1, d2, d3


@lean_kernel
def _catch_up(among: Floats, first: int, place: int, moves: Floats, pulls: Floats) -> None:
    """Correct one of four pulls for the moves that the other three vectors have made since."""
    i = first + place
    a, b, c, d = among[i, first], among[i, first + 1], among[i, first + 2], among[i, first + 3]
    for k in range(pulls.shape[1]):
        pulls[place, k] += a * moves[0, k] + b * moves[1, k] + c * moves[2, k] + d * moves[3, k]


@kernel
def _couplings_of(
    couplings: Floats, rows: Indices, columns: Indices, height: int, width: int
) -> Floats:
    """Take a block of the symmetric part, without the diagonal."""
    block = np.zeros((height, width))
    for i, row in enumerate(rows):
        for j, column in enumerate(columns):
            if row != column:
                block[i, j] = (couplings[row, column] + couplings[column, row]) / 2
    return block


@hot_kernel
def _forward(couplings: Floats, directions: Floats, given: Floats, sweeps: int, x: Floats) -> Any:
    """Fill in the entries of `x` that are not given. Return what `_backward` reads."""
    size, axes = len(x), directions.shape[1] + 1
    order, count = np.empty(size + 1, np.int64), 0
    vectors, sideways = np.zeros((size + 1, axes)), np.zeros((size + 1, axes))
    order[size], vectors[0, 0] = 0, 1.0
    for row in range(1, size + 1):
        z = x[row - 1] if given[row - 1] else 0.5
        length = sqrt(inner(directions[row - 1], directions[row - 1]))
        vectors[row, 0], off = -cos(pi * z), sin(pi * min(z, 1 - z))
        for axis in range(1, axes):
            sideways[row, axis] = directions[row - 1, axis - 1] / length
            vectors[row, axis] = off * sideways[row, axis]
        if given[row - 1]:
            order[size - row + count] = row
        else:
            order[count] = row
            count += 1
    free, held = order[:count], order[count:]
    padded = -(-count // LANES) * LANES
    among = _couplings_of(couplings, free, free, padded, padded)
    across = _couplings_of(couplings, free, held, count, len(held))

    # `path[i]` holds free vector i at the start and after each sweep, end to end.
    path, strengths = np.empty((padded, (sweeps + 1) * axes)), np.empty((sweeps, count))
    state, steady = np.zeros((axes, padded)), np.zeros((count, axes))
    path[count:] = 0.0
    for i in range(count):
        for axis in range(axes):
            path[i, axis] = state[axis, i] = vectors[free[i], axis]
        for j in range(len(held)):
            for axis in range(axes):
                steady[i, axis] += across[i, j] * vectors[held[j], axis]
    pulls, moves = np.empty((4, axes)), np.empty((4, axes))
    for sweep in range(sweeps):
        before, after = np.uint64(sweep * axes), np.uint64((sweep + 1) * axes)
        for first in range(0, count, 4):
            for axis in range(0, axes, 4):
                _products(among, first, state, axis, 0, pulls)
            moves[:] = 0.0
            for place in range(min(4, count - first)):
                i, squared = first + place, 0.0
                _catch_up(among, first, place, moves, pulls)
                for axis in range(axes):
                    pulls[place, axis] += steady[i, axis]
                    squared += pulls[place, axis] ** 2
                strength = strengths[sweep, i] = sqrt(squared)
                scale = -1 / strength
                for axis in range(axes):
                    old = path[i, before + np.uint64(axis)]
                    new = pulls[place, axis] * scale if strength > 0 else old
                    path[i, after + np.uint64(axis)] = state[axis, i] = new
                    moves[place, axis] = new - old
    for i in range(count):
        rest = path[i, sweeps * axes + 1 :]
        # Unlike the arc cosine, this keeps its precision near 0 and 1.
        x[free[i] - 1] = atan2(sqrt(inner(rest, rest)), -state[0, i]) / pi
    return order, vectors, sideways, among, across, path, strengths


@kernel
def _add_by_output(cotangent: float, vector: Floats, by_vector: Floats) -> None:
    """Take a gradient from a probability to its vector. At exactly 0 or 1, a kink, it is zero."""
    off = sqrt(inner(vector[1:], vector[1:]))
    by_vector[0] += cotangent / pi * off
    for axis in range(1, len(vector) if off > 0 else 0):
        by_vector[axis] -= cotangent / pi * vector[0] * (vector[axis] / off)


@hot_kernel
def _backward(
    probabilities: Floats,
    order: Indices,
    vectors: Floats,
    sideways: Floats,
    among: Floats,
    across: Floats,
    path: Floats,
    strengths: Floats,
    cotangent: Floats,
    by_couplings: Floats,
    by_probabilities: Floats,
) -> bool:
    """Fill in the two gradients. Return False if there are none."""
    (sweeps, count), axes = strengths.shape, vectors.shape[1]
    free, held = order[:count], order[count:]
    # The gradients by each pull: all of them, each vector's sum, and each vector's latest.
    by_pulls, by_steady = np.empty((len(path), sweeps * axes)), np.zeros((count, axes))
    state, by_vectors = np.zeros((axes, len(path))), np.empty((4, axes))
    moves = np.empty((4, axes))
    by_pulls[count:] = 0.0
    for sweep in range(sweeps - 1, -1, -1):
        before, after = np.uint64(sweep * axes), np.uint64((sweep + 1) * axes)
        for first in range((count - 1) // 4 * 4, -1, -4):
            for axis in range(0, axes, 4):
                _products(among, first, state, axis, 0, by_vectors)
            moves[:] = 0.0
            for place in range(min(4, count - first) - 1, -1, -1):
                i, along = first + place, 0.0
                if not strengths[sweep, i] > 0:
                    return False
                if sweep == sweeps - 1:
                    _add_by_output(cotangent[free[i] - 1], path[i, after:], by_vectors[place])
                _catch_up(among, first, place, moves, by_vectors)
                scale = 1 / strengths[sweep, i]
                for axis in range(axes):
                    along += by_vectors[place, axis] * path[i, after + np.uint64(axis)]
                for axis in range(axes):
                    old = state[axis, i]
                    new = (
                        along * path[i, after + np.uint64(axis)] - by_vectors[place, axis]
                    ) * scale
                    by_pulls[i, before + np.uint64(axis)] = state[axis, i] = new
                    by_steady[i, axis] += new
                    moves[place, axis] = new - old

    # Within a sweep, a vector sees those before it after their moves, and the others before.
    moved, unmoved = np.empty((4, len(path))), np.empty((4, len(path)))
    for first in range(0, count, 4):
        for j in range(0, count, 4):
            if j <= first:
                _products(by_pulls, first, path, j, axes, moved)
            if j >= first:
                _products(by_pulls, first, path, j, 0, unmoved)
        for i in range(first, min(first + 4, count)):
            for j in range(count):
                if j != i:
                    half = (moved if j < i else unmoved)[i - first, j] / 2
                    by_couplings[free[i], free[j]] += half
                    by_couplings[free[j], free[i]] += half
    for j, row in enumerate(held):
        by_true = by_side = 0.0
        for i in range(count):
            half = inner(by_steady[i], vectors[row]) / 2
            by_couplings[free[i], row] = by_couplings[row, free[i]] = half
            by_true += across[i, j] * by_steady[i, 0]
            by_side += across[i, j] * inner(by_steady[i], sideways[row])
        if row:
            angle = pi * probabilities[row - 1]
            through = pi * (sin(angle) * by_true + cos(angle) * by_side)
            by_probabilities[row - 1] = cotangent[row - 1] + through
    return True
