import numpy as np
import pytest
from scipy import sparse

import secateur as sc
from secateur.problems.affine import AffineMap

PLAIN = sc.LinearProblem([1, 2, 3], np.ones((2, 3)), row_lower=0, row_upper=4, upper=1)


def mapped():
    random = np.random.default_rng(0)
    maps = {
        field: AffineMap(np.ones(size), {"p": sparse.csr_array(random.normal(size=(size, 4)))})
        for field, size in {"cost": 3, "offset": 1, "row_upper": 2}.items()
    }
    return PLAIN.with_parameters([sc.Parameter(name, np.ones(4)) for name in "pq"], maps)


@pytest.mark.parametrize("leading", [(), (5,)])
@pytest.mark.parametrize("problem", [PLAIN, mapped()])
def test_pull_back_agrees_with_differences(problem, leading):
    random = np.random.default_rng(1)
    given = {name: p.default + 1 for name, p in problem.parameters.items()}
    values = problem.instance(given)
    weights = {
        field: random.normal(size=leading + getattr(problem.defaults, field).shape)
        for field in ("cost", "offset", "row_upper", "lower")
    }

    def total(values):
        data = problem.data(values)
        return sum(np.dot(weight, getattr(data, field)) for field, weight in weights.items())

    for name, parameter in problem.parameters.items():
        step = random.normal(size=parameter.shape)
        gradient = problem.pull_back(name, weights, values)
        assert gradient.shape == leading + parameter.shape
        moved = total(problem.instance(given | {name: given[name] + step}))
        assert np.dot(gradient, step) == pytest.approx(moved - total(values))


def test_the_fields_that_a_parameter_sets_are_listed():
    assert mapped().fields_set_by("p") == ["cost", "offset", "row_upper"]
    assert mapped().fields_set_by("q") == []
    assert PLAIN.fields_set_by("lower") == ["lower"]


@pytest.mark.parametrize("matrix", [np.eye(3), np.eye(3)[::-1], 2 * np.eye(3), np.tri(3)])
def test_maps_near_the_identity_are_applied_and_checked(matrix):
    cost = AffineMap(np.zeros(3), {"p": sparse.csr_array(matrix)})
    for high in (9, np.inf):
        problem = PLAIN.with_parameters([sc.Parameter("p", np.ones(3), high=high)], {"cost": cost})
        assert (problem.data(problem.instance({"p": [1, 2, 3]})).cost == matrix @ [1, 2, 3]).all()
    with pytest.raises(ValueError, match=r"cost.* is inf"):
        problem.data(problem.instance({"p": [1, 2, np.inf]}))


def test_leaving_a_parameter_out_is_passing_its_default():
    plain = sc.LinearProblem([1, 1], [[1, 1]], row_lower=1)
    price = sc.Parameter("price", [3.0, 5.0])
    problem = plain.with_parameters([price], {"cost": sc.AffineMap([0, 0], {"price": np.eye(2)})})
    solver = sc.Solver(problem)
    assert solver.solve().objective == solver.solve(price=[3, 5]).objective == 3
    assert sc.Solver(plain).solve().objective == 1


@pytest.mark.parametrize(
    ("field", "constant", "terms", "message"),
    [
        ("costs", [0, 0, 0], {"price": np.ones((3, 2))}, "unknown field 'costs'"),
        ("cost", [0, 0, 0], {"prise": np.ones((3, 2))}, "unknown parameter 'prise'"),
        ("cost", [0, 0, 0], {"price": np.ones((2, 3))}, "needs a row for each entry"),
        ("cost", [0, 0, 0], {"price": np.ones((3, 3))}, "3 columns for 'price'"),
        ("cost", [0, 0], {"price": np.ones((2, 2))}, r"cost must have shape \(3,\)"),
        ("offset", [0, 0], {"price": np.ones((2, 2))}, r"offset must have shape \(1,\)"),
        ("cost", [[0, 0, 0]], {}, "constant must be a flat array"),
        ("cost", [0, 0, 0], {"grid": np.ones((3, 2))}, r"'grid'.* has shape \(1, 2\)"),
        ("entries", [0], {"price": np.ones((1, 2))}, "needs their places"),
    ],
)
def test_a_map_that_does_not_fit_is_named(field, constant, terms, message):
    parameters = [sc.Parameter("price", [1, 2]), sc.Parameter("grid", [[1, 2]])]
    with pytest.raises(ValueError, match=message):
        PLAIN.with_parameters(parameters, {field: AffineMap(constant, terms)})


@pytest.mark.parametrize(("default", "scalars"), [(1, []), (1, ["p"]), ([1], ["p"])])
def test_a_parameter_is_scalar_by_its_own_shape(default, scalars):
    cost = AffineMap([0, 0, 0], {"p": [[-1], [-2], [1]]}, scalars)
    solver = sc.Solver(PLAIN.with_parameters([sc.Parameter("p", default)], {"cost": cost}))
    assert solver.solve().objective == -3
    assert solver.solve_batch(p=np.multiply.outer([2, -1], default)).objective.tolist() == [-6, -1]


def test_a_map_keeps_its_own_numbers():
    constant, matrix = np.zeros(3), sparse.csr_array(-np.eye(3))
    cost = AffineMap(constant, {"p": matrix})
    problem = PLAIN.with_parameters([sc.Parameter("p", np.ones(3))], {"cost": cost})
    constant[:], matrix.data[:] = -5, -7
    assert sc.Solver(problem).solve(p=np.ones(3)).objective == -3
