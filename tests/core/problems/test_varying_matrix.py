import numpy as np
import pytest
from scipy import sparse

import secateur as sc
from secateur import generate
from secateur.problems.affine import AffineMap
from support import cold_solve, insistent


@pytest.mark.parametrize("make", [sc.Solver, insistent])
def test_parameters_in_the_matrix_are_followed_and_what_was_learned_stays(make):
    base, random = generate.auction(30, 20), np.random.default_rng(0)
    rows, columns = np.arange(20), np.arange(20)
    entries = {"entries": AffineMap(np.zeros(20), {"use": sparse.eye_array(20)})}
    problem = base.with_parameters([sc.Parameter("use", np.ones(20))], entries, (rows, columns))
    solver, uses = make(problem), random.uniform(0.9, 1.1, (20, 20))
    uses[5, :3] = 0
    batch = solver.solve_batch(use=uses)
    for use, objective in zip(uses, batch.objective, strict=True):
        A = base.A.toarray()
        A[rows, columns] = use
        plain = sc.LinearProblem(A=A, sense="max", **base.defaults._asdict())
        assert objective == pytest.approx(cold_solve(plain)[1])
    assert batch.work < 0.6 * 20 * batch[0].work
