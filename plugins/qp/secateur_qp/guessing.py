"""Guesses of the optimal face from PIQP, for a projection that the quick corrections missed."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from secateur.arrays import Floats
from secateur.toolkit.scaling import equilibrate

from .interior import Interior
from .polishing import Guess
from .polyhedron import Limits

#: PIQP is stopped at each of these in turn.
TOLERANCES = (1e-6, 1e-9, 1e-12)
#: Its answer is then magnified this often. A distance of this many times its error is far.
ZOOMS, FAR = 3, 1e3


def guesses(A: sparse.csc_array, point: Floats, limits: Limits) -> Iterator[tuple[Guess, int]]:
    """Yield faces that may be optimal, each with the iterations that it took."""
    for finely in (False, True):
        for by_row, by_column in _units(A):
            even, scaled = _scaled(A, limits, by_row, by_column)
            model = Interior(even, point * by_column, scaled, by_column**2)
            before = near = None
            if finely:  # Less regularisation resolves more, but is less stable.
                model.settings.reg_lower_limit = 1e-14
                model.settings.reg_finetune_lower_limit = 1e-18
            for tolerance in TOLERANCES:
                solved = model.solve(tolerance)
                y, pressures = model.multipliers() * by_row, model.pressures()
                # The pressure on a tight limit grows with the accuracy, in any units (Tapia).
                if before is not None:
                    yield Guess(y, _pressed(pressures, before)), 0
                yield Guess(y, _pressed(pressures, 1.0)), model.iterations
                if not solved:
                    break
                before, near = pressures, (model.x * by_column, y)
            if near is not None:
                yield from _zoomed(A, point, limits, *near)


def _zoomed(
    A: sparse.csc_array, point: Floats, limits: Limits, x: Floats, y: Floats
) -> Iterator[tuple[Guess, int]]:
    """Yield the faces found by solving for what a rough answer lacks, magnified to size 1.

    Limits that press hard become equations, and distant ones are left out. That shows how limits
    settle that are all but tied.
    """
    rows, (lower, upper) = len(y), limits.stacked()
    for _ in range(ZOOMS):
        multipliers, value = np.r_[y, x - point - A.T @ y], np.r_[A @ x, x]
        unit = abs((value - multipliers).clip(lower, upper) - value).max()
        firm = (abs(multipliers) > FAR * unit) | (lower == upper)
        at, moving = np.where(multipliers > 0, lower, upper), ~firm[rows:]
        if not (0 < unit < np.inf and moving.any() and np.isfinite(at[firm]).all()):
            return
        x, y = np.where(moving, x, at[rows:]), y * firm[:rows]
        low, high = (np.where(firm, at, (lower, upper)) - np.r_[A @ x, x]) / unit
        low[~firm & (low < -FAR)], high[~firm & (high > FAR)] = -np.inf, np.inf
        model = Interior(
            A[:, moving],
            (point - x + A.T @ y)[moving] / unit,
            Limits(low[:rows], high[:rows], low[rows:][moving], high[rows:][moving]),
        )
        model.solve(TOLERANCES[1])
        x[moving] += unit * model.x
        y = y + unit * model.multipliers()
        pressed = np.zeros(len(firm))
        pressed[np.r_[np.ones(rows, bool), moving]] = _pressed(model.pressures(), 1.0)
        yield Guess(y, np.where(firm, np.sign(multipliers), pressed)), model.iterations


def _pressed(pressures: Floats, least: Floats | float) -> Floats:
    on_lower, on_upper = np.where(pressures > least, pressures, 0.0)
    return (on_lower > on_upper) * 1.0 - (on_lower < on_upper)


def _units(A: sparse.csc_array) -> Iterator[tuple[Floats, Floats]]:
    """Yield factors for rows and columns: those that suit the objective, then the matrix."""
    yield np.ones(A.shape[0]), np.ones(A.shape[1])
    by_row, by_column = equilibrate(A)
    for shift in (np.exp(np.log(by_column).mean()), by_column.max()):
        yield by_row * shift, by_column / shift


def is_empty(A: sparse.csc_array, limits: Limits) -> bool:
    """Ask an LP solver, since PIQP often runs out of iterations on an empty polyhedron."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    finite = (np.where(np.isfinite(side), abs(side), 0.0) for side in limits)
    row_lower, row_upper, lower, upper = finite
    sizes = np.r_[np.maximum(lower, upper), np.maximum(row_lower, row_upper)]
    A, limits = _scaled(A, limits, *equilibrate(A, sizes))
    rows, bounds = LinearConstraint(A, *limits[:2]), Bounds(*limits[2:])
    return bool(milp(np.zeros(A.shape[1]), constraints=rows, bounds=bounds).status == 2)


def _scaled(
    A: sparse.csc_array, limits: Limits, by_row: Floats, by_column: Floats
) -> tuple[sparse.csc_array, Limits]:
    sides = (side * by_row for side in limits[:2])
    bounds = (bound / by_column for bound in limits[2:])
    even = sparse.diags_array(by_row) @ A @ sparse.diags_array(by_column)
    return even.tocsc(), Limits(*sides, *bounds)
