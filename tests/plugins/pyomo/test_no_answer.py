"""What a model holds after a solve that has no answer for it."""

from contextlib import nullcontext

import pyomo.environ as pyo
import pytest

import secateur as sc
import secateur_pyomo  # noqa: F401


def solved():
    m = pyo.ConcreteModel()
    m.demand = pyo.Param(initialize=10, mutable=True)
    m.x = pyo.Var([0, 1], bounds=(0, 8))
    m.held, m.unused = pyo.Var(), pyo.Var(initialize=5)
    m.held.fix(1)
    m.need = pyo.Constraint(expr=m.x[0] + m.x[1] + m.held >= m.demand)
    m.cost = pyo.Objective(expr=m.x[0] + 2 * m.x[1])
    m.dual, m.rc = (pyo.Suffix(direction=pyo.Suffix.IMPORT) for _ in range(2))
    pyo.SolverFactory("secateur").solve(m)
    assert answer(m) == ([8, 1], [2], [-1, 0])
    return m


def answer(m):
    return [x.value for x in m.x.values()], list(m.dual.values()), list(m.rc.values())


def broken(cost):
    raise RuntimeError("the backend broke")


def interrupted(cost):
    raise KeyboardInterrupt


def infeasible(m):
    m.demand = 99


def unbounded(m):
    m.x[0].setub(None)
    m.x[1].setlb(None)


def nonlinear(m):
    m.curve = pyo.Constraint(expr=m.x[0] * m.x[1] <= 1)


def no_number(m):
    m.demand = float("nan")


def unchanged(m):
    pass


@pytest.mark.parametrize("load", [True, False])
@pytest.mark.parametrize(
    ("edit", "arguments", "outcome"),
    [
        (infeasible, {}, "infeasible"),
        (unbounded, {}, "unbounded"),
        (
            unchanged,
            {"options": {"simplex_iteration_limit": 0, "presolve": "off"}},
            "maxIterations",
        ),
        (infeasible, {"raise_exception_on_nonoptimal_result": True}, RuntimeError),
        (nonlinear, {}, ValueError),
        (no_number, {}, ValueError),
        (unchanged, {"time_limt": 1}, ValueError),
        (unchanged, {"options": {"backend": broken}}, RuntimeError),
        (unchanged, {"options": {"backend": interrupted}}, KeyboardInterrupt),
    ],
)
def test_the_earlier_answer_goes_unless_nothing_is_to_be_loaded(edit, arguments, outcome, load):
    m, solver = solved(), pyo.SolverFactory("secateur")
    before = answer(m)
    edit(m)
    with nullcontext() if isinstance(outcome, str) else pytest.raises(outcome):
        results = solver.solve(m, load_solutions=load, **arguments)
        assert results.solver.termination_condition == outcome
    assert answer(m) == (([None, None], [], []) if load else before)
    assert len(m.solutions) == (0 if load else 1)
    assert m.x[0].stale and m.x[1].stale
    assert (m.held.value, m.unused.value) == (1, 5)
    with pytest.raises(sc.NoSolutionError):
        solver.load_vars()


def test_a_loop_goes_on_after_an_infeasible_step():
    m, solver, costs = solved(), pyo.SolverFactory("secateur"), []
    for m.demand.value in (99, 11, 99, 10):
        solver.solve(m)
        costs.append(pyo.value(m.cost, exception=False))
    assert costs == [None, 12, None, 10]


@pytest.mark.parametrize("name", ["appsi_highs", "secateur"])
def test_stale_flags_are_those_of_pyomo_s_own_solvers(name):
    m, solver = solved(), pyo.SolverFactory(name)
    m.unused.value = 6
    solver.solve(m)
    assert (m.x[0].stale, m.unused.stale) == (False, True)
    solver.solve(m, load_solutions=False)
    assert (m.x[0].stale, m.unused.stale) == (True, True)
    solver.load_vars()
    assert (m.x[0].stale, m.unused.stale) == (False, True)
