import pyomo.environ as pyo
import pytest

import secateur as sc
import secateur_pyomo


@pytest.fixture(params=["scalar", "indexed"])
def model(request, monkeypatch):
    monkeypatch.setattr("pyomo.core.base.constraint.TEMPLATIZE_CONSTRAINTS", True)
    monkeypatch.setattr("pyomo.core.base.objective.TEMPLATIZE_OBJECTIVES", True)
    m = pyo.ConcreteModel()
    m.I = pyo.RangeSet(3)
    m.cap = pyo.Param(m.I, initialize=2, mutable=True)
    m.x = pyo.Var(m.I)
    m.each = pyo.Constraint(m.I, rule=lambda m, i: m.x[i] <= m.cap[i])
    m.span = pyo.Constraint(m.I, rule=lambda m, i: (0, m.x[i], 9))
    m.total = pyo.Constraint(rule=lambda m: sum(m.x[i] for i in m.I) == 5)
    index = [[0]] if request.param == "indexed" else []
    m.gain = pyo.Objective(
        *index, rule=lambda m, *_: sum(i * m.x[i] for i in m.I) + 1, sense=pyo.maximize
    )
    m.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    parts = m.component_data_objects((pyo.Constraint, pyo.Objective))
    assert all(hasattr(part, "template_expr") for part in parts)
    return m


def test_a_templatized_model_loads(model):
    problem = sc.load(model)
    assert sc.Solver(problem).solve().objective == pytest.approx(12)
    solution = sc.Solver(problem).solve(cap={3: 4})
    secateur_pyomo.write_back(model, problem, solution)
    assert (solution.objective, model.x[3].value) == pytest.approx((15, 4))


def test_the_drop_in_follows_a_templatized_model(model):
    solver = pyo.SolverFactory("secateur")
    assert solver.solve(model).problem.upper_bound == pytest.approx(12)
    assert model.dual[model.each[3]] == pytest.approx(2)
    model.cap[3] = 4
    assert solver.solve(model).problem.upper_bound == pytest.approx(15)
    model.later = pyo.Constraint(model.I, rule=lambda m, i: m.x[i] <= 3)
    assert solver.solve(model).problem.upper_bound == pytest.approx(14)
