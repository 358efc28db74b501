from itertools import product

import numpy as np
import pytest

import secateur as sc
from quadratics import in_other_units, random_qp, true_answer

pytest.importorskip("pyscipopt")


def by_enumeration(problem):
    data, whole, best = problem.defaults, problem.integer, ("infeasible", np.nan)
    for choice in product([-1, 0, 1], repeat=whole.sum()):
        lower, upper = data.lower.copy(), data.upper.copy()
        lower[whole] = upper[whole] = choice
        fixed = problem.altered(data._replace(lower=lower, upper=upper), integer=False)
        status, objective = true_answer(fixed)
        if status == "unbounded":
            return status, objective
        if status == "optimal" and not problem.sign * (objective - best[1]) >= 0:
            best = status, objective
    return best


def check_a_random_problem(seed):
    random, whole = np.random.default_rng(seed), np.arange(6) < 2
    problem = random_qp(random, 3, 6, whole)
    data = problem.defaults
    bounds = {"lower": np.where(whole, -1.5, data.lower), "upper": np.where(whole, 1, data.upper)}
    problem = problem.altered(data._replace(cost=3 * data.cost, **bounds))
    status, objective = by_enumeration(problem)
    other, _, worth = in_other_units(random, problem, 6)
    for form, unit in ((problem, 1), (other, worth)):
        solution = sc.Pruner(form).solve()
        assert solution.status == status
        assert solution.objective / unit == pytest.approx(objective, 1e-5, 1e-6, nan_ok=True)
        assert status != "optimal" or (solution.x[whole] % 1 == 0).all()


@pytest.mark.parametrize("seed", range(6))
def test_it_agrees_with_enumeration_in_any_units(seed):
    check_a_random_problem(seed)


def best_subset(features, big_m):
    """Least squares on three of the features. Columns: weights, then whether each is used."""
    random, eye = np.random.default_rng(0), np.eye(features)
    X, y = random.normal(size=(60, features)), random.normal(size=60)
    A = np.block([[eye, -big_m * eye], [-eye, -big_m * eye], [0 * eye[0], np.ones(features)]])
    used = np.arange(2 * features) >= features
    Q, cost = np.pad(2 * X.T @ X, (0, features)), np.pad(-2 * X.T @ y, (0, features))
    limits = (
        -np.inf,
        np.r_[np.zeros(2 * features), 3],
        *np.where(used, [[0], [1]], [[-np.inf], [np.inf]]),
    )
    return X, y, sc.QuadraticProblem(Q, cost, A, *limits, used, offset=y @ y)


@pytest.mark.parametrize("big_m", [2, 1e6])
def test_best_subset_regression(big_m, capfd):
    X, y, problem = best_subset(7, big_m)
    subsets = [np.array(bits, bool) for bits in product([0, 1], repeat=7) if sum(bits) == 3]
    least = min(np.linalg.lstsq(X[:, subset], y)[1][0] for subset in subsets)
    solver = sc.Solver(problem)
    for solution in (solver.solve(), solver.solve()):
        assert solution.status == "optimal"
        assert [solution.objective, solution.bound] == pytest.approx([least, least])
    assert capfd.readouterr() == ("", "")


def test_limits_and_gaps_give_honest_bounds():
    problem = best_subset(12, 2)[2]
    optimum = sc.Solver(problem).solve().objective
    for arguments, status in (
        ({"gap": 0.5}, "approximate"),
        ({"options": {"limits/nodes": 1}}, "limit"),
    ):
        solution = sc.Solver(problem, **arguments).solve()
        assert solution.status == status
        assert solution.bound < optimum <= solution.objective + 1e-9
    assert sc.Solver(problem, time_limit=0).solve().status == "limit"


def test_the_relaxation_keeps_the_quadratic_term():
    solver = sc.Solver(sc.QuadraticProblem([[2]], [0], integer=True))
    relaxation = solver.relaxation(cost=[-2.5])
    assert sc.Solver(relaxation).solve().x == pytest.approx([1.25])
    assert (relaxation.cuts, relaxation.gap) == (0, pytest.approx(1 - 1.5 / 1.5625))
