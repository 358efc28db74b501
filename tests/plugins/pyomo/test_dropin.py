import gc
import pickle
import signal
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.core.base.constraint import ConstraintData
from pyomo.gdp import Disjunction
from pyomo.opt import SolverResults, TerminationCondition
from pyomo.repn.beta.matrix import compile_block_linear_constraints

import secateur_pyomo  # noqa: F401
from pyomo_models import (
    assert_solved,
    is_continuous,
    knapsack,
    objective_of,
    plant,
    reference,
    square,
)


def solve(model, **arguments):
    return pyo.SolverFactory("secateur").solve(model, **arguments)


def replace_objective(m):
    objective_of(m).deactivate()
    m.del_component("other")
    m.other = pyo.Objective(expr=m.total[1] + 2 * m.total[2] + m.fee, sense=pyo.maximize)


def add_block(m):
    m.del_component("extra")
    m.extra = pyo.Block()
    m.extra.y = pyo.Var(bounds=(0, 2))
    m.extra.link = pyo.Constraint(expr=m.total[1] <= m.extra.y)


def edited_plant():
    m = plant()
    m.cuts = pyo.ConstraintList()
    m.later = pyo.Block(pyo.Any)
    return m


#: Each one changes the optimum of the plant.
EDITS = {
    "price": lambda m: m.price["tea", 1].set_value(9),
    "side": lambda m: m.hours.store_values({2: 4}, check=False),
    "entry": lambda m: m.use["rye"].set_value(0),
    "product": lambda m: m.efficiency.set_value(0.5),
    "constant": lambda m: m.rent.set_value(1),
    "bound's Param": lambda m: m.most.store_values(2),
    "fix": lambda m: m.make["tea", 1].fix(0.1),
    "fixed value": lambda m: m.overtime.set_value(0.5),
    "fixed factor": lambda m: m.rate.set_value(0.6),
    "unfix": lambda m: m.overtime.unfix(),
    "upper bound": lambda m: m.make.setub(1),
    "lower bound": lambda m: m.make.setlb(1.3),
    "domain": lambda m: setattr(m.make, "domain", pyo.NonNegativeIntegers),
    "listed constraint": lambda m: m.cuts.add(m.total[2] <= 2),
    "new expression": lambda m: m.least.set_value(m.total[2] <= 3),
    "named expression": lambda m: m.total[1].set_value(5 * m.make["tea", 1] + 3),
    "deactivate constraint": lambda m: m.shift[2].time.deactivate(),
    "deactivate member block": lambda m: m.shift[3].deactivate(),
    "deactivate indexed block": lambda m: m.shift.deactivate(),
    "activate block": lambda m: m.idle.activate(),
    "delete constraint": lambda m: m.shift[1].del_component("time"),
    "new block": add_block,
    "new member block": lambda m: setattr(
        m.later[len(m.later)], "cap", pyo.Constraint(expr=m.total[3] <= 2)
    ),
    "new objective": replace_objective,
    "objective's expression": lambda m: objective_of(m).set_value(objective_of(m).expr - m.spare),
    "sense": lambda m: objective_of(m).set_sense(-objective_of(m).sense),
}


@pytest.mark.parametrize("edit", EDITS)
def test_each_edit_is_honoured(edit):
    model = edited_plant()
    solve(model)
    before = solve(model).problem.lower_bound
    EDITS[edit](model)
    results = solve(model)
    assert isinstance(results, SolverResults) and pyo.check_optimal_termination(results)
    assert_solved(model)
    assert results.problem.lower_bound == pytest.approx(objective_of(model)())
    assert results.problem.upper_bound == results.problem.lower_bound != pytest.approx(before)
    assert bool(len(model.dual)) == is_continuous(model)


@pytest.mark.parametrize("seed", range(4))
def test_runs_of_edits_are_honoured(seed):
    model, random = edited_plant(), np.random.default_rng(seed)
    solver = pyo.SolverFactory("secateur")
    for edit in random.permutation(list(EDITS)):
        EDITS[edit](model)
        model.price["rye", 2] = random.uniform(1, 5)
        if pyo.check_optimal_termination(solver.solve(model)):
            assert_solved(model)
        else:
            assert reference(model) is None


@pytest.mark.parametrize("sense", [pyo.maximize, pyo.minimize])
def test_duals_agree_over_a_loop_that_keeps_its_pruner(sense):
    model, random, pruners = plant(sense), np.random.default_rng(0), set()
    for day in range(12):
        model.price.store_values({key: random.uniform(1, 5) for key in model.price})
        model.make["oil, raw", 1].setub(2 + day % 3)
        model.profit.expr = model.profit.expr + 1
        with pyo.SolverFactory("secateur") as solver:
            solver.solve(model)
        assert_solved(model, duals=True)
        pruners.add(solver.pruner)
    assert len(pruners) == 1 and solver.pruner.stats.solves == 12


def test_fixing_the_integers_gives_duals():
    model = plant(integer=True)
    solve(model)
    assert not len(model.dual)
    model.make.fix()
    solve(model)
    assert model.dual[model.balance] == pytest.approx(0.1)


def test_unfixing_a_factor_is_refused_and_fixing_it_again_works():
    model = plant()
    solve(model)
    model.rate.unfix()
    for _ in range(2):
        with pytest.raises(ValueError, match="'balance' is not linear"):
            solve(model)
    model.rate.fix(0.9)
    solve(model)
    assert_solved(model)


@pytest.mark.parametrize("bad", [np.nan, None, pyo.Param.NoValue])
@pytest.mark.parametrize("name", ["price[tea,2]", "hours[3]", "use[rye]", "most[tea]", "overtime"])
def test_a_value_that_is_no_number_is_named(name, bad):
    model = plant()
    solve(model)
    entry = model.find_component(name)
    entry._value = bad
    for _ in range(2):
        with pytest.raises(ValueError, match=name.replace("[", r"\[")):
            solve(model)
    entry.value = 2
    solve(model)
    assert_solved(model)


def test_an_infeasible_model_names_its_conflict():
    model, solver = plant(), pyo.SolverFactory("secateur")
    model.hours[2] = -1
    assert solver.solve(model).solver.termination_condition == TerminationCondition.infeasible
    assert "shift[2].time" in solver.solution.conflict


@pytest.mark.parametrize("way", ["load_from", "load_vars"])
def test_solutions_can_be_loaded_later(way):
    model, solver = plant(), pyo.SolverFactory("secateur")
    results = solver.solve(model, load_solutions=False)
    assert model.spare.value is None and not len(model.dual)
    assert "make[tea,1]" in str(results)
    model.solutions.load_from(results) if way == "load_from" else solver.load_vars()
    assert_solved(model, duals=True)


def test_a_limit_gives_the_incumbent_and_a_gap_is_a_success():
    model, solver = knapsack(120, 15), pyo.SolverFactory("secateur")
    results = solver.solve(model, options={"mip_max_nodes": 1})
    assert not pyo.check_optimal_termination(results) and solver.solution.status == "limit"
    assert results.problem.lower_bound == pytest.approx(model.value())
    assert model.value() < results.problem.upper_bound < 1.1 * model.value()
    assert solver.solve(model, timelimit=0).solver.termination_condition == "maxTimeLimit"
    solver.options["mipgap"] = 0.2
    assert pyo.check_optimal_termination(solver.solve(model))
    assert solver.solution.status == "approximate"


def test_results_are_separate_and_can_be_saved(tmp_path):
    model = plant()
    first = solve(model, load_solutions=False)
    first.solver.statistics.black_box.number_of_iterations = 7
    text = str(first)
    model.hours[2] = -1
    second = solve(model)
    assert str(first) == text and not len(second.solution)
    assert "Number of iterations" not in str(second) and "infeasible" in str(second)
    second.write(filename=str(tmp_path / "results.json"), format="json")
    assert "infeasible" in (tmp_path / "results.json").read_text()
    assert pickle.loads(pickle.dumps(second)).solver.termination_condition == "infeasible"


def test_unknown_options_and_arguments_are_named():
    with pytest.raises(ValueError, match="presolv"):
        solve(plant(), options={"presolv": "off"})
    with pytest.raises(ValueError, match="time_limt"):
        solve(plant(), time_limt=3)


@pytest.mark.parametrize(
    ("integer", "backend", "log"),
    [(False, None, "highs"), (True, "highs", "Solving report"), (True, "scip", "SCIP Status")],
)
def test_tee_prints_and_otherwise_nothing_does(integer, backend, log, capfd):
    model = plant(integer=integer)
    solve(model, tee=True, options={"backend": backend})
    output = capfd.readouterr().out
    assert "optimal, objective" in output and log in output
    solve(model)
    assert capfd.readouterr() == ("", "")


def test_clones_are_separate_and_solved_models_are_freed():
    model = plant()
    solve(model)
    clone = model.clone()
    clone.hours[1] = 3
    solve(clone)
    assert_solved(clone)
    assert_solved(model)
    alive = weakref.ref(model)
    del model, clone
    gc.collect()
    assert alive() is None


def test_constraints_compiled_into_a_matrix_are_followed():
    model = knapsack(5, 2)
    before = solve(model).problem.lower_bound
    compile_block_linear_constraints(model, "rows")
    assert solve(model).problem.lower_bound == before
    model.rows._ranges[1] = 0
    assert solve(model).problem.lower_bound == 0


def test_models_without_objective_or_variables():
    m = pyo.ConcreteModel()
    assert pyo.check_optimal_termination(solve(m))
    m.x = pyo.Var()
    m.tie = pyo.Constraint(expr=2 * m.x == 3)
    solve(m)
    assert m.x.value == 1.5
    m.never = pyo.Constraint(expr=pyo.Constraint.Infeasible)
    assert solve(m).solver.termination_condition == TerminationCondition.infeasible


def test_a_disjunct_s_indicator_follows_its_binary():
    m = square()
    m.either = Disjunction(expr=[[m.x[0] <= m.p], [m.x[1] <= 1.5]])
    pyo.TransformationFactory("gdp.bigm").apply_to(m, bigM=3)
    for m.p, chosen in [(1, [False, True]), (2, [True, False])]:
        solve(m)
        assert [disjunct.indicator_var.value for disjunct in m.either.disjuncts] == chosen


def test_an_edit_to_a_domain_s_set_is_honoured():
    m = square()
    m.sizes = pyo.Set(initialize=[0, 1])
    m.x[0].domain = m.sizes
    assert solve(m).problem.upper_bound == 4
    m.sizes.add(2)
    assert solve(m).problem.upper_bound == 5
    m.sizes.remove(1)
    with pytest.raises(ValueError, match="gaps"):
        solve(m)


@pytest.mark.parametrize(
    "arguments",
    [
        {"options": {"mipgap": "0.2"}},
        {"options_string": "ratioGap=0.2"},
        {"solver_options": {"mip_rel_gap": 0.2}, "raise_exception_on_nonoptimal_result": True},
    ],
)
def test_options_are_read_as_other_solvers_take_them(arguments):
    solver = pyo.SolverFactory("secateur")
    solver.set_options("time_limit=60")
    results = solver.solve(knapsack(60, 10), **arguments)
    assert solver.solution.status == "approximate" and solver.options.time_limit == 60
    assert results.solver.time == results.solver.wallclock_time


def test_a_failure_raises_on_request():
    m = square()
    m.p = -1
    m.cap = pyo.Constraint(expr=m.x[0] <= m.p)
    with pytest.raises(RuntimeError, match="infeasible"):
        solve(m, raise_exception_on_nonoptimal_result=True)


def test_a_backend_without_duals_says_so():
    def bare(cost):
        return 0 * cost

    with pytest.warns(UserWarning, match="left empty"):
        solve(plant(), options={"backend": bare})


INTERRUPTED = """
import os, signal, sys, threading
import pyomo.environ as pyo, secateur_pyomo
from pyomo_models import knapsack
signal.signal(signal.SIGINT, signal.default_int_handler)
m, solver = knapsack(200, 30), pyo.SolverFactory("secateur", backend=sys.argv[1])
m.most = pyo.Param(initialize=0, mutable=True)
m.few = pyo.Constraint(expr=sum(m.x.values()) <= m.most)
solver.solve(m)
m.most = 200
threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    solver.solve(m)
except KeyboardInterrupt:
    m.most = 0
    print("stopped at", m.x[0].value, "then", solver.solve(m).solver.termination_condition)
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
@pytest.mark.parametrize("backend", ["highs", "pyomo:appsi_highs"])
def test_ctrl_c_stops_a_solve_and_clears_the_earlier_answer(backend):
    command = [sys.executable, "-c", INTERRUPTED, backend]
    output = subprocess.check_output(command, text=True, timeout=90, cwd=Path(__file__).parents[2])
    assert "stopped at None then optimal" in output


def test_a_loop_of_cuts_reads_each_constraint_once(monkeypatch):
    model, read = edited_plant(), []
    solve(model)
    original = ConstraintData.to_bounded_expression
    for day in (1, 3):
        cut = model.cuts.add(model.rent * model.total[day] <= 2 * model.hours[day])
        with monkeypatch.context() as patch:
            patch.setattr(
                ConstraintData, "to_bounded_expression", lambda c: read.append(c) or original(c)
            )
            solve(model)
        assert read.pop() is cut and not read
        assert_solved(model, duals=True)
    model.rent, model.total[1] = 6, 3 * model.make["tea", 1]
    solve(model)
    assert_solved(model, duals=True)


def test_stored_results_carry_the_values_to_another_model():
    model, twin = plant(), plant()
    results = solve(model)
    model.solutions.store_to(results)
    twin.solutions.load_from(pickle.loads(pickle.dumps(results)))
    assert_solved(twin)
