import numpy as np
import pyomo.environ as pyo
import pytest

import secateur as sc
import secateur_pyomo

TARGET = np.array([1.0, -2.0, 4.0])


def tracking(sense=pyo.minimize):
    """Its optimum is known in closed form, for any weights."""
    m = pyo.ConcreteModel()
    m.weight = pyo.Param(range(3), initialize=1, mutable=True)
    m.target = pyo.Param(range(3), initialize=dict(enumerate(TARGET)), mutable=True)
    m.x = pyo.Var(range(3))
    m.whole = pyo.Constraint(expr=sum(m.x.values()) == 1)
    miss = sum(m.weight[i] * (m.x[i] - m.target[i]) ** 2 for i in m.x)
    m.miss = pyo.Objective(expr=sense * miss, sense=sense)
    m.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    return m


@pytest.mark.parametrize("sense", [pyo.minimize, pyo.maximize])
def test_both_ways_in_follow_the_params_in_q(sense):
    m, solver = tracking(sense), pyo.SolverFactory("secateur")
    problem, twin = sc.load(m), m.clone()
    assert isinstance(problem, sc.QuadraticProblem)
    pruner = sc.Pruner(problem)
    for weight in np.random.default_rng(0).uniform(0.5, 3, (4, 3)):
        step = (1 - TARGET.sum()) / (1 / weight).sum()
        for model in m, twin:
            model.weight.store_values(dict(enumerate(weight)))
        solution = pruner.solve(weight=weight)
        secateur_pyomo.write_back(twin, problem, solution)
        assert solver.solve(m).problem.upper_bound == pytest.approx(solution.objective)
        for model in m, twin:
            assert [x.value for x in model.x.values()] == pytest.approx(TARGET + step / weight)
            assert model.miss() == pytest.approx(solution.objective)
            assert model.dual[model.whole] == pytest.approx(sense * 2 * step)


def test_cross_terms_are_whole():
    m = tracking()
    m.miss = (m.x[0] + 2 * m.x[1] - 1) ** 2 + m.x[1] * (m.x[1] + m.x[2]) / 2 + 3 * m.x[2] * m.x[2]
    problem = sc.load(m)
    assert problem.Q.toarray().tolist() == [[2, 4, 0], [4, 9, 0.5], [0, 0.5, 6]]
    assert problem.defaults.cost.tolist() == [-2, -4, 0] and problem.defaults.offset == 1


def test_a_fixed_factor_spoils_no_convexity():
    m, solver = tracking(), pyo.SolverFactory("secateur")
    m.miss = (m.x[0] + m.x[1]) * (m.x[1] - m.x[0]) + m.x[2] ** 2
    for way in sc.load, solver.solve:
        with pytest.raises(ValueError, match="not convex"):
            way(m)
    for value in (3, 5):
        m.x[0].fix(value)
        best = (1 - value) ** 2 / 2 - value**2
        assert solver.solve(m).problem.upper_bound == pytest.approx(best)
        assert sc.Solver(sc.load(m)).solve().objective == pytest.approx(best)
    m.x[0].unfix()
    with pytest.raises(ValueError, match="not convex"):
        solver.solve(m)


def test_params_that_make_q_indefinite_are_refused_at_that_solve():
    m, solver = tracking(), pyo.SolverFactory("secateur")
    solver.solve(m)
    m.weight[1] = -1
    pruner = sc.Pruner(sc.load(m))
    for solve in pruner.solve, lambda: solver.solve(m):
        with pytest.raises(ValueError, match="not convex"):
            solve()
    m.weight[1] = 1
    best = pruner.solve(weight=[1, 1, 1]).objective
    assert solver.solve(m).problem.upper_bound == pytest.approx(best) == 4 / 3


@pytest.mark.parametrize("way", [sc.load, pyo.SolverFactory("secateur").solve])
def test_quadratic_rows_and_cubes_are_refused_by_name(way):
    m = tracking()
    m.ball = pyo.Constraint(expr=m.x[0] ** 2 <= 1)
    with pytest.raises(ValueError, match=r"'ball' is not linear in 'x\[0\]'"):
        way(m)
    m.ball.deactivate()
    m.miss = m.x[0] ** 2 * m.x[1]
    with pytest.raises(ValueError, match="'miss' is more than quadratic"):
        way(m)
