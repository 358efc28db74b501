import pickle

import numpy as np
import pytest
from scipy import sparse

import secateur as sc
from secateur.problems.identity import fingerprint

Q = np.array([[2.0, 1.0], [1.0, 2.0]])
FORMS = [np.array, sparse.csr_array, sparse.coo_matrix]


def free(Q=Q, cost=(-3, 0), **more):
    return sc.QuadraticProblem(Q, cost, lower=-np.inf, **more)


def weighted(default=1.0):
    """Q is [[w, 1], [1, 2]]."""
    maps = {"Q": sc.AffineMap([0], {"w": [[1]]})}
    return free().with_parameters([sc.Parameter("w", default)], maps, varying_Q=([0], [0]))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([[1, 2], [2, 1]], "not convex"),
        ([[1e12, 2], [2, 1e-12]], "not convex"),
        ([[1, 0], [0, -1e-14]], r"not convex.*Q\[1, 1\]"),
        ([[0, 1e-9], [1e-9, 1]], "not convex"),
        ([[2, 1], [0, 2]], "one triangle"),
        ([[2, np.nan], [np.nan, 2]], r"Q\[0, 1\] is nan"),
        ([[np.inf, 1], [1, 2]], r"Q\[0, 0\] is inf"),
        (np.eye(3), "Q must have shape"),
        ([[1, 1]], "Q must have shape"),
    ],
)
def test_a_bad_matrix_is_refused_on_any_solve(form, bad, message):
    bad = form(np.array(bad, float))
    with pytest.raises(ValueError, match=message):
        free(bad)
    solver = sc.Solver(free())
    with pytest.raises(ValueError, match=message):
        solver.solve(Q=bad)
    with pytest.raises(ValueError, match=message):
        solver.solve_batch(Q=[sparse.csr_array(Q), bad])
    assert solver.solve().x == pytest.approx([2, -1])


@pytest.mark.parametrize("size", [5, 150, 400])
def test_convexity_agrees_with_eigenvalues_in_any_units(size):
    rng = np.random.default_rng(size)
    for density in (2 / size, 1):
        root = sparse.random(size - 2, size, density, random_state=rng).toarray()
        singular, units = root.T @ root, 10 ** rng.uniform(-5, 5, size)
        for matrix, good in [(singular, 1), (singular - 1e-7 * np.diag(singular.diagonal()), 0)]:
            used = matrix.diagonal() > 0
            if not good and np.linalg.eigvalsh(matrix[used][:, used])[0] > 0:
                continue
            for sign, sense in [(1, "min"), (-1, "max")]:
                scaled = sign * units[:, None] * matrix * units
                solver = sc.Solver(free(sign * np.eye(size), 0, sense=sense))
                if good:
                    solver.problem.instance({"Q": scaled}, True)
                    kept = free(scaled, 0, sense=sense).Q.toarray()
                    assert np.array_equal(kept, kept.T)
                    assert np.allclose(kept, scaled, 1e-12, 0)
                else:
                    with pytest.raises(ValueError, match="semidefinite"):
                        free(scaled, 0, sense=sense)
                    with pytest.raises(ValueError, match="semidefinite"):
                        solver.solve(Q=scaled)


def test_another_matrix_is_copied_and_lasts_one_solve():
    solver, other = sc.Solver(free()), 2 * Q
    assert solver.solve(Q=other).x == pytest.approx([1, -0.5])
    other *= 2
    assert solver.solve(Q=other).x == pytest.approx([0.5, -0.25])
    assert solver.solve().objective == pytest.approx(-3)
    assert solver.solve_batch(Q=[Q, 3 * Q]).objective == pytest.approx([-3, -1])
    other[0, 0] = -1
    with pytest.raises(ValueError, match="not convex"):
        solver.solve(Q=other)


def test_parameters_set_entries():
    problem = pickle.loads(pickle.dumps(weighted()))
    solver = sc.Solver(problem)
    batch = solver.solve_batch(w=[2, 1])
    assert batch.x == pytest.approx(np.array([[2, -1], [6, -3]]))
    instances = problem.instances({"w": [2, 1]})
    assert problem.objectives(batch.x, instances) == pytest.approx(batch.objective)
    assert problem.objective_gradient(batch.x, instances) == pytest.approx(0, abs=1e-8)
    assert problem.pull_back("w", {"Q": Q}, instances[0]) == 2
    assert problem.fields_set_by("w") == ["Q"]
    with pytest.raises(ValueError, match="not convex"):
        solver.solve(w=0.4)
    with pytest.raises(ValueError, match="whole matrix"):
        solver.solve(w=3, Q=Q)
    with pytest.raises(ValueError, match="not convex"):
        sc.Solver(weighted(0.0)).solve()


def test_copies_keep_the_quadratic_term():
    problem = free(integer=True)
    assert problem.altered(columns=np.array([1])).Q.toarray() == [[2]]
    assert problem.relax().objective(np.ones(2), problem.instance({})) == 0
    assert fingerprint(free()) == fingerprint(free(sparse.csc_array(Q))) != fingerprint(free(2 * Q))
    with pytest.raises(sc.PluginError, match="cannot solve"):
        sc.Solver(free(), "highs")
