"""A dynamic programme over the undominated (weight, weight, value) states of a knapsack.

Prices on the two capacities give each item a margin: its value less the price of its weights. Any
packing is worth at most the prices' bound, less the margins of the items in which it differs from
the packing that the prices suggest. So items are flipped in order of margin, a state is dropped
once the next flip would cost it more than it leads by, and most items are never reached.
"""

import threading

import numpy as np

from secateur.arrays import Array, Floats, Indices
from secateur.toolkit.kernels import hot_kernel, kernel

#: The states alive at once, and the flips recorded in all. Pages that are not used take no memory.
MAX_STATES, MAX_FLIPS = 2**20, 2**23
#: Halvings in the search for the ratio of two prices. Any prices give a true bound.
BISECTIONS = 6
#: A gain below this share of the bound is rounding error.
NOISE = 1e-14

_BASE, _GREEDY = -1, -2
_THREAD = threading.local()


def workspace() -> tuple[Floats, Array]:
    """Return room for two lists of (weight, weight, value, last flip), and for (item, previous).

    All the knapsacks of a thread share it, as there may be thousands.
    """
    if not hasattr(_THREAD, "space"):
        _THREAD.space = np.empty((2, MAX_STATES, 4)), np.empty((MAX_FLIPS, 2), dtype=np.int32)
    return _THREAD.space


@kernel
def _fractional(
    value: Floats, weights: Floats, room: Floats, items: Indices, mix: float
) -> tuple[float, float, float, Indices, int, float]:
    """Pack fractions into a mix of the two rows.

    Return the bound, both prices, the items best first, how many fit whole, and by how much the
    first row is fuller than the second.
    """
    per_first = 1 / room[0] if room[0] > 0 else 0.0
    per_second = 1 / room[1] if room[1] > 0 else 0.0
    a, b = (1 - mix) * per_first, mix * per_second
    burden = np.empty(len(items))
    for k, item in enumerate(items):
        burden[k] = (a * weights[0, item] + b * weights[1, item]) / value[item]
    order = items[np.argsort(burden)]
    left, bound, tilt = a * room[0] + b * room[1], 0.0, 0.0
    for count, item in enumerate(order):
        weight = a * weights[0, item] + b * weights[1, item]
        share = left / weight if weight > left else 1.0
        bound += share * value[item]
        tilt += share * (weights[0, item] * per_first - weights[1, item] * per_second)
        if weight > left:
            price = value[item] / weight
            return bound, a * price, b * price, order, count, tilt
        left -= weight
    return bound, 0.0, 0.0, order, len(order), tilt


@kernel
def _prices(
    value: Floats, weights: Floats, room: Floats, items: Indices
) -> tuple[float, float, float, Indices, int, float]:
    """Return the `_fractional` packing with the lowest bound."""
    if room[1] == 0:
        return _fractional(value, weights, room, items, 0.0)
    mix, step = 0.5, 0.25
    best = latest = _fractional(value, weights, room, items, mix)
    for _ in range(BISECTIONS):
        mix += -step if latest[5] > 0 else step
        step /= 2
        latest = _fractional(value, weights, room, items, mix)
        if latest[0] < best[0]:
            best = latest
    return best


@kernel
def _greedy(value: Floats, weights: Floats, room: Floats, order: Indices, x: Floats) -> float:
    first = second = total = 0.0
    for item in order:
        if first + weights[0, item] <= room[0] and second + weights[1, item] <= room[1]:
            first, second = first + weights[0, item], second + weights[1, item]
            total += value[item]
            x[item] = 1.0
    return total


@kernel
def _without_rewards(value: Floats, weights: Floats, room: Floats, items: Indices) -> Floats:
    """Lower the values that drown the others, if that provably leaves the best packing as it is."""
    large = value[items] > 1e-6 * value[items].max()
    rewarded, enough = items[large], 2 * value[items[~large]].sum()
    if weights[0][rewarded].sum() > room[0] or weights[1][rewarded].sum() > room[1]:
        return value
    # They fit together, so all are packed if each is worth more than the others' sum.
    return np.minimum(value, enough) if value[rewarded].min() > enough else value


@kernel
def _pack(
    value: Floats, weights: Floats, room: Floats, x: Floats, most: int, lists: Floats, flips: Array
) -> int:
    """Write the best packing into a zeroed `x`. Return the work, or -1 if it would be too much."""
    items, count = np.empty(len(value), np.int64), 0
    for item in range(len(value)):
        items[count] = item
        count += (value[item] > 0) & (weights[0, item] <= room[0]) & (weights[1, item] <= room[1])
    least, largest = np.inf, 0.0
    for item in items[:count]:
        least, largest = min(least, value[item]), max(largest, value[item])
    if least < 1e-9 * largest:
        value = _without_rewards(value, weights, room, items[:count])
    bound, price, other_price, order, packed, _ = _prices(value, weights, room, items[:count])
    if not np.isfinite(bound + price + other_price):
        return -1
    best, best_flip, noise = _greedy(value, weights, room, order, x), _GREEDY, NOISE * bound

    margin, places, open_count = np.empty(count), items, 0
    first = second = total = spare_first = spare_second = 0.0
    for place, item in enumerate(order):
        size = abs(value[item] - price * weights[0, item] - other_price * weights[1, item])
        is_open = bound - size > best + noise
        if is_open:
            # Among items without a margin, those near the last one packed go first, from both
            # sides in turn. That soon fills the capacity where values are the weights.
            tied = -1 / (1 + abs(place - packed))
            margin[open_count], places[open_count] = size if size > noise else tied, place
            open_count += 1
        if place < packed:
            first, second = first + weights[0, item], second + weights[1, item]
            total += value[item]
            if is_open:  # The weight that later flips can still take out.
                spare_first += weights[0, item]
                spare_second += weights[1, item]
    turns = np.argsort(margin[:open_count])
    old, new = lists[0], lists[1]
    old[0, 0], old[0, 1], old[0, 2], old[0, 3] = first, second, total, _BASE
    alive, flipped, work = 1, 0, len(value)

    for turn in range(open_count):
        work += alive
        if work > most or 2 * alive > len(new) or flipped + alive > len(flips):
            return -1
        place = places[turns[turn]]
        item, sign = order[place], -1.0 if place < packed else 1.0
        add_first, add_second = sign * weights[0, item], sign * weights[1, item]
        add_value = sign * value[item]
        if place < packed:
            spare_first, spare_second = spare_first + add_first, spare_second + add_second
        next_margin = max(margin[turns[turn + 1]], 0.0) if turn + 1 < open_count else np.inf
        # Merge the states as they are with the same states flipped, lightest first.
        plain = changed = kept = 0
        last_second, last_total = np.inf, -np.inf
        while plain < alive or changed < alive:
            flip = plain == alive
            if not flip and changed < alive:
                ahead = old[plain, 0] - (old[changed, 0] + add_first)
                flip = ahead > 0 or (ahead == 0 and old[changed, 1] + add_second < old[plain, 1])
            source = changed if flip else plain
            first, second, total = old[source, 0], old[source, 1], old[source, 2]
            if flip:
                first, second, total = first + add_first, second + add_second, total + add_value
            changed, plain = changed + flip, plain + (not flip)
            if second >= last_second and total <= last_total:
                continue
            last_second, last_total = second, total
            over_first, over_second = first - room[0], second - room[1]
            record = total > best and over_first <= 0 and over_second <= 0
            hope = total - price * over_first - other_price * over_second - next_margin
            mendable = over_first <= spare_first + NOISE * first and (
                over_second <= spare_second + NOISE * second
            )
            keep = mendable and hope > best + noise
            latest = int(old[source, 3])
            if flip and (record or keep):
                flips[flipped, 0], flips[flipped, 1] = item, latest
                latest = flipped
                flipped += 1
            if record:
                best, best_flip = total, latest
            if keep:
                new[kept, 0], new[kept, 1], new[kept, 2] = first, second, total
                new[kept, 3] = latest
                kept += 1
        old, new, alive = new, old, kept
        if not alive:
            break

    if best_flip != _GREEDY:
        for place, item in enumerate(order):
            x[item] = place < packed
        while best_flip != _BASE:
            item, best_flip = flips[best_flip, 0], flips[best_flip, 1]
            x[item] = 1 - x[item]
    return work


@hot_kernel
def pack_all(
    values: Floats,
    weights: Floats,
    rooms: Floats,
    x: Floats,
    done: int,
    most: int,
    lists: Floats,
    flips: Array,
) -> tuple[int, int]:
    """Pack instances from number `done` until about `most` work is spent.

    One row of `values` or `rooms` serves all. Return the next instance, and the work or -1.
    """
    work = 0
    while done < len(x) and work <= most:
        value, room = values[done % len(values)], rooms[done % len(rooms)]
        more = _pack(value, weights, room, x[done], most, lists, flips)
        if more < 0:
            return done, -1
        done, work = done + 1, work + more
    return done, work
