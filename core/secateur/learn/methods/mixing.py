"""The best mixture of a few decisions: the inner step of `frank_wolfe`."""

import numpy as np

from ...arrays import Floats, Indices
from ...toolkit.kernels import inner, kernel


@kernel
def _on_plane(gram: Floats, used: Indices, linear: Floats, total: float) -> Floats:
    """Minimise `w @ gram @ w / 2 + linear @ w` over the used weights, which sum to `total`."""
    size = len(used)
    system, side = np.ones((size + 1, size + 1)), np.full(size + 1, total)
    for i in range(size):
        for j in range(size):
            system[i, j] = gram[used[i], used[j]]
        system[i, i] += 1e-12 * (1 + system[i, i])
        side[i] = linear[used[0]] - linear[used[i]]
    system[size, size] = 0.0
    return np.linalg.solve(system, side)[:size]


@kernel
def _reweigh(gram: Floats, linear: Floats, weight: Floats, slot: int) -> None:
    """Move to the best mixture of the used slots and a new one, freeing any that reach zero."""
    weight[slot] = 1e-300
    while True:
        used = weight.nonzero()[0]
        goal = _on_plane(gram, used, linear, 1.0)
        step, blocking = 1.0, -1
        for i in range(len(used)):
            if goal[i] < 0 and weight[used[i]] / (weight[used[i]] - goal[i]) < step:
                step, blocking = weight[used[i]] / (weight[used[i]] - goal[i]), used[i]
        for i in range(len(used)):
            weight[used[i]] = max(weight[used[i]] + step * (goal[i] - weight[used[i]]), 0.0)
        if blocking < 0:
            return
        weight[blocking] = 0.0


@kernel
def admit(
    slopes: Floats,
    objectives: Floats,
    grams: Floats,
    weights: Floats,
    means: Floats,
    rows: Indices,
    new_slopes: Floats,
    new_objectives: Floats,
    strength: float,
    tolerance: float,
) -> tuple[Indices, bool]:
    """Offer each of these rows a new decision, and update its weights and mean slope.

    Return the slot that each took, or -1 if it gains nothing; and whether any row is now full.
    """
    slots, full = np.full(len(rows), -1), False
    for q in range(len(rows)):
        row, new = rows[q], new_slopes[q]
        weight, mean, gram = weights[row], means[row], grams[row]
        gain = (inner(weight, objectives[row]) - new_objectives[q]) / strength
        if weight.any() and gain + inner(mean, mean) - inner(mean, new) <= tolerance:
            continue
        slot = weight.argmin()
        objectives[row, slot] = new_objectives[q]
        for j in range(len(new)):
            slopes[row, slot, j] = new[j]
        gram[slot, slot] = inner(new, new)
        for other in weight.nonzero()[0]:
            gram[slot, other] = gram[other, slot] = inner(slopes[row, other], new)
        _reweigh(gram, objectives[row] / strength, weight, slot)
        mean[:] = 0.0
        for other in weight.nonzero()[0]:
            for j in range(len(mean)):
                mean[j] += weight[other] * slopes[row, other, j]
        slots[q] = slot if weight[slot] else -1
        full |= bool(weight.all())
    return slots, full


@kernel
def differentiate(grams: Floats, weights: Floats, gains: Floats) -> Floats:
    """Return the change of weights, summing to zero, that best follows each row's `gains`."""
    shifts = np.zeros_like(weights)
    for row in range(len(weights)):
        used = weights[row].nonzero()[0]
        shift = _on_plane(grams[row], used, -gains[row], 0.0)
        for i in range(len(used)):
            shifts[row, used[i]] = shift[i]
    return shifts
