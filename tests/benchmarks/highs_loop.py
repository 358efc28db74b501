"""The re-solve loop that an expert would write with highspy."""

from time import perf_counter

import highspy
import numpy as np

VARIANTS = ("warm primal", "warm dual", "cold")
#: Values of the option `simplex_strategy`.
DUAL, PRIMAL = 1, 4


def open_highs(problem, **options):
    highs, data, A = highspy.Highs(), problem.defaults, problem.A
    for name, value in {"output_flag": False, "threads": 1, **options}.items():
        highs.setOptionValue(name, value)
    highs.passModel(
        *(problem.size, A.shape[0], A.nnz, 2, int(problem.sign), float(data.offset), data.cost),
        *(data.lower, data.upper, data.row_lower, data.row_upper),
        *(A.indptr, A.indices, A.data, problem.integer.astype(np.int32)),
    )
    return highs


def run_loop(problem, stream, variant, to_beat=None):
    """Return the clock after each solve and the objectives; None if `to_beat` is out of reach."""
    started = perf_counter()
    rows, columns = problem.A.shape
    # Presolve speeds up the first solve of a large LP, and never runs on a warm one.
    presolve = variant != "cold" and min(rows, columns) >= 1000
    highs = open_highs(problem, presolve="on" if presolve else "off")
    positions = np.arange(max(rows, columns), dtype=np.int32)
    clock, objectives = [], []
    for number, given in enumerate(stream):
        if variant == "cold":
            highs.clearSolver()
        elif variant == "warm primal" and number == 1:
            highs.setOptionValue("simplex_strategy", PRIMAL)
        if "cost" in given:
            highs.changeColsCost(columns, positions, given["cost"])
        else:
            highs.changeRowsBounds(rows, positions, given["row_lower"], given["row_upper"])
        highs.run()
        if highs.getModelStatus() == highspy.HighsModelStatus.kOptimal:
            np.array(highs.getSolution().col_value)
            objectives.append(highs.getObjectiveValue())
        else:
            objectives.append(np.nan)
        clock.append(perf_counter() - started)
        if to_beat and number >= 10 and clock[-1] > 1.3 * to_beat[number] + 0.01:
            return None
    return clock, np.array(objectives)


def fastest_loop(problem, stream):
    """Return the seconds, objectives and name of the fastest variant."""
    best = None
    for variant in VARIANTS if "cost" in stream[0] else ("warm dual", "warm primal", "cold"):
        result = run_loop(problem, stream, variant, best and best[0])
        if result and (best is None or result[0][-1] < best[0][-1]):
            best = (*result, variant)
    return best[0][-1], best[1], best[2]


def answer(highs):
    """Solve, and return the objective (NaN without an optimum) and x."""
    highs.run()
    solved = highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return highs.getObjectiveValue() if solved else np.nan, np.array(highs.getSolution().col_value)


def add_rows(highs, rows, lower, upper):
    """Append the rows of a dense array or of a CSR matrix."""
    highs.addRows(len(lower), lower, upper, *_entries(rows))


def add_columns(highs, columns, cost):
    """Append variables that are not negative. Each row of `columns` is one."""
    count = len(cost)
    highs.addCols(count, cost, np.zeros(count), np.full(count, np.inf), *_entries(columns))


def _entries(lines):
    if isinstance(lines, np.ndarray):
        line, place = lines.nonzero()
        return len(line), line.searchsorted(np.arange(len(lines))), place, lines[line, place]
    return lines.nnz, lines.indptr[:-1], lines.indices, lines.data
