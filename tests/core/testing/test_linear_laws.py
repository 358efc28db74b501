"""The kit catches our own backends once their answers to linear problems are tampered with."""

from itertools import count
from math import inf

import pytest

import secateur as sc
from secateur import testing
from secateur.testing import limits


def expect_caught(backend, law, message, hook, wrapper):
    plugins = sc.Plugins()
    plugins.wrap(type("Saboteur", (), {hook: sc.hookimpl(wrapper=True)(wrapper)})())
    (check,) = (check for check in testing.checks(backend, plugins=plugins) if law in str(check))
    with pytest.raises(testing.ConformanceError, match=message):
        check()


@pytest.mark.parametrize(
    ("detail", "corrupt", "message"),
    [
        ("duals", lambda duals: -duals, "wrong sign"),
        ("duals", lambda duals: 1.01 * duals, "A.T @ duals"),
        ("reduced_costs", lambda costs: 0 * costs, "reduced_costs is"),
        ("bound", lambda bound: bound + 1, "rules out the optimum"),
        ("bound", lambda bound: bound - 1, "does not prove"),
    ],
)
def test_corrupted_details(detail, corrupt, message):
    def wrapper(self):
        solution = yield
        if detail in solution.details:
            solution.details[detail] = corrupt(getattr(solution, detail))
        return solution

    expect_caught("highs", "gives the known answers", message, "secateur_solve", wrapper)


@pytest.mark.parametrize("name", ["row_lower", "row_upper", "lower", "upper", "duals"])
def test_wrong_gradients_by_sides_bounds_and_the_matrix(name):
    def wrapper(self):
        gradients = yield
        return {key: value * (2 if key == name else 1) for key, value in gradients.items()}

    by = "A" if name == "duals" else f".*{name}"
    expect_caught("qp", "gradients", f"by {by}.*slope", "secateur_smoothed_vjp", wrapper)


@pytest.mark.parametrize("stopped", ["limit", "approximate"])
def test_calling_a_stopped_search_optimal(stopped):
    def wrapper(self, time_limit):
        solution = yield
        if solution.status == stopped and solution.has_x and time_limit > 0:
            solution.status = sc.Status.OPTIMAL
        return solution

    expect_caught("highs", "when stopped", "optimum is|not prove", "secateur_solve", wrapper)


@pytest.mark.parametrize("integer", [True, False])
def test_ignoring_the_time_limit(integer, monkeypatch):
    class Deaf:
        @sc.hookimpl
        def secateur_open(self, problem):
            if isinstance(problem, sc.LinearProblem) and problem.integer.any() == integer:
                return sc.Offer(1, "it borrows", lambda: sc.Solver(problem, "highs"))

        @sc.hookimpl
        def secateur_solve(self, state, values):
            return state.solve(values)

    for clock in ("perf_counter", "_processor_time"):  # Each solve seems to take three seconds.
        monkeypatch.setattr(limits, clock, count(0, 3).__next__)
    (check,) = (check for check in testing.checks(Deaf()) if "when stopped" in str(check))
    with pytest.raises(testing.ConformanceError, match="ignores the limit"):
        check()


def test_the_hard_examples_have_the_optima_that_they_claim():
    for example in (limits.market_split(12), next(limits._ever_larger_lps())):
        solution = sc.Solver(example.problem, "highs", time_limit=inf).solve()
        assert solution.objective == pytest.approx(example.objective)


@pytest.mark.parametrize(
    ("blind", "message"),
    [
        (lambda problem, cost: abs(problem.A.data).min() < 1e-4, "its rows in other units"),
        (lambda problem, cost: abs(cost).max() < 1e-7, "tiny costs"),
        (lambda problem, cost: 0 < abs(cost).min() < 1e-8 * abs(cost[-1]) < 11, "penalty|units"),
    ],
)
def test_depending_on_units(blind, message):
    def wrapper(self, problem, values):
        solution = yield
        if solution.has_x and blind(problem, values["cost"]):  # Any feasible x will seem best.
            x = 0 * solution.x
            return sc.Solution("optimal", problem.objective(x, values), x)
        return solution

    expect_caught("highs", "units", message, "secateur_solve", wrapper)
