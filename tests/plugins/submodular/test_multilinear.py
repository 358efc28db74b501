"""The smoothed solve against its optimality conditions, and its derivative against differences."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import expit

import secateur as sc
from secateur.arrays import read_only
from secateur_submodular import multilinear

both_forms = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


def draw(random):
    """Probabilities of which many are exactly 0 and some exactly 1."""
    matrix = random.random((7, 9)) * (random.random((7, 9)) < 0.5)
    matrix[random.random((7, 9)) < 0.1] = 1
    return matrix, random.uniform(0.5, 2, 9)


@both_forms
def test_no_feasible_direction_climbs(form):
    random = np.random.default_rng(0)
    for _ in range(60):
        matrix, weights = draw(random)
        budget, gamma = int(random.integers(0, 8)), 10 ** random.uniform(-6, 2)
        solution = multilinear.solve(
            budget, sc.Coverage(form(matrix), 1).instance({})["probabilities"], weights, gamma
        )
        x = solution.x
        assert solution.status == "approximate"
        assert x.min() >= 0 and x.max() <= 1 and x.sum() <= budget + 1e-12

        corners = np.vstack([x, x + np.eye(7)])
        values = (1 - (1 - corners[:, :, None] * matrix).prod(axis=1)) @ weights
        slope = values[1:] - values[0] - 2 * gamma * x
        steepest = linprog(-slope, np.ones((1, 7)), [budget], bounds=(0, 1))
        assert -steepest.fun - slope @ x < 1e-8
        assert solution.objective == pytest.approx(values[0])


@both_forms
@pytest.mark.parametrize(("budget", "gamma"), [(2, 2.5), (3, 1.2), (7, 0.5), (1, 30.0)])
def test_gradients_match_differences_that_stay_in_range(form, budget, gamma):
    random = np.random.default_rng(budget)
    for _ in range(4):
        given = dict(zip(("probabilities", "weights"), draw(random), strict=True))
        cotangent = random.normal(size=7)

        def solve(probabilities, weights):
            values = sc.Coverage(form(probabilities), budget, weights).instance({})
            return multilinear.solve(budget, values["probabilities"], values["weights"], gamma)

        solution = solve(**given)
        gradients = multilinear.differentiate(solution.evidence, cotangent, list(given))
        for name, value in given.items():
            differences = np.empty(value.shape)
            for place in np.ndindex(value.shape):
                moved, step = value.copy(), 1e-6 if value[place] < 0.5 else -1e-6
                moved[place] += step
                change = solve(**given | {name: moved}).x - solution.x
                differences[place] = cotangent @ change / step
            assert abs(differences).max() > 1e-3
            assert gradients[name] == pytest.approx(differences, rel=1e-3, abs=2e-4)


def test_no_unused_item_is_overlooked_among_many():
    random = np.random.default_rng(2)
    for _ in range(300):
        matrix, gamma = 0.3 * random.random((60, 20)) ** 4, 10 ** random.uniform(-2, 0)
        x = multilinear.solve(5, read_only(matrix), read_only(np.ones(20)), gamma).x
        fails = 1 - x[:, None] * matrix
        slope = matrix / fails @ fails.prod(axis=0) - 2 * gamma * x
        assert slope[x == 0].max(initial=0) <= slope[x > 0].min() + 1e-6


def test_saturated_and_nearly_equal_predictions_converge():
    random = np.random.default_rng(1)
    for _ in range(1500):
        items, targets = random.integers(1, 30), random.integers(1, 12)
        logits = np.outer(random.normal(size=items), random.normal(size=targets))
        matrix = expit(logits * 10 ** random.uniform(-2, 2) + 3 * random.normal())
        budget = int(random.integers(1, items + 1))
        values = sc.Coverage(matrix.astype(np.float32), budget).instance({})
        gamma = targets / budget**2 * 10 ** random.uniform(-4, 0)
        assert multilinear.solve(budget, *values.values(), gamma).status == "approximate"


def test_identical_items_on_a_ridge_have_a_finite_gradient():
    solution = multilinear.solve(1, np.ones((2, 1)), np.ones(1), 0.5)
    assert solution.x == pytest.approx([0.5, 0.5])
    gradients = multilinear.differentiate(solution.evidence, np.array([1.0, 0]), ["probabilities"])
    assert abs(gradients["probabilities"]).max() < 10


def test_too_many_fractional_entries_are_refused(monkeypatch):
    monkeypatch.setattr(multilinear, "MAX_FRACTIONAL", 3)
    solution = multilinear.solve(1, np.eye(4), np.ones(4), 5.0)
    with pytest.raises(ValueError, match="lower gamma"):
        multilinear.differentiate(solution.evidence, np.ones(4), ["weights"])
