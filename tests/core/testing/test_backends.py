"""Every installed backend passes the kit, and the kit's answers agree with other libraries'."""

import shutil

import networkx as nx
import pytest

import secateur as sc
from quadratics import instance_of, true_answer
from secateur import testing
from secateur.testing import catalogue
from support import cold_solve


def foreign_objects(name):
    """Examples for the load hooks that take another library's objects."""
    if name == "networkx":
        graph = nx.DiGraph([(0, 1, {"km": 4}), (0, 2, {"km": 9}), (1, 2, {"km": 2})])
        road = sc.ShortestPath(graph.edges, [4, 9, 2], 0, 2)
        ends = {"source": 0, "target": 2, "weight": "km"}
        yield testing.Example("graph", road, objective=6, x=[1, 0, 1], source=graph, options=ends)
    plan = sc.LinearProblem([5, 1], [[1, 1]], row_upper=3, upper=2, sense="max")
    if name == "cvxpy":
        import cvxpy as cp

        x = cp.Variable(2, bounds=[0, 2])
        model = cp.Problem(cp.Maximize(5 * x[0] + x[1]), [cp.sum(x) <= 3])
        yield testing.Example("model", plan, objective=11, x=[2, 1], source=model)
    if name == "objects":
        import highspy

        model = highspy.Highs()
        x = model.addVariables(2, ub=2)
        model.addConstr(x[0] + x[1] <= 3)
        model.setObjective(5 * x[0] + x[1], highspy.ObjSense.kMaximize)
        yield testing.Example("model", plan, objective=11, x=[2, 1], source=model)
    if name == "pyomo":
        import pyomo.environ as pyo

        model = pyo.ConcreteModel()
        model.x = pyo.Var([0, 1], bounds=(0, 2))
        model.room = pyo.Constraint(expr=model.x[0] + model.x[1] <= 3)
        model.gain = pyo.Objective(expr=5 * model.x[0] + model.x[1], sense=pyo.maximize)
        yield testing.Example("model", plan, objective=11, x=[2, 1], source=model)


@pytest.mark.parametrize("name", sc.Plugins().names())
def test_installed_backends_pass(name):
    plugin = sc.Plugins().get(name)
    assert not plugin.broken, plugin.complaint
    if plugin.error or (name == "pyomo" and not shutil.which("glpsol")):
        pytest.skip(plugin.error or "GLPK is not installed")
    checks = testing.checks("pyomo:glpk" if name == "pyomo" else name, foreign_objects(name))
    assert not [str(check) for check in checks if not check()]


def test_enumerated_answers_agree_with_scipy():
    compared = set()
    for example in catalogue.examples():
        problem = example.problem
        linear = problem if isinstance(problem, sc.LinearProblem) else problem.as_linear()
        if linear is not None and linear.size:
            status, objective = cold_solve(linear, **example.given)
            assert status == example.status, example.name
            assert status != "optimal" or objective == pytest.approx(example.objective)
            compared.add(status)
    assert compared == {"optimal", "infeasible", "unbounded"}


def test_quadratic_answers_agree_with_clarabel():
    compared = set()
    for example in catalogue.examples():
        if isinstance(example.problem, sc.QuadraticProblem) and not example.problem.integer.any():
            status, objective = true_answer(instance_of(example.problem, example.given))
            assert status == example.status, example.name
            assert status != "optimal" or objective == pytest.approx(example.objective, abs=1e-6)
            compared.add(status)
    assert compared == {"optimal", "infeasible", "unbounded"}


def test_an_example_is_the_same_with_its_defaults_spelt_out():
    for example in catalogue.examples():
        if isinstance(problem := example.problem, sc.LinearProblem):
            spelt_out = {name: value.copy() for name, value in example.values.items()}
            for pair in zip(problem.data(example.values), problem.data(spelt_out), strict=True):
                assert (pair[0] == pair[1]).all(), example.name


def test_calling_greedy_selection_optimal_is_caught():
    class Boast:
        @sc.hookimpl(wrapper=True)
        def secateur_solve(self):
            solution = yield
            solution.status = sc.Status.OPTIMAL
            return solution

    plugins = sc.Plugins()
    plugins.wrap(Boast())
    with pytest.raises(testing.ConformanceError, match=r"secateur_solve fails on 'coverage"):
        testing.check_plugin("submodular", plugins=plugins)
