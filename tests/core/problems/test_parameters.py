import pickle

import numpy as np
import pytest
from scipy import sparse

import secateur as sc
from secateur import generate


@pytest.fixture
def lp():
    return sc.LinearProblem([1, 2, 3], [[1, 1, 1]], row_lower=1, names=["a", "b", "c"])


@pytest.mark.parametrize("kind", [sc.Solver, sc.Pruner])
@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"cost": [1, np.nan, 3]}, r"cost\[1\] \('b'\) is nan"),
        ({"cost": [1, 2, -np.inf]}, r"cost\[2\].* is -inf"),
        ({"cost": [1e20, 2, 3]}, r"cost\[0\].*below 1e\+20"),
        ({"cost": [1, None, 3]}, r"cost\[1\]"),
        ({"cost": np.ma.array([1, 2, 3], mask=[0, 0, 1])}, r"cost\[2\]"),
        ({"cost": [1, 2]}, r"cost must have shape \(3,\), not \(2,\)"),
        ({"cost": 1}, "cost must have shape"),
        ({"cost": np.ones((2, 3))}, "solve_batch"),
        ({"cost": ["x", 2, 3]}, "cost must be an array of real numbers"),
        ({"cost": [1j, 2, 3]}, "cost must be an array of real numbers"),
        ({"cost": {"d": 1}}, "cost has no entry 'd'"),
        ({"costs": [1, 2, 3]}, "unknown parameter 'costs': did you mean 'cost'"),
        ({"cost": [3, 2, 1], "lower": [0, np.inf, 0]}, r"lower\[1\]"),
        ({"row_upper": [np.nan]}, r"row_upper\[0\] is nan"),
    ],
)
def test_bad_input_is_named_and_leaves_the_solver_as_it_was(lp, kind, given, message):
    solver = kind(lp)
    with pytest.raises(ValueError, match=message):
        solver.solve(**given)
    assert solver.solve().x.tolist() == [1, 0, 0]


def test_a_batch_error_names_the_instance(lp):
    costs = np.ones((40_000, 3))
    costs[39_000, 2] = np.nan
    with pytest.raises(ValueError, match=r"cost\[2\] \('c'\) of instance 39000"):
        sc.Solver(lp).solve_batch(cost=costs)
    with pytest.raises(ValueError, match="cost has 2, upper has 3"):
        sc.Solver(lp).solve_batch(cost=np.ones((2, 3)), upper=np.ones((3, 3)))
    with pytest.raises(ValueError, match="leading axis"):
        sc.Solver(lp).solve_batch(cost=np.ones(3))


@pytest.mark.parametrize("kind", [sc.Solver, sc.Pruner])
def test_a_parameter_left_out_has_the_problems_own_value(lp, kind):
    solver = kind(lp)
    for _ in range(10):
        assert solver.solve(cost=[3, 2, 1], row_lower=5, upper=4).objective == 6
        assert solver.solve({"cost": {"a": 7}}).objective == 2
        assert solver.solve().objective == 1


@pytest.mark.parametrize("kind", [sc.Solver, sc.Pruner])
def test_arrays_may_be_reused_by_the_caller(lp, kind):
    solver, cost, side = kind(lp), np.ones(3), np.ones(1)
    for step in range(1, 12):
        cost[:], side[:] = [step, 20, 30], step
        solution = solver.solve(cost=cost, row_lower=side)
        assert solution.objective == step * step
        solution.x[:] = cost[:] = -1
        assert solution.reduced_costs == pytest.approx([0, 20 - step, 30 - step])


def test_problems_are_immutable_and_pickle():
    cost, A = np.array([1.0, 2.0]), sparse.csr_array([[1.0, 1.0]])
    problem = sc.LinearProblem(cost, A, row_lower=1)
    cost[0] = A.data[0] = 9
    with pytest.raises(AttributeError, match="immutable"):
        problem.sense = "max"
    for original in (problem, generate.grid(3, 3)):
        copy = pickle.loads(pickle.dumps(original))
        assert not copy.parameter("cost").default.flags.writeable
        assert sc.Solver(copy).solve().objective == sc.Solver(original).solve().objective
    assert sc.Solver(problem).solve().objective == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"A": [[1, np.nan]]}, r"A\[0, 1\] is nan"),
        ({"A": [[1e15, 1]]}, r"A\[0, 0\]"),
        ({"A": [1, 1]}, "A must have shape"),
        ({"row_upper": [1, 2]}, r"row_upper must have shape \(1,\)"),
        ({"sense": "maximise"}, "sense must be"),
        ({"integer": [0, 2]}, "integer must be"),
    ],
)
def test_a_bad_problem_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        sc.LinearProblem(**{"cost": [1, 1], "A": [[1, 1]], **arguments})


def test_pandas_labels_count_if_they_are_the_problems(lp):
    pandas = pytest.importorskip("pandas")
    solver = sc.Solver(lp)
    assert solver.solve(cost=pandas.Series({"c": 1, "b": 5, "a": 9})).x.tolist() == [0, 0, 1]
    assert solver.solve(cost=pandas.Series([1, 5, 9])).x.tolist() == [1, 0, 0]
    table = pandas.DataFrame({"c": [0.5, 9], "a": [7, 7]})
    assert solver.solve_batch(cost=table).objective.tolist() == [0.5, 2]
    with pytest.raises(ValueError, match="no entry 'd'"):
        solver.solve(cost=pandas.Series({"a": 1, "d": 2, "c": 3}))


def test_a_dict_of_lists_is_a_batch(lp):
    solver = sc.Solver(lp)
    assert solver.solve_batch(cost={"c": [0.5, 9], "a": [7, 7]}).objective.tolist() == [0.5, 2]
    assert solver.solve_batch(cost={"c": [0.5, 9], "a": 7}).objective.tolist() == [0.5, 2]
    with pytest.raises(ValueError, match="one length"):
        solver.solve_batch(cost={"c": [1, 2], "a": [1, 2, 3]})
    with pytest.raises(ValueError, match="use solve_batch"):
        solver.solve(cost={"c": [1, 2]})


def test_a_box_needs_no_matrix():
    assert sc.Solver(sc.LinearProblem([1, -2], upper=1)).solve().x.tolist() == [0, 1]
