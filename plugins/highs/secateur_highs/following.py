"""Bringing a loaded model over to another LP, with its basis."""

from typing import Any

import numpy as np

import secateur as sc
from secateur.arrays import Array, Indices, Mask

from . import BASES, starts
from .model import Model
from .scaled import ScaledLp

#: With more changed entries than this many, plus this share of all, loading anew is quicker.
FEW_ENTRIES, FEW_SHARE = 16, 0.02


def send_entries(model: Model, lp: ScaledLp, marked: Mask) -> bool:
    """Send the changed entries of a matrix that has kept its pattern, if they are few."""
    A = lp.problem.A
    if np.count_nonzero(marked) > FEW_ENTRIES + FEW_SHARE * len(A.data):
        return False
    changed = marked.nonzero()[0]
    rows, columns = A.indptr.searchsorted(changed, "right") - 1, A.indices[changed]
    model.set_entries(rows.tolist(), columns.tolist(), lp.entries[changed].tolist())
    return True


def send_lines(model: Model, old: ScaledLp, new: ScaledLp, change: sc.Change) -> bool:
    """Delete and append rows and columns, if that is all that has happened to the matrix."""
    assert change.rows is not None and change.columns is not None
    rows, columns = _survivors(change.rows), _survivors(change.columns)
    if rows is None or columns is None:
        return False
    A, m, n, dropped = new.A, len(rows), len(columns), old.A
    if m < old.m or n < old.n:
        dropped = dropped[rows][:, columns]
    end = A.indptr[m]
    entries, indices, lengths = A.data[:end], A.indices[:end], A.indptr[: m + 1]
    added = (indices >= n).nonzero()[0] if n < new.n else np.empty(0, np.intp)
    if len(added):
        entries, indices = np.delete(entries, added), np.delete(indices, added)
        lengths = lengths - added.searchsorted(lengths)
    pairs = zip((entries, indices, lengths), _parts(dropped), strict=True)
    if not all(np.array_equal(*pair) for pair in pairs):
        return False
    model.delete(_others(rows, old.m), _others(columns, old.n))
    lower, upper = new.own_limits
    if n < new.n:
        added = added[A.indices[added].argsort(kind="stable")]
        first = A.indices[added].searchsorted(np.arange(n, new.n))
        by_column = first, A.indptr.searchsorted(added, "right") - 1, A.data[added]
        model.add_columns(by_column, lower[n : new.n], upper[n : new.n])
    if m < new.m:
        by_row = A.indptr[m:-1] - end, A.indices[end:], A.data[end:]
        model.add_rows(by_row, lower[new.n + m :], upper[new.n + m :])
    return True


def reload(model: Model, new: ScaledLp, change: sc.Change) -> None:
    """Load the LP whole, and start it from what is left of the basis."""
    basis = model.highs.getBasis()
    model.load_limited(new.A, new.own_limits)
    if basis.valid and change.rows is None:
        model.start_from(basis)
    elif basis.valid:
        memory = sc.Memory()
        memory.arrays = starts.Start(basis).to_arrays()
        memory.follow(change, BASES)
        if carried := starts.remembered(memory, (new.m, new.n)):
            model.start_from(carried)


def carried(places: Any, change: sc.Change) -> Array | None:
    """Return each variable's place after a change, if `places` is an array of those before it."""
    if not isinstance(places, np.ndarray):
        return None
    if change.rows is None:
        return places
    memory = sc.Memory()
    memory.arrays["basis"] = places
    memory.follow(change, BASES)
    return memory.arrays.get("basis")


def _survivors(sources: Indices) -> Indices | None:
    """Return the old positions that stay; None unless they are in order, before all new ones."""
    stay = sources[: np.count_nonzero(sources >= 0)]
    return stay if not len(stay) or (stay[0] >= 0 and (stay[1:] > stay[:-1]).all()) else None


def _others(stay: Indices, count: int) -> Array:
    return np.delete(np.arange(count, dtype=np.int32), stay) if len(stay) < count else stay[:0]


def _parts(A: Any) -> tuple[Array, Array, Array]:
    return A.data, A.indices, A.indptr
