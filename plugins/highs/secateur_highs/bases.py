"""Bases of the small LP that keep coming back. Testing one is far cheaper than a call to HiGHS.

A basis lists the members that are not where the reference has them: columns that are basic or at
their other bound, and rows that are tight. While the costs stay, each basis bounds the optimum
from below, and only the best bound can be optimal. While the limits stay, each gives a feasible
point, and only the cheapest can be. So one test is usually enough, however many are known.
"""

from typing import Any, NamedTuple

import numpy as np

from secateur.arrays import Array, Floats, Indices, Mask
from secateur.toolkit.kernels import hot_kernel

from .elimination import FAR
from .model import AT_LOWER, AT_UPPER, BASIC
from .sparse import allocating, helper

#: The most numbers in the dense tableau, tight rows in a basis, bases, and entries in all bases.
MAX_TABLEAU, MAX_TIGHT, MAX_BASES, MAX_ENTRIES = 2**19, 64, 4096, 2**19
#: The arithmetic that any instance may spend on tests, besides the reference and the latest basis.
TEST_BUDGET = 20_000
#: Where costs are equal, many bases tie. Testing them draws on savings, up to the arithmetic of a
#: short run of HiGHS. A success earns that run; each search earns an allowance; savings have a cap.
RUN, ALLOWANCE, MOST_SAVED = 300_000, 1500, 2_400_000
#: A basis with a smaller pivot than this is too close to singular to rely on.
LEAST_PIVOT = 1e-7
#: Which numbers an instance has moved. It decides how bases are ranked.
COSTS, LIMITS = 1, 2
#: The places in `Bases.counters`.
COUNT, CLOCK, LATEST, PICKED, SAVED = range(5)


class Members(NamedTuple):
    """The small LP of one instance, and its answer.

    Attributes:
        moving, bounded: The variables that are its columns, and its rows.
        room, sides: How far those may move down and up from the reference.
        reduced: The cost of its columns.
        steps, multipliers: Its primal and dual solution.
        noise: The rounding error to expect in those two.
        varied: Whether a column's room has ever changed.
    """

    moving: Indices
    bounded: Indices
    room: Floats
    sides: Floats
    reduced: Floats
    steps: Floats
    multipliers: Floats
    noise: Floats
    varied: Mask


class Bases(NamedTuple):
    """The tableau by columns, and the bases end to end. Basis 0 is the reference, and is empty.

    An entry has its `member` (column q, or row -1 - i) and `place`, and the `step` that it had
    when the basis was found. A basis's bound is its `constant` plus terms, also end to end: each
    is a `price` times a moving limit, whose `_number` is in `limit`. `used` is when a basis last
    served, or -1 if it is void.
    """

    tableau: Floats
    start: Indices
    member: Indices
    place: Array
    step: Floats
    first_term: Indices
    limit: Array
    price: Floats
    constant: Floats
    used: Indices
    counters: Indices

    @classmethod
    def empty(cls, bases: int = MAX_BASES, entries: int = MAX_ENTRIES) -> "Bases":
        return cls(
            tableau=np.empty((0, 0)),
            start=np.zeros(bases + 1, np.int64),
            member=np.empty(entries, np.int64),
            place=np.empty(entries, np.int8),
            step=np.empty(entries),
            first_term=np.zeros(bases + 1, np.int64),
            limit=np.empty(entries, np.uint32),
            price=np.empty(entries),
            constant=np.zeros(bases),
            used=np.zeros(bases, np.int64),
            counters=np.array([1, 0, 0, 0, 0]),
        )

    def halve(self) -> None:
        """Drop the half that has served least recently. The rest are numbered anew."""
        count = self.counters[COUNT]
        stays = self.used[:count] > max(np.median(self.used[:count]), -1)
        stays[0] = True
        count = np.count_nonzero(stays)
        for start, *lists in (
            (self.start, self.member, self.place, self.step),
            (self.first_term, self.limit, self.price),
        ):
            lengths = np.diff(start[: len(stays) + 1])
            entries = stays.repeat(lengths).nonzero()[0]
            for array in lists:
                array[: len(entries)] = array[entries]
            start[1 : count + 1] = lengths[stays].cumsum()
        for array in (self.constant, self.used):
            array[:count] = array[: len(stays)][stays]
        self.counters[[COUNT, LATEST, PICKED]] = count, 0, 0


@helper
def _rest(limits: Floats, member: int, place: int) -> float:
    limit = limits[1 if place == AT_UPPER else 0, member]
    return limit if abs(limit) < FAR else 0.0


@helper
def _number(member: int, place: int) -> int:
    """Number the limit at which a member rests, in a way that new members do not upset."""
    return (4 * member if member >= 0 else -2 - 4 * member) + (place == AT_UPPER)


@allocating
def _rank(bases: Bases, members: Members, moved: int, first: int, scores: Floats) -> None:
    """Score bases from the `first` on: by their bound if only limits moved, else by their cost."""
    _, start, member, _, step, first_term, limit, price, constant, used, _ = bases
    room, sides, reduced = members.room, members.sides, members.reduced
    limits = np.empty(4 * max(room.shape[1], sides.shape[1]))
    for place in range(AT_LOWER, AT_UPPER + 1 if moved == LIMITS else 0):
        for q in range(room.shape[1]):
            limits[_number(q, place)] = _rest(room, q, place)
        for i in range(sides.shape[1]):
            limits[_number(-1 - i, place)] = _rest(sides, i, place)
    for k in range(first, first + len(scores)):
        total = 0.0
        if moved == LIMITS:
            total = constant[k]
            for e in range(np.uint64(first_term[k]), np.uint64(first_term[k + 1])):
                total += price[e] * limits[limit[e]]
        else:
            for e in range(start[k], start[k + 1]):
                total -= step[e] * reduced[member[e]] if member[e] >= 0 else 0.0
        scores[k - first] = total if used[k] >= 0 else -np.inf


@helper
def _invert(matrix: Floats, size: int) -> bool:
    """Turn `[M | I]` into `[I | inverse]`, for the leading `size` rows. False if M is singular."""
    for p in range(size):
        best = p
        for r in range(p + 1, size):
            best = r if abs(matrix[r, p]) > abs(matrix[best, p]) else best
        pivot = matrix[best, p]
        if not abs(pivot) > LEAST_PIVOT:
            return False
        for c in range(2 * size):
            matrix[best, c], matrix[p, c] = matrix[p, c], matrix[best, c] / pivot
        for r in range(size):
            factor = matrix[r, p]
            if r != p and factor != 0.0:
                for c in range(2 * size):
                    matrix[r, c] -= factor * matrix[p, c]
    return True


@helper
def _within(values: Floats, limits: Floats, noise: float) -> bool:
    fits = True
    for q in range(len(values)):
        fits &= (limits[0, q] - noise <= values[q]) & (values[q] <= limits[1, q] + noise)
    return fits


@allocating
def _is_optimal(bases: Bases, basis: int, members: Members) -> bool:
    """Test a basis, and fill in its steps and multipliers. Prices choose each column's bound."""
    _, _, room, sides, reduced, steps, multipliers, noise, _ = members
    tableau, first, last = bases.tableau, bases.start[basis], bases.start[basis + 1]
    lists = np.empty((3, last - first), np.int64)
    basic, tight, tight_place, size, rows = lists[0], lists[1], lists[2], 0, 0
    steps[:] = 0.0
    multipliers[:] = 0.0
    for e in range(first, last):
        q, place = bases.member[e], bases.place[e]
        if q < 0:
            tight[rows], tight_place[rows], rows = -1 - q, place, rows + 1
        elif place == BASIC:
            basic[size], size = q, size + 1
        else:
            steps[q] = _rest(room, q, place)
    square = np.zeros((size, 2 * size))
    for c in range(size):
        square[c, size + c] = 1.0
        for r in range(size):
            square[c, r] = tableau[basic[c], tight[r]]
    if not _invert(square, size):
        return False
    for r in range(size):
        for c in range(size):
            multipliers[tight[r]] += square[r, size + c] * reduced[basic[c]]
    activity = np.zeros(len(multipliers))
    for q in range(len(steps)):
        price = reduced[q]
        for r in range(size):
            price -= tableau[q, tight[r]] * multipliers[tight[r]]
        if abs(price) > noise[1]:
            steps[q] = room[0 if price > 0.0 else 1, q]
            if abs(steps[q]) >= FAR:
                return False
    for c in range(size):
        steps[basic[c]] = 0.0
    for q in range(len(steps)):
        if steps[q] != 0.0:
            for i in range(len(activity)):
                activity[i] += steps[q] * tableau[q, i]
    for r in range(size):
        i, price = tight[r], multipliers[tight[r]]
        side = _rest(sides, i, tight_place[r])
        if abs(price) > noise[1]:
            side = sides[0 if price > 0.0 else 1, i]
            if abs(side) >= FAR:
                return False
        for c in range(size):
            steps[basic[c]] += square[r, size + c] * (side - activity[i])
    if not _within(steps, room, noise[0]):
        return False
    for c in range(size):
        for i in range(len(activity)):
            activity[i] += steps[basic[c]] * tableau[basic[c], i]
    return _within(activity, sides, noise[0])


@helper
def _test_cost(bases: Bases, basis: int, members: Members) -> int:
    first, last, tight = bases.start[basis], bases.start[basis + 1], 0
    while first + tight < last and bases.member[first + tight] < 0:
        tight += 1
    pricing, moving = (tight + 4) * len(members.steps), (last - first) * len(members.multipliers)
    return 500 + 2 * tight**3 + pricing + moving


@helper
def _reference_is_optimal(members: Members) -> bool:
    _, _, room, sides, reduced, steps, multipliers, noise, _ = members
    steps[:] = 0.0
    multipliers[:] = 0.0
    for q in range(len(reduced)):
        gains_down = reduced[q] > noise[1] and room[0, q] < 0.0
        if gains_down or (reduced[q] < -noise[1] and room[1, q] > 0.0):
            return False
    return _within(steps, room, noise[0]) and _within(multipliers, sides, noise[0])


@helper
def recall(bases: Bases, members: Members, moved: int) -> int:
    """Return a known basis that is optimal, with its steps and multipliers filled in; or -1."""
    bases.counters[CLOCK] += 1
    bases.counters[PICKED] = 0
    if _reference_is_optimal(members):
        return 0
    return _search(bases, members, moved) if len(bases.tableau) else -1


@allocating
def _search(bases: Bases, members: Members, moved: int) -> int:
    counters, basis = bases.counters, bases.counters[LATEST]
    if moved == COSTS or not _is_optimal(bases, basis, members):
        count, best = counters[COUNT], -np.inf
        scores, hopeful, left = np.empty(count), np.empty(count, np.int64), 0
        _rank(bases, members, moved, np.int64(0), scores)  # A literal would be compiled apart.
        for score in scores:
            best = max(best, score)
        least = best - 1e-9 * abs(best) - members.noise[1] if moved != COSTS | LIMITS else -1e300
        if moved != COSTS:
            scores[basis] = -np.inf
        for k in range(count):
            hopeful[left], left = k, left + (scores[k] >= least)
        spent, found, deep = 0, False, False
        while left and not found and spent <= TEST_BUDGET + min(counters[SAVED], RUN):
            basis, left = _take_best(hopeful[:left], scores), left - 1
            counters[PICKED] = counters[PICKED] or basis
            found, deep = _is_optimal(bases, basis, members), spent > TEST_BUDGET
            spent += 4 * left + _test_cost(bases, basis, members)
        gain = deep * (RUN * found + TEST_BUDGET - spent) + ALLOWANCE
        counters[SAVED] = min(max(counters[SAVED] + gain, 0), MOST_SAVED)
        if not found:
            return -1
    counters[LATEST], bases.used[basis] = basis, counters[CLOCK]
    return basis


@helper
def _take_best(hopeful: Indices, scores: Floats) -> int:
    """Return the best of these bases, and among ties the last. The rest close the gap."""
    at = 0
    for other in range(1, len(hopeful)):
        at = other if scores[hopeful[other]] >= scores[hopeful[at]] else at
    best = hopeful[at]
    for other in range(at + 1, len(hopeful)):
        hopeful[other - 1] = hopeful[other]
    return int(best)


@hot_kernel
def learn(bases: Bases, members: Members, places: Array, reference: Array, moved: int) -> bool:
    """Add the basis of a run, whose answer is in `members`. False if there is no space."""
    moving, bounded, _, _, reduced, steps, multipliers, noise, varied = members
    counters, tableau = bases.counters, bases.tableau
    count = counters[COUNT]
    tight: Any = np.empty(len(bounded), np.int64)
    size = 0
    for i in range(len(bounded)):
        tight[size], size = i, size + (places[bounded[i]] != BASIC)
    tight = tight[:size]
    if len(tight) > MAX_TIGHT:
        return True
    e, t = bases.start[count], bases.first_term[count]
    if count == len(bases.used) or e + len(moving) + len(tight) > len(bases.member):
        return False
    for i in tight:
        place = AT_UPPER if multipliers[i] < -noise[1] else places[bounded[i]]
        place = AT_LOWER if multipliers[i] > noise[1] else place
        bases.member[e], bases.place[e], bases.step[e], e = -1 - i, place, 0.0, e + 1
        bases.limit[t], bases.price[t], t = _number(-1 - i, place), multipliers[i], t + 1
    basic, constant = 0, 0.0
    for q in range(len(moving)):
        place, price = places[moving[q]], reduced[q]
        for i in tight:
            price -= tableau[q, i] * multipliers[i]
        if place == BASIC:
            price, basic = 0.0, basic + 1
        elif abs(price) > noise[1]:  # A fixed column too gets the place that it would keep.
            place = AT_LOWER if price > 0.0 else AT_UPPER
        if place != reference[moving[q]]:
            bases.member[e], bases.place[e], bases.step[e], e = q, place, steps[q], e + 1
            if not varied[q]:
                constant += price * steps[q]
            elif price != 0.0:
                bases.limit[t], bases.price[t], t = _number(q, place), price, t + 1
    if basic == len(tight):
        bases.start[count + 1], bases.first_term[count + 1], bases.constant[count] = e, t, constant
        bases.used[count], picked = counters[CLOCK], counters[PICKED]
        counters[COUNT], counters[LATEST] = count + 1, count
        # One that outranks the optimum is out of date, and would hide the right ones again.
        scores = np.empty(2)
        _rank(bases, members, moved, count, scores[:1])
        _rank(bases, members, moved, picked, scores[1:])
        if picked and moved != COSTS | LIMITS and scores[1] > scores[0] + 1e-9 * abs(scores[0]):
            bases.used[picked] = -1
    return True
