"""Control problems, whose equations leave few directions free."""

import numpy as np
import pytest
from scipy import sparse

import secateur as sc
from secateur_quadratic.interior import Interior


def controller(random, growth, sense):
    """Steer 6 states with 2 inputs for 25 steps. The first rows set the start."""
    step = np.linalg.qr(random.normal(size=(6, 6)))[0] * growth
    states = sparse.eye_array(156) - sparse.kron(sparse.eye_array(26, k=-1), step)
    inputs = sparse.kron(sparse.eye_array(26, 25, k=-1), random.normal(size=(6, 2)))
    changes = sparse.eye_array(48, 50) - sparse.eye_array(48, 50, k=2)
    A = sparse.block_array([[states, inputs], [None, changes]])
    sides, bounds = np.r_[np.zeros(156), np.full(48, 0.4)], np.r_[np.full(156, 3), [0.5] * 50]
    Q = sparse.diags_array(random.uniform(0.1, 2, 206) * (1 if sense == "min" else -1))
    return sc.QuadraticProblem(Q, np.zeros(206), A, -sides, sides, -bounds, bounds, sense=sense)


@pytest.mark.parametrize(("growth", "sense"), [(0.9, "min"), (1.0, "max"), (1.2, "min")])
def test_control_agrees_with_the_interior_method_and_does_without_it(growth, sense, monkeypatch):
    random = np.random.default_rng(0)
    problem = controller(random, growth, sense)
    pruner, peer = sc.Pruner(problem), sc.Solver(problem, "quadratic:piqp")
    for day in range(12):
        lower, upper = problem.defaults.row_lower.copy(), problem.defaults.row_upper.copy()
        lower[:6] = upper[:6] = 9.0 if day == 5 else random.uniform(-0.5, 0.5, 6)
        upper[0] += day == 10  # An equation becomes a range.
        values = {"cost": random.normal(size=206), "row_lower": lower, "row_upper": upper}
        expected = peer.solve(values)
        with monkeypatch.context() as patch:
            if expected.has_x and day < 10:
                patch.delattr(Interior, "solve")
            solution = pruner.solve(values)
        assert solution.status == expected.status == ("infeasible" if day == 5 else "optimal")
        if expected.has_x:
            assert solution.x == pytest.approx(expected.x, abs=1e-6)
