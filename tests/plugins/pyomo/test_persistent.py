"""The calls of Pyomo's persistent HiGHS interfaces."""

import pyomo.environ as pyo
import pytest
from pyomo.contrib.solver.common.factory import SolverFactory as NewerFactory
from pyomo.contrib.solver.common.results import TerminationCondition
from pyomo.contrib.solver.common.util import NoFeasibleSolutionError, NoOptimalSolutionError

import secateur_pyomo  # noqa: F401
from pyomo_models import assert_solved, knapsack, plant, square


def named(numbers):
    return {component.name: number for component, number in numbers.items()}


def test_the_getters_agree_with_appsi_s():
    answers = []
    for name in "appsi_highs", "secateur":
        m, solver = plant(), pyo.SolverFactory(name)
        solver.set_instance(m)
        solver.update_config.update_vars = False
        solver.highs_options["presolve"] = "off"
        # appsi fails if the process has already run HiGHS on another number of threads.
        solver.solve(m, load_solutions=False, options={"threads": 1} if name == "secateur" else {})
        solver.load_vars([m.spare])
        assert not m.spare.stale and m.make["tea", 1].value is None and m.make["tea", 1].stale
        some = list(m.make.values())
        getters = solver.get_primals(some), solver.get_reduced_costs(some), solver.get_duals()
        answers.append([*map(named, getters), named(solver.get_duals([m.least])), m.spare.value])
    for theirs, ours in zip(*answers, strict=True):
        assert ours == pytest.approx(theirs)
    with pytest.raises(ValueError, match=r"'idle\.stop' was no part"):
        solver.get_duals([m.idle.stop])


def test_getters_raise_as_appsi_s_do_where_there_is_nothing_to_get():
    solver = pyo.SolverFactory("secateur")
    with pytest.raises(RuntimeError, match="valid solution"):
        solver.get_primals()
    solver.solve(plant(integer=True))
    with pytest.raises(RuntimeError, match="valid duals"):
        solver.get_duals()


@pytest.mark.parametrize("load", [True, False])
def test_a_slack_is_the_side_less_the_body(load):
    m = square()
    m.slack, m.rows = pyo.Suffix(direction=pyo.Suffix.IMPORT), pyo.ConstraintList()
    x, y = m.x.values()
    for row in x + 1 <= 9, x >= m.p, y == 2, (0, x, 4), (2, x, 10):
        m.rows.add(row)
    results = pyo.SolverFactory("secateur").solve(m, load_solutions=load)
    if not load:
        m.solutions.load_from(results)
    assert [m.slack.get(row, 0) for row in m.rows.values()] == pytest.approx([5, -2, 0, -3, 7])


def test_the_configuration_reaches_the_solve():
    m, solver = knapsack(60, 10), pyo.SolverFactory("secateur")
    solver.config.time_limit = 0
    assert solver.solve(m).solver.termination_condition == "maxTimeLimit"
    solver.config.mip_gap = 0.2
    solver.solve(m, timelimit=60, options={"Threads": 2})
    assert solver.solution.status == "approximate"
    solver.config.solver_options["presolv"] = "off"
    with pytest.raises(ValueError, match="presolv"):
        solver.solve(m)


def test_an_option_turns_pruning_off():
    m = plant()
    for policy, full in ("never", 5), ("always", 1):
        solver = pyo.SolverFactory("secateur", options={"policy": policy})
        for _ in range(5):
            solver.solve(m)
        assert solver.pruner.stats.pruning == (policy == "always")
        assert solver.pruner.stats.full_solves <= full


@pytest.mark.parametrize("name", ["appsi_highs", "secateur"])
def test_constraints_removed_by_hand_stay_out_while_the_search_is_off(name):
    m, solver = square(), pyo.SolverFactory(name)
    m.cap = pyo.Constraint(expr=m.x[0] <= 1)
    solver.set_instance(m)
    values = []
    for search, call in [(0, "remove"), (0, "add"), (1, "remove"), (0, "remove")]:
        solver.update_config.check_for_new_or_removed_constraints = search
        solver.update_config.update_constraints = search
        getattr(solver, f"{call}_constraints")([m.cap])
        values.append(solver.solve(m).problem.lower_bound)
    assert values == [6, 4, 4, 6]


def test_the_newer_interface():
    m, solver = plant(), NewerFactory("secateur")
    results = solver.solve(m, time_limit=60)
    assert_solved(m, duals=True)
    assert results.incumbent_objective == results.objective_bound == pytest.approx(m.profit())
    m.hours[2] = -1
    with pytest.raises(NoOptimalSolutionError):
        solver.solve(m)
    assert m.spare.value is None
    solver.config.raise_exception_on_nonoptimal_result = False
    with pytest.raises(NoFeasibleSolutionError):
        solver.solve(m)
    failed = solver.solve(m, load_solutions=False)
    assert failed.termination_condition == TerminationCondition.provenInfeasible
    results.solution_loader.load_solution()
    m.hours[2] = plant().hours[2].value
    assert_solved(m, duals=True)
