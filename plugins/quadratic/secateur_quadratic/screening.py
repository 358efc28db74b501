"""Active sets that recur, tested and proved for a whole batch in one compiled call."""

from functools import cached_property

import numpy as np

import secateur as sc
from secateur import Status
from secateur.arrays import Array, Floats, Indices
from secateur.problems.linear import LinearData
from secateur.toolkit.kernels import lean_kernel

from .conditions import FREE, GAINS, LOWER, Lines, add_lines, curve, fill, judge
from .scaled import Scaled

#: Faces are remembered for problems of up to this many columns, and this many entries.
MAX_COLUMNS, MAX_ENTRIES = 400, 200_000
#: The most faces, and the most numbers in their inverses.
MAX_FACES, MAX_NUMBERS = 256, 2**22
#: An instance tries faces until that has taken this many multiplications.
PATIENCE = 200_000
#: An inverse costs many solves. None is made unless this share of about so many optima recurred.
RECURRING, WINDOW = 0.45, 32
_STATUS = np.array([Status.FAILED, Status.OPTIMAL], dtype=object)


def worth_screening(problem: sc.QuadraticProblem) -> bool:
    return problem.size <= MAX_COLUMNS and problem.A.nnz + problem.A.shape[0] <= MAX_ENTRIES


class KnownFaces:
    """The faces on which optima have lain twice, with the inverses of their equations."""

    def __init__(self, qp: Scaled) -> None:
        self.qp = qp
        self._seen: dict[bytes, int] = {}
        self._faces: list[tuple[Array, Floats]] = []
        self._new: list[Array] = []
        self._packed = self._pack()
        self._order = np.empty(0, np.int64)  # By their latest use.
        self._recurred = RECURRING

    def note(self, places: Array) -> None:
        """Count one more optimum on this face."""
        if len(self._seen) > 16 * MAX_FACES:
            self._seen.clear()
        key = places.tobytes()
        self._seen[key] = times = self._seen.get(key, 0) + 1
        self._recurred += ((times > 1) - self._recurred) / WINDOW
        if times == 2:
            self._new.append(places)
        if len(self._new) > MAX_FACES:
            self._seen.pop(self._new.pop(0).tobytes(), None)  # So that it can be queued again.

    @property
    def places(self) -> Array:
        return self._packed[0]

    def screen(self, data: LinearData, count: int) -> sc.Batch | None:
        """Return the proved answers, and `failed` for the other instances."""
        self._admit()
        if not self._faces:
            return None
        qp = self.qp
        x, multipliers = np.empty((count, qp.n)), np.empty((count, qp.n + qp.m))
        objective = np.full(count, np.nan)
        fields = tuple(_table(field) for field in (data.cost, *data.limits))
        size, faces = qp.n + qp.m, (*self._packed, self._order)
        room: tuple[Array, ...] = (
            *(np.empty((lines, size)) for lines in (3, 2, 3)),
            np.empty(size),
        )
        room += np.empty((2, size), np.int8), np.arange(len(self._order))
        _screen(*qp.lines, qp.stiffest, fields, *faces, x, multipliers, objective, room)
        settled = ~np.isnan(objective)
        self._recurred = 1 - (1 - self._recurred) * (1 - 1 / WINDOW) ** int(settled.sum())
        objective = objective / qp.weight + data.offset

        def solution(index: int) -> sc.Solution:
            if not settled[index]:
                return sc.Solution(Status.FAILED)
            return qp.optimum(float(objective[index]), x[index], multipliers[index])

        return sc.Batch(_STATUS[settled.view(np.int8)], objective, x, 0, solution)

    def _admit(self) -> None:
        """Invert the new faces, and drop those that have gone unused for longest."""
        if not self._new or self._recurred < RECURRING:
            return
        faces = [(places, self._inverse(places)) for places in self._new]
        faces += [self._faces[index] for index in self._order]
        sizes = np.cumsum([inverse.size + places.size for places, inverse in faces])
        count = min(int(np.searchsorted(sizes, MAX_NUMBERS)), MAX_FACES)
        for places, _ in faces[count:]:
            self._seen.pop(places.tobytes(), None)
        self._faces, self._new, self._order = faces[:count], [], np.arange(count)
        self._packed = self._pack()

    def _inverse(self, places: Array) -> Floats:
        qp = self.qp
        free, tight = (places[: qp.n] == FREE).nonzero()[0], places[qp.n :].nonzero()[0]
        lower = np.zeros((len(free) + len(tight),) * 2)  # Only that triangle is read.
        lower[: len(free), : len(free)] = self._dense_q[free[:, None], free]
        starts, columns, entries = qp.A.indptr, qp.A.indices, qp.A.data
        for line, i in zip(lower[len(free) :], tight.tolist(), strict=True):
            own = slice(starts[i], starts[i + 1])  # SciPy's indexing takes longer than the rest.
            line[: len(free)] = np.bincount(columns[own], entries[own], qp.n)[free]
        values, vectors = np.linalg.eigh(lower)
        large = abs(values) > 1e-14 * abs(values).max(initial=0.0)
        return np.ascontiguousarray(vectors[:, large] / values[large] @ vectors[:, large].T)

    @cached_property
    def _dense_q(self) -> Floats:
        return self.qp.Q if type(self.qp.Q) is np.ndarray else self.qp.Q.toarray()

    def _pack(self) -> tuple[Array, Indices, Indices, Floats, Indices]:
        """Lay the faces end to end: places, unknowns, inverses, and where each one's begin."""
        qp = self.qp
        places = np.array([face[0] for face in self._faces], np.int8).reshape(-1, qp.n + qp.m)
        unknown = (places == FREE) == (np.arange(qp.n + qp.m) < qp.n)
        sizes = np.r_[0, unknown.sum(axis=1)]
        inverses = np.concatenate([np.empty(0), *(face[1].ravel() for face in self._faces)])
        unknowns = np.ascontiguousarray(unknown.nonzero()[1])
        return places, unknowns, sizes.cumsum(), inverses, (sizes**2).cumsum()


def _table(field: Floats) -> Floats:
    table = np.ascontiguousarray(np.atleast_2d(field)).view()
    table.setflags(write=False)
    return table


@lean_kernel
def _screen(
    Q: Lines,
    A: Lines,
    units: Floats,
    weight: float,
    stiffest: float,
    fields: tuple[Floats, ...],
    places: Array,
    unknowns: Indices,
    starts: Indices,
    inverses: Floats,
    offsets: Indices,
    order: Indices,
    x: Floats,
    multipliers: Floats,
    objective: Floats,
    room: tuple[Array, ...],
) -> None:
    n, size = x.shape[1], multipliers.shape[1]
    numbers, point, sums, residual, marks, successor = room
    cost, row_lower, row_upper, lower, upper = fields
    last = order[0]
    for i in range(len(x)):
        sides = row_lower[i % len(row_lower)], row_upper[i % len(row_upper)]
        bounds = lower[i % len(lower)], upper[i % len(upper)]
        fill(units, weight, cost[i % len(cost)], *sides, *bounds, numbers)
        guess, spent, found = successor[last], 0, -1
        for rank in range(-1, len(order)):  # First the face that followed the last one before.
            face = guess if rank < 0 else order[rank]
            if rank >= 0 and face == guess:
                continue
            own = unknowns[starts[face] : starts[face + 1]]
            inverse = inverses[offsets[face] : offsets[face + 1]]
            _rest(numbers, places[face], n, point)
            for _ in range(2):  # The second step refines the first.
                _residual(Q, A, units, weight, numbers, places[face], own, point, sums, residual)
                if not _step(numbers, places[face], own, inverse, residual, n, point):
                    break
                faults, value = judge(
                    Q, A, units, weight, stiffest, numbers, point, marks, sums, 1.0
                )
                if not faults:
                    found, objective[i] = face, value
                if not faults or _off_face(places[face], marks[1]):
                    break
            spent += inverse.size + size
            if found >= 0 or spent > PATIENCE:
                break
        for j in range(n):
            x[i, j] = point[0, j] * units[0, j] if found >= 0 else np.nan
        if found >= 0:
            for v in range(size):
                multipliers[i, v] = point[1, v]
            successor[last], last, moved = found, found, found
            for rank in range(len(order)):
                order[rank], moved = moved, order[rank]
                if moved == found:
                    break


@lean_kernel
def _rest(numbers: Floats, places: Array, n: int, point: Floats) -> None:
    for v in range(point.shape[1]):
        point[1, v] = 0.0
    for j in range(n):
        point[0, j] = 0.0 if places[j] == FREE else numbers[1 if places[j] == LOWER else 2, j]


@lean_kernel
def _residual(
    Q: Lines,
    A: Lines,
    units: Floats,
    weight: float,
    numbers: Floats,
    places: Array,
    unknowns: Indices,
    point: Floats,
    sums: Floats,
    residual: Floats,
) -> None:
    """Find by how much the point misses the face's equations."""
    n = len(Q[0]) - 1
    curve(Q, units, weight, point[0, :n], sums)
    for v in range(n, point.shape[1]):
        sums[2, v] = -point[1, v]
    add_lines(A, sums[2, n:], sums[0, :n], sums[1, :n])
    starts, columns, entries = A
    for k in range(len(unknowns)):
        v = unknowns[k]
        if v < n:
            residual[k] = -sums[0, v] - numbers[0, v]
            continue
        residual[k] = numbers[1 if places[v] == LOWER else 2, v]
        for at in range(starts[v - n], starts[v - n + 1]):
            residual[k] -= entries[at] * point[0, columns[at]]


@lean_kernel
def _step(
    numbers: Floats,
    places: Array,
    unknowns: Indices,
    inverse: Floats,
    residual: Floats,
    n: int,
    point: Floats,
) -> bool:
    """Solve the face's equations. Return False as soon as a sign or a bound is clearly wrong."""
    for k in range(len(unknowns) - 1, -1, -1):
        v, step, line = unknowns[k], 0.0, inverse[k * len(unknowns) :]
        for other in range(len(unknowns)):
            step += line[other] * residual[other]
        if v >= n:
            point[1, v] -= step
            if point[1, v] * places[v] > 1e-9 and numbers[1, v] < numbers[2, v]:
                return False
        else:
            point[0, v] += step
            if not numbers[1, v] - 1e-9 <= point[0, v] <= numbers[2, v] + 1e-9:
                return False
    return True


@lean_kernel
def _off_face(places: Array, faults: Array) -> bool:
    """Whether a variable that the face leaves free is beyond a limit, which no refining mends."""
    off = False
    for v in range(len(places)):
        off |= (places[v] == FREE) & (faults[v] != 0) & (faults[v] != GAINS)
    return off
