import numpy as np
import pytest
from scipy import sparse

import secateur as sc
from secateur.toolkit import kernels
from secateur.toolkit.scaling import cost_unit, equilibrate
from support import cold_solve


@pytest.mark.parametrize("seed", range(5))
def test_the_scaled_matrix_hardly_depends_on_the_units_given(seed):
    random = np.random.default_rng(seed)
    A = random.lognormal(size=(30, 40)) * (random.random((30, 40)) < 0.1)
    limits, cost = random.lognormal(size=70), random.lognormal(size=40)
    by_row, by_column = 10 ** random.uniform(-6, 6, 30), 10 ** random.uniform(-6, 6, 40)
    other = by_row[:, None] * A * by_column, limits * np.r_[1 / by_column, by_row], cost * by_column
    scaled = []
    for matrix, *rest in ((A, limits, cost), other):
        rows, columns = equilibrate(sparse.csr_array(matrix), *rest)
        assert (np.frexp(np.r_[rows, columns])[0] == 0.5).all()
        scaled.append((rows[:, None] * matrix * columns)[A > 0])
    assert np.abs(np.log2(scaled[0] / scaled[1])).max() < 3
    assert scaled[1].max() < 1.5


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (2, 0), (2, 3)])
def test_a_matrix_without_entries_keeps_its_units(shape):
    assert (np.concatenate(equilibrate(sparse.csr_array(shape))) == 1).all()


def test_the_compiled_cost_unit_is_the_same():
    random = np.random.default_rng(0)
    for _ in range(300):
        low, high = np.sort(random.uniform(-30, 19, 2))
        cost = 10 ** random.uniform(low, high, 6) * random.integers(-1, 2, 6)
        assert kernels.cost_unit(cost) == cost_unit(cost)
    assert cost_unit(np.array([0, -3, 40, 1e-15])) == 3


@pytest.mark.parametrize("tiny", [1e-30, 1e-12, 1e-6])
@pytest.mark.parametrize("integer", [False, True])
def test_many_tiny_entries_do_not_distort_the_answer(tiny, integer):
    """A chain of layers whose weights have partly decayed, as in an embedded network."""
    for seed in range(4):
        random, A = np.random.default_rng(seed), -np.eye(24, 32, 8)
        for first in (0, 8, 16):
            weights = random.normal(size=(8, 8))
            weights[:, 1::3] *= tiny if first else 1
            weights[2::3] = tiny * random.normal(size=(2, 8))
            A[first : first + 8, first : first + 8] = weights
        sides, bound = random.normal(size=24), np.r_[np.ones(8), np.full(24, 100)]
        whole = integer & (np.arange(32) == 0)
        problem = sc.LinearProblem(random.normal(size=32), A, sides, sides, -bound, bound, whole)
        solution = sc.Solver(problem, "highs").solve()
        assert solution.status in ("optimal", "approximate")
        assert solution.objective == pytest.approx(cold_solve(problem)[1], abs=1e-4)


@pytest.mark.parametrize("tiny", [1e-200, 1e-30, 1e-17, 1e-9])
@pytest.mark.parametrize("shape", [(1, 14), (10, 1), (10, 14)], ids=["columns", "rows", "entries"])
@pytest.mark.parametrize("integer", [False, True])
def test_bounded_variables_with_tiny_entries_count_as_absent_from_those_rows(tiny, shape, integer):
    for seed in range(3):
        random = np.random.default_rng(seed)
        A, faint = random.normal(size=(10, 14)), random.random(shape) < 0.4
        cost, activity = random.normal(size=14), (A * ~faint) @ random.integers(-1, 2, 14)
        rest = activity - 0.5, activity + 0.5, -3, 3, integer & (np.arange(14) % 2 == 0)
        solution = sc.Solver(sc.LinearProblem(cost, A * np.where(faint, tiny, 1), *rest)).solve()
        truth = cold_solve(sc.LinearProblem(cost, A * ~faint, *rest))[1]
        assert solution.status == "optimal" and solution.objective == pytest.approx(truth, abs=1e-5)
