"""Projected gradient ascent on the multilinear extension of coverage, less gamma * |x|^2."""

import numpy as np

import secateur as sc
from secateur.arrays import Floats
from secateur.toolkit.kernels import inner, kernel, ordered_kernel

from .rows import Rows, entry, span

NEARLY_ZERO = sc.Coverage.NEARLY_ZERO
#: A point is stationary once a projected step of natural length moves no entry by more.
TOLERANCE = 1e-11
#: Ridges and stiff corners cannot meet that, so after so many evaluations it loosens, up to a cap.
PATIENCE, LOOSEST = 250, 1e-5
MAX_EVALUATIONS = 50_000
#: A step must improve on a running mean of the values, which keeps this much of its past.
INERTIA = 0.5
#: The longest step, in natural lengths. Longer ones would lose digits in the projection.
MAX_STRIDE = 1e4
#: Once steps are this short, unused items are passed over, until the last check of stationarity.
SETTLED = 1e-2


@kernel
def ascend(
    rows: Rows, weights: Floats, size: int, budget: int, gamma: float
) -> tuple[Floats, bool, bool, int]:
    """Climb from zero with Barzilai-Borwein steps.

    Return the point, whether it is stationary, whether the budget binds, and the evaluations.
    """
    x, trial, slope, new_slope = np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size)
    uncovered = np.empty(len(weights))
    mean = _value(rows, weights, gamma, x, uncovered)
    _slope(rows, gamma, x, uncovered, True, slope)
    step, evaluations, all_items = np.inf, 1, True
    while evaluations < MAX_EVALUATIONS:
        scale = 2 * gamma
        for item in range(size):
            scale = max(scale, abs(slope[item]))
        binds = _project(x, slope, 1 / scale, budget, trial)
        distance = 0.0
        for item in range(size):
            distance = max(distance, abs(trial[item] - x[item]))
        if distance <= min(TOLERANCE * max(evaluations / PATIENCE, 1.0) ** 4, LOOSEST):
            if all_items:
                return trial, True, binds, evaluations
            all_items = True
            _slope(rows, gamma, x, uncovered, all_items, slope)
            continue

        step = min(step, (MAX_STRIDE if evaluations > 1 else 1.0) / scale)
        while True:
            _project(x, slope, step, budget, trial)
            value = _value(rows, weights, gamma, trial, uncovered)
            evaluations += 1
            promised = 0.0
            for item in range(size):
                promised += slope[item] * (trial[item] - x[item])
            # Near the end, improvements are smaller than the value's rounding error.
            if (
                value - mean >= 1e-4 * promised - 1e-12 * abs(mean)
                or evaluations >= MAX_EVALUATIONS
            ):
                break
            step /= 4
        all_items = distance > SETTLED or evaluations > PATIENCE
        _slope(rows, gamma, trial, uncovered, all_items, new_slope)
        length = bend = 0.0
        for item in range(size):
            move = trial[item] - x[item]
            length += move * move
            if all_items or trial[item] > 0:
                bend += move * (slope[item] - new_slope[item])
        step = length / bend if bend > 0 else 4 * step
        x, trial, slope, new_slope = trial, x, new_slope, slope
        mean = INERTIA * mean + (1 - INERTIA) * value
    return x, False, False, evaluations


@kernel
def _value(rows: Rows, weights: Floats, gamma: float, x: Floats, uncovered: Floats) -> float:
    """Return the penalised objective less the total weight, and fill in `uncovered`."""
    for index in range(len(weights)):
        uncovered[index] = weights[index]
    for item in range(len(x)):
        share = x[item]
        if share > 0:
            start, count = span(rows, item)
            for offset in range(count):
                target, chance = entry(rows, start, offset)
                uncovered[target] *= max(1 - share * chance, NEARLY_ZERO)
    return -uncovered.sum() - gamma * inner(x, x)


@kernel
def _slope(
    rows: Rows, gamma: float, x: Floats, uncovered: Floats, all_items: bool, slope: Floats
) -> None:
    """Fill in `slope`. Unless `all_items`, unused ones get zero, which keeps them unused."""
    for item in range(len(x)):
        start, count = span(rows, item)
        share, total = x[item], 0.0
        if share > 0:
            for offset in range(count):
                target, chance = entry(rows, start, offset)
                total += chance * uncovered[target] / max(1 - share * chance, NEARLY_ZERO)
        elif all_items:
            for offset in range(count):
                target, chance = entry(rows, start, offset)
                total += chance * uncovered[target]
        slope[item] = total - 2 * gamma * share


@ordered_kernel
def _project(x: Floats, slope: Floats, step: float, budget: int, result: Floats) -> bool:
    """Project `x + step * slope` onto 0 <= x <= 1, sum(x) <= budget. Say if the budget binds.

    The projection lowers every entry by one shift, which a bracketed Newton search finds.
    """
    shift = low = 0.0
    high = 1 + step * max(slope.max(), 0.0)
    for _ in range(200):
        excess, free = -float(budget), 0
        for item in range(len(x)):
            result[item] = share = min(max(x[item] + step * slope[item] - shift, 0.0), 1.0)
            excess += share
            free += 0 < share < 1
        if (shift == 0 and excess <= 0) or abs(excess) <= 1e-15 * (budget + free * (1 + shift)):
            break
        low, high = (shift, high) if excess > 0 else (low, shift)
        newton = shift + excess / max(free, 1)
        shift = newton if free and low < newton < high else (low + high) / 2
    return shift > 0
