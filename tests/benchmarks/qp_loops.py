"""Hand-written loops over QP solvers. Each keeps one warm model, and sends it what changed.

A loop is made from an instance, a dict of Q, cost, A and the limits. It is then called with
the fields that differ, and returns the objective; NaN if the solver gave up.
"""

import clarabel
import daqp
import highspy
import numpy as np
import osqp
import piqp
from scipy import sparse

from quadratics import LIMITS, conic_form

#: Asked of the solvers that iterate towards the optimum. A solve may take this many seconds.
ACCURACY, SECONDS = 1e-8, 3.0


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else np.array(matrix)


def upper_triangle(Q):
    return sparse.csc_matrix(sparse.triu(Q) if sparse.issparse(Q) else np.triu(Q))


def with_daqp(now):
    model, bounded = daqp.Model(), np.isfinite([now["lower"], now["upper"]]).any()

    def side(name):  # Bounds come first, and may be left out.
        return np.concatenate((now[name], now["row_" + name])) if bounded else now["row_" + name]

    model.settings = {"primal_tol": ACCURACY}
    model.setup(dense(now["Q"]), now["cost"], dense(now["A"]), side("upper"), side("lower"))

    def solve(changes):
        now.update(changes)
        upper = side("upper") if "upper" in changes or "row_upper" in changes else None
        lower = side("lower") if "lower" in changes or "row_lower" in changes else None
        model.update(changes.get("Q"), changes.get("cost"), None, upper, lower)
        _, objective, flag, _ = model.solve()
        return objective if flag > 0 else np.nan

    return solve


def daqp_on_tables(now, tables):
    """The tightest loop over a whole batch, in which the bounds or else the sides move."""
    count, model = len(tables["cost"]), daqp.Model()
    if "lower" in tables:
        lower, upper = (
            np.c_[tables[name], np.tile(now["row_" + name], (count, 1))]
            for name in ("lower", "upper")
        )
        limits = upper[0], lower[0]
    else:
        lower, upper = [None] * count, tables.get("row_upper", [None] * count)
        limits = now["row_upper"], now["row_lower"]
    model.settings = {"primal_tol": ACCURACY}
    model.setup(dense(now["Q"]), now["cost"], dense(now["A"]), *limits)
    update, solve, answers = model.update, model.solve, []
    for cost, high, low in zip(tables["cost"], upper, lower, strict=True):
        update(None, cost, None, high, low)
        answers.append(solve()[1])
    return np.array(answers)


def with_piqp(now):
    is_dense, equal = not sparse.issparse(now["Q"]), now["row_lower"] == now["row_upper"]
    solver = piqp.DenseSolver() if is_dense else piqp.SparseSolver()
    form = (lambda matrix: np.asfortranarray(dense(matrix))) if is_dense else sparse.csc_matrix

    def vectors():
        sides = {"b": now["row_lower"][equal], "h_l": now["row_lower"][~equal]}
        bounds = {"x_l": now["lower"], "x_u": now["upper"]}
        return {"c": now["cost"], "h_u": now["row_upper"][~equal], **sides, **bounds}

    solver.settings.eps_abs = ACCURACY
    solver.setup(P=form(now["Q"]), A=form(now["A"][equal]), G=form(now["A"][~equal]), **vectors())

    def solve(changes):
        now.update(changes)
        solver.update(P=changes["Q"].T if "Q" in changes else None, **vectors())
        return solver.result.info.primal_obj if solver.solve() == piqp.PIQP_SOLVED else np.nan

    return solve


def with_osqp(now):
    solver, bounded = osqp.OSQP(), np.isfinite(now["lower"]) | np.isfinite(now["upper"])
    A = sparse.vstack([now["A"], sparse.eye_array(len(bounded), format="csr")[bounded]])

    def vectors():
        sides = (np.concatenate((now["row_" + n], now[n][bounded])) for n in ("lower", "upper"))
        return dict(zip("qlu", (now["cost"], *sides), strict=True))

    settings = {"eps_abs": ACCURACY, "eps_rel": ACCURACY, "max_iter": 10**6, "time_limit": SECONDS}
    P = upper_triangle(now["Q"])
    solver.setup(P=P, A=sparse.csc_matrix(A), verbose=False, **vectors(), **settings)
    places = P.indices, np.arange(len(bounded)).repeat(np.diff(P.indptr))

    def solve(changes):
        now.update(changes)
        solver.update(**vectors(), **({"Px": changes["Q"][places]} if "Q" in changes else {}))
        info = solver.solve(raise_error=False).info
        return info.obj_val if info.status == "solved" else np.nan

    return solve


def with_clarabel(now):
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads, settings.time_limit = False, 1, SECONDS
    settings.presolve_enable = False  # It would forbid updates.
    matrix, sides, cones = conic_form(now["A"], *map(now.get, LIMITS))
    P = upper_triangle(now["Q"])
    solver = clarabel.DefaultSolver(P, now["cost"], matrix, sides, cones, settings)
    places = P.indices, np.arange(P.shape[0]).repeat(np.diff(P.indptr))

    def solve(changes):
        now.update(changes)
        low, high = (np.concatenate((now["row_" + n], now[n])) for n in ("lower", "upper"))
        equal = low == high
        sides = high[equal], high[~equal & (high < np.inf)], -low[~equal & (low > -np.inf)]
        entries = {"P": changes["Q"][places]} if "Q" in changes else {}
        solver.update(q=now["cost"], b=np.concatenate(sides), **entries)
        found = solver.solve()
        return found.obj_val if found.status == clarabel.SolverStatus.Solved else np.nan

    return solve


def with_highs(now):
    highs, A = highspy.Highs(), sparse.csr_array(now["A"])
    rows, columns = (np.arange(size, dtype=np.int32) for size in A.shape)
    highs.setOptionValue("output_flag", False)
    highs.addCols(len(columns), now["cost"], now["lower"], now["upper"], 0, [], [], [])
    sides = now["row_lower"], now["row_upper"]
    highs.addRows(len(rows), *sides, A.nnz, A.indptr[:-1], A.indices, A.data)

    def pass_curvature():
        Q = upper_triangle(now["Q"]).tocsr()
        highs.passHessian(len(columns), Q.nnz, 1, Q.indptr, Q.indices, Q.data)

    pass_curvature()

    def solve(changes):
        now.update(changes)
        if "Q" in changes:
            pass_curvature()
        highs.changeColsCost(len(columns), columns, now["cost"])
        highs.changeColsBounds(len(columns), columns, now["lower"], now["upper"])
        highs.changeRowsBounds(len(rows), rows, now["row_lower"], now["row_upper"])
        highs.setOptionValue("time_limit", highs.getRunTime() + SECONDS)
        highs.run()
        solved = highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
        return highs.getObjectiveValue() if solved else np.nan

    return solve


def loops_for(instance):
    """Return the loops by name; DAQP only where dense matrices are within reach."""
    loops = {"PIQP": with_piqp, "OSQP": with_osqp, "Clarabel": with_clarabel, "HiGHS": with_highs}
    return loops | ({"DAQP": with_daqp} if len(instance["cost"]) <= 1000 else {})
