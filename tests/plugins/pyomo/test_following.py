"""The drop-in under edits: its answers, what it reads again, and what it keeps."""

import gc

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.core.base.constraint import ConstraintData

import secateur_pyomo  # noqa: F401
from pyomo_models import RandomModel, assert_solved, is_continuous, plant, reference


@pytest.mark.parametrize("seed", range(3))
def test_random_edits_agree_with_pyomo_s_highs(seed, steps=30):
    edited, solved = RandomModel(seed), 0
    solver = pyo.SolverFactory("secateur", options={"policy": ("always", "auto")[seed % 2]})
    for _ in range(steps):
        edited.edit()
        if pyo.check_optimal_termination(solver.solve(edited.model)):
            assert_solved(edited.model, duals=is_continuous(edited.model))
            solved += 1
        else:
            assert reference(edited.model) is None
    assert solved > steps / 3


def test_an_indexed_constraint_may_be_deleted_and_freed_between_solves():
    m, solver = pyo.ConcreteModel(), pyo.SolverFactory("secateur")
    m.x = pyo.Var(range(3), bounds=(0, 5))
    m.most = pyo.Constraint(range(3), rule=lambda m, i: m.x[i] <= 4)
    m.total = pyo.Objective(expr=sum(m.x.values()), sense=pyo.maximize)
    for cap in range(3):
        m.cuts = pyo.ConstraintList()
        m.cuts.add(m.x[cap] <= cap)
        solver.solve(m)
        assert m.total() == pytest.approx(8 + cap)
        m.del_component("cuts")
        gc.collect(0)


def test_only_what_an_edit_touched_is_read_again(monkeypatch):
    m, solver, read = plant(), pyo.SolverFactory("secateur"), []
    solver.solve(m)
    pruner, original = solver.pruner, ConstraintData.to_bounded_expression
    edits = [
        (m.least.deactivate, []),
        (m.least.activate, []),
        (m.idle.activate, ["idle.stop"]),
        (lambda: m.least.set_value(m.total[2] <= 3), ["least"]),
        (lambda: m.total[1].set_value(2 * m.make["tea", 1]), ["balance"]),
        (lambda: m.shift[2].del_component("time"), []),
        (lambda: m.profit.set_value(m.profit.expr + m.spare), []),
        (lambda: m.make.setub(2), []),
    ]
    for edit, names in edits:
        edit()
        with monkeypatch.context() as patch:
            patch.setattr(
                ConstraintData,
                "to_bounded_expression",
                lambda row: read.append(row.name) or original(row),
            )
            solver.solve(m)
        assert read == names
        assert_solved(m)
        read.clear()
    assert solver.pruner is pruner and pruner.stats.solves == len(edits) + 1


def test_an_expression_shared_through_others_reaches_every_row():
    m, solver = pyo.ConcreteModel(), pyo.SolverFactory("secateur")
    m.x, m.scale = pyo.Var(range(3)), pyo.Param(initialize=2, mutable=True)
    m.inner = pyo.Expression(expr=1)
    m.outer = pyo.Expression(expr=m.scale * m.inner)
    shared = m.outer / m.scale
    m.cap = pyo.Constraint(range(3), rule=lambda m, i: m.x[i] - shared <= i)
    m.total = pyo.Objective(expr=sum(m.x.values()), sense=pyo.maximize)
    for value in (1, 5, 2):
        m.inner = value
        assert solver.solve(m).problem.upper_bound == pytest.approx(3 + 3 * value)


@pytest.mark.parametrize(("name", "value"), [("hours[3]", np.nan), ("divisor", 0)])
def test_a_bad_value_in_a_row_that_is_switched_off_does_no_harm(name, value):
    m, solver = plant(), pyo.SolverFactory("secateur")
    m.divisor = pyo.Param(initialize=1, mutable=True)
    m.shift[3].share = pyo.Constraint(expr=m.spare / m.divisor <= 9)
    solver.solve(m)
    m.shift[3].deactivate()
    m.find_component(name).value = value
    solver.solve(m)
    assert_solved(m)


def window(hours, prices):
    m = pyo.ConcreteModel()
    m.buy, m.held = pyo.Var(hours, bounds=(0, 3)), pyo.Var(hours, bounds=(0, 5))
    m.flow = pyo.Constraint(
        hours, rule=lambda m, t: m.held[t] == m.buy[t] - 1 + (m.held[t - 1] if t > hours[0] else 0)
    )
    m.bill = pyo.Objective(expr=sum(prices[t - hours[0]] * m.buy[t] for t in hours))
    return m


@pytest.mark.parametrize("shift", [0, 1, 24])
def test_a_model_built_anew_goes_on_from_the_last(shift):
    solver, prices = pyo.SolverFactory("secateur"), np.random.default_rng(0).uniform(1, 9, 24)
    for step in range(3):
        m = window(range(step * shift, step * shift + 24), np.roll(prices, -step * shift) + step)
        solver.solve(m)
        assert_solved(m)
        assert solver.pruner.stats.solves == step + 1
        assert set(solver.pruner.problem.row_names) == {row.name for row in m.flow.values()}


def test_a_new_solver_for_each_model_starts_from_a_copy_of_the_last_pruner():
    prices, pruners = np.random.default_rng(1).uniform(1, 9, 17), []
    for _ in range(3):
        solver = pyo.SolverFactory("secateur", options={"policy": "always"})
        solver.solve(window(range(17), prices))
        pruners.append(solver.pruner)
    assert [pruner.memory.round for pruner in pruners] == [1, 2, 3]
    assert [pruner.stats.solves for pruner in pruners] == [1, 1, 1]


def test_one_solver_serves_several_models_in_turn():
    solver, random = pyo.SolverFactory("secateur"), np.random.default_rng(0)
    models = [plant(), plant(pyo.minimize), window(range(5), random.uniform(1, 9, 5))]
    for m in 3 * models:
        solver.solve(m)
        assert_solved(m)
    assert solver.pruner.stats.solves == 3


def test_a_mip_and_its_lp_each_keep_their_pruner():
    m, solver, pruners = plant(integer=True), pyo.SolverFactory("secateur"), set()
    for step in range(6):
        m.make.fix() if step % 2 else m.make.unfix()
        solver.solve(m)
        assert_solved(m)
        pruners.add(solver.pruner)
    assert [pruner.stats.solves for pruner in pruners] == [3, 3]


def test_rows_that_are_gone_do_not_pile_up():
    m, solver = pyo.ConcreteModel(), pyo.SolverFactory("secateur")
    m.x = pyo.Var(range(2000), bounds=(0, 1))
    m.first, m.cap, total = pyo.Objective(expr=m.x[0]), pyo.Constraint(), sum(m.x.values())
    for step in range(15):
        m.cap = total >= 1999 + step / 15
        assert solver.solve(m).problem.lower_bound == pytest.approx(step / 15)
    assert len(m._secateur_Session._reading._rows.names) < 10
    assert solver.pruner.stats.solves == 15


def test_a_switched_row_keeps_the_problem_unless_it_alone_holds_a_variable():
    m, solver = plant(), pyo.SolverFactory("secateur")
    m.lone = pyo.Var(domain=pyo.Binary)
    m.tie = pyo.Constraint(expr=m.total[1] <= 9 * m.lone)
    solver.solve(m)
    m.tie.deactivate()
    solver.solve(m)
    problem = solver.pruner.problem
    assert m.lone.stale and not problem.integer.any()
    m.lone.domain = pyo.Reals
    for switch in 2 * (m.shift[2].deactivate, m.shift[2].activate):
        switch()
        solver.solve(m)
        assert_solved(m, duals=True)
        assert solver.pruner.problem is problem
        assert (m.shift[2].time in m.dual) == m.shift[2].active
