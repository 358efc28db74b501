import pickle

import numpy as np
import pytest

import secateur as sc
from quadratics import (
    assert_optimum,
    assert_right,
    in_other_units,
    instance_of,
    maros_meszaros,
    published_optima,
    random_qp,
    true_answer,
)
from secateur_quadratic.scaled import Scaled, Units
from support import needs_data

BACKENDS = ["quadratic:daqp", "quadratic:piqp"]


@needs_data
@pytest.mark.parametrize(("name", "optimum"), published_optima().items())
def test_published_optima(name, optimum):
    problem = maros_meszaros(name)
    solution = sc.Solver(problem).solve()
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(optimum, rel=1e-7)
    assert_optimum(problem, solution)


@needs_data
def test_near_ties_still_give_an_answer():
    problem = maros_meszaros("QSCSD8")
    random, cost = np.random.default_rng(1), problem.defaults.cost
    costs = cost * random.normal(1, 0.05, (200, len(cost)))
    batch = sc.Solver(problem).solve_batch(cost=costs)
    assert set(batch.status) <= {"optimal", "approximate"}
    for row in {0, *np.flatnonzero(batch.status != "optimal")}:
        truth = true_answer(instance_of(problem, {"cost": costs[row]}))[1]
        assert batch.objective[row] == pytest.approx(truth, rel=1e-7)


@pytest.mark.parametrize("backend", BACKENDS)
def test_random_problems_in_any_units(backend, seeds=range(25)):
    for seed in seeds:
        random = np.random.default_rng(seed)
        problem = random_qp(random, *random.integers([0, 1], 14))
        solution = sc.Solver(problem, backend).solve()
        assert_right(problem, solution)
        other, columns, worth = in_other_units(random, problem, 6)
        again = sc.Solver(other, backend).solve()
        assert again.status == solution.status
        if again.has_x:
            reached = problem.objective(again.x * columns, problem.instance({}))
            assert [again.objective / worth, reached] == pytest.approx([solution.objective] * 2)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_instance_far_from_the_first_in_size(backend):
    solver = sc.Solver(sc.QuadraticProblem(np.eye(2), 0, [[1, 1]], 0, 0), backend)
    for size in (0, 1, 1e-12, 1e12, 1e-6, 0):
        solution = solver.solve(cost=[-size, 0], row_lower=2 * size, row_upper=2 * size)
        assert solution.x == pytest.approx([1.5 * size, 0.5 * size], rel=1e-9, abs=0)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_flat_direction_of_a_rounded_matrix_is_unbounded(backend, unit):
    random = np.random.default_rng(0)
    root = random.normal(size=(4, 6))
    problem = sc.QuadraticProblem(unit * root.T @ root, random.normal(size=6), lower=-np.inf)
    solver, target = sc.Solver(problem, backend), random.normal(size=4)
    assert solver.solve().status == "unbounded"
    assert root @ solver.solve(cost=-unit * root.T @ target).x == pytest.approx(target)


def test_an_infeasible_instance_names_its_conflict():
    names = {"names": ["a", "b"], "row_names": ["slack", "need"]}
    problem = sc.QuadraticProblem(np.eye(2), 0, [[1, -1], [1, 1]], [-9, 3], upper=1, **names)
    solution = pickle.loads(pickle.dumps(sc.Solver(problem).solve()))
    assert (solution.status, solution.conflict) == ("infeasible", ["need"])
    assert sc.Solver(problem).solve(upper=5, lower=[6, 0]).status == "infeasible"
    assert sc.Solver(problem).solve(upper=1.5 - 1e-6).status == "infeasible"


def test_the_proof_refuses_points_near_the_optimum():
    random = np.random.default_rng(1)
    problem = sc.QuadraticProblem(np.eye(3), [-1, -2, 3], [[1, 1, 1]], row_upper=2)
    for _ in range(10):
        other, columns, worth = in_other_units(random, problem, 8)
        qp = Scaled(other, Units.of(other, other.defaults))
        dual = -0.5 * worth * columns[0] / other.A[0, 0]
        for miss in np.r_[np.zeros((1, 4)), 1e-6 * np.eye(4), [[1e-6, -1e-6, 0, 0]]]:
            point = np.zeros((2, 4))
            point[0, :3] = (np.array([0.5, 1.5, 0]) + miss[:3]) / columns / qp.column_units
            point[1, 3] = dual * (1 + miss[3]) * qp.weight * qp.units.variables[0, 3]
            assert bool(qp.judge(qp.numbers(other.defaults), point).faults) == miss.any()


@needs_data
@pytest.mark.parametrize("make", [sc.Solver, sc.Pruner])
@pytest.mark.parametrize("name", ["DUAL1", "CONT-050"])
def test_time_limits(make, name):
    problem = maros_meszaros(name)
    assert make(problem, time_limit=1e-6).solve().status == "limit"
    assert make(problem, time_limit=60).solve().status == "optimal"


def test_what_it_does_not_know_is_refused():
    problem = sc.QuadraticProblem([[1]], [1])
    with pytest.raises(ValueError, match="no options"):
        sc.Solver(problem, options={"threads": 2})
    with pytest.raises(ValueError, match="quadratic:daqp"):
        sc.Solver(problem, "quadratic:osqp")
