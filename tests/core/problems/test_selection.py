"""What selection problems accept, and their objectives against enumeration."""

import itertools

import numpy as np
import pytest
from scipy import sparse

import secateur as sc

both_forms = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


@both_forms
@pytest.mark.parametrize("bad", [-0.1, 1.5, np.nan, np.inf])
def test_a_bad_probability_is_named_with_its_place(form, bad):
    good = np.array([[0, 0, 0], [0.5, 0, 1], [0, 0.25, 0.5]])
    wrong = good.copy()
    wrong[2, 1] = bad
    message = rf"probabilities\[2, 1\].* is {bad}"
    with pytest.raises(ValueError, match=message):
        sc.Coverage(form(wrong), 1)
    solver = sc.Solver(sc.Coverage(form(good), 1))
    with pytest.raises(ValueError, match=message):
        solver.solve(probabilities=form(wrong))
    with pytest.raises(ValueError, match="instance 1"):
        solver.solve_batch(probabilities=[form(good), form(wrong)])
    assert solver.solve().items == [1]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sc.Coverage(np.eye(2), -1), "budget must be a whole number"),
        (lambda: sc.Coverage(np.eye(2), 1.5), "budget must be a whole number"),
        (lambda: sc.Coverage(np.eye(2), np.nan), "budget must be a whole number"),
        (lambda: sc.Coverage([0.5, 0.5], 1), r"shape \(items, targets\)"),
        (lambda: sc.Coverage(np.eye(2), 1, [1, 2, 3]), r"weights must have shape \(2,\)"),
        (lambda: sc.Coverage(np.eye(2), 1, [1, -2]), r"weights\[1\] is -2"),
        (lambda: sc.Coverage(np.eye(2), 1, labels="abc"), "2 items but 3 labels"),
        (lambda: sc.Coverage(sparse.eye_array(2) * 1j, 1), "real numbers"),
        (lambda: sc.FacilityLocation(-np.eye(2), 1), r"similarities\[0, 0\] is -1"),
        (lambda: sc.Submodular(3, 3, 1), "callable"),
        (
            lambda: sc.Coverage(np.eye(2), 1).instance({"probabilities": sparse.eye_array(3)}),
            r"must have shape \(2, 2\)",
        ),
        (
            lambda: sc.Coverage(sparse.csr_array(([1.0], [7], [0, 1]), shape=(1, 2)), 1),
            "not a valid sparse matrix",
        ),
    ],
)
def test_bad_input_names_its_cause(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_sparse_input_is_neither_changed_nor_followed():
    repeated = sparse.csr_array(([0.25, 0.5, 0.25], [1, 0, 1], [0, 3]), shape=(1, 2))
    problem = sc.Coverage(repeated, 1)
    assert sc.Solver(problem).solve(probabilities=repeated).objective == 1
    assert repeated.indices.tolist() == [1, 0, 1]
    repeated.data[:] = 0
    assert sc.Solver(problem).solve().objective == 1


@both_forms
def test_the_objective_at_a_fractional_x_is_an_expectation(form):
    random = np.random.default_rng(0)
    matrix, weights = random.integers(0, 3, (5, 6)) / 2, random.random(6)
    problem = sc.Coverage(form(matrix), 2, weights)

    def expectation(x):
        return sum(
            np.where(chosen, x, 1 - x).prod() * weights @ (1 - (1 - matrix[list(chosen)]).prod(0))
            for chosen in itertools.product([False, True], repeat=5)
        )

    x = np.array([1, 0.3, 0, 1, 0.6])
    instances = problem.instances({"weights": weights[None]})
    assert problem.objective(x, instances[0]) == pytest.approx(expectation(x))
    assert problem.slopes("weights", x[None], instances) @ weights == pytest.approx(expectation(x))
    slopes = [expectation(x + unit) - expectation(x) for unit in np.eye(5)]  # Linear in each.
    assert problem.objective_gradient(x[None], instances)[0] == pytest.approx(slopes)


def test_predictions_are_copied_only_to_clip_them():
    problem, inside = sc.Coverage(np.eye(2), 1), np.full((3, 2, 2), 0.5)
    assert problem.clip("probabilities", inside) is inside
    assert (problem.clip("probabilities", inside + 1) == 1).all()
    assert (problem.clip("probabilities", inside - 1) == 0).all()
