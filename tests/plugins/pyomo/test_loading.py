import pickle
import subprocess
import sys

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.gdp import Disjunction

import secateur as sc
from pyomo_models import assert_solved, plant, reference, square
from secateur_pyomo import write_back
from support import insistent


def store(model, given):
    for name, values in given.items():
        for entry, value in zip(model.component(name).values(), np.ravel(values), strict=True):
            entry.value = float(value)


@pytest.mark.parametrize("make", [sc.Solver, insistent])
@pytest.mark.parametrize("integer", [False, True])
@pytest.mark.parametrize("sense", [pyo.maximize, pyo.minimize])
def test_params_anywhere_agree_with_pyomo(sense, integer, make):
    model, random = plant(sense, integer), np.random.default_rng(1)
    problem = pickle.loads(pickle.dumps(sc.load(model)))
    solver, defaults = make(problem), {n: p.default for n, p in problem.parameters.items()}
    assert set(defaults) == {"price", "use", "hours", "most", "fee", "efficiency", "rent"}
    for names in [[], *([name] for name in defaults), list(defaults)]:
        given = {n: defaults[n] * random.uniform(0.7, 1.3, defaults[n].shape) for n in names}
        solution = solver.solve(given)
        store(model, defaults | given)
        write_back(model, problem, solution)
        assert solution.objective == pytest.approx(model.profit())
        assert model.unused.value == 7 and model.unused.stale and not model.spare.stale
        assert_solved(model, duals=not integer)


def test_dicts_scalars_and_batches():
    model = plant()
    solver = sc.Solver(sc.load(model))
    batch = solver.solve_batch(price={("oil, raw", 2): 30}, fee=[0.1, 0.9], efficiency=[0.5, 0.7])
    for objective, fee, efficiency in zip(batch.objective, [0.1, 0.9], [0.5, 0.7], strict=True):
        model.price["oil, raw", 2], model.fee, model.efficiency = 30, fee, efficiency
        assert objective == pytest.approx(reference(model).profit())


def test_what_was_learned_outlives_params_in_the_matrix():
    problem = sc.load(plant())
    pruner = insistent(problem)
    first = pruner.solve()
    later = pruner.solve(use=problem.parameters["use"].default * 1.001)
    assert later.work < first.work and pruner.memory.round == 2


def test_a_pruner_is_saved_for_a_loaded_model(tmp_path):
    pruner = insistent(sc.load(plant()))
    expected = pruner.solve(rent=3).objective
    pruner.save(tmp_path / "plant")
    again = sc.Pruner.load(tmp_path / "plant", sc.load(plant()))
    assert again.solve(rent=3).objective == pytest.approx(expected)


@pytest.mark.parametrize("backend", [None, "highs", "scip"])
def test_params_may_have_the_names_of_fields(backend):
    m = pyo.ConcreteModel()
    m.cost = pyo.Param(range(3), initialize=dict(enumerate([2, 3, 4])), mutable=True)
    m.upper, m.lower = pyo.Param(mutable=True), pyo.Param(range(3), mutable=True)
    m.x = pyo.Var(range(3), domain=pyo.Binary)
    m.fit = pyo.Constraint(expr=pyo.summation(m.cost, m.x) <= m.upper)
    m.total = pyo.Objective(expr=pyo.summation(m.lower, m.x), sense=pyo.maximize)
    solver = sc.Pruner(sc.load(m), backend)
    assert solver.solve(upper=5, lower=[3, 4, 6]).objective == 7
    assert solver.solve(upper=5, lower=[3, 4, 6], cost=[1, 3, 4]).objective == 9
    assert solver.solve_batch(upper=[4, 7], lower=[3, 4, 6]).objective.tolist() == [6, 10]


def test_an_abstract_model_loads_once_instantiated():
    m = pyo.AbstractModel()
    m.kinds = pyo.Set()
    m.cost = pyo.Param(m.kinds, mutable=True, default=2)
    m.x = pyo.Var(m.kinds, bounds=(1, 3))
    m.total = pyo.Objective(rule=lambda m: pyo.summation(m.cost, m.x))
    with pytest.raises(ValueError, match="create_instance"):
        sc.load(m)
    instance = m.create_instance({None: {"kinds": {None: ["b", "a"]}, "cost": {"a": -1}}})
    solver = sc.Solver(sc.load(instance))
    assert solver.problem.names == ("x[b]", "x[a]")
    assert solver.solve().objective == -1
    assert solver.solve(cost=[-1, 5]).x.tolist() == [3, 1]


def test_missing_and_nan_values_are_named():
    m = pyo.ConcreteModel()
    m.price = pyo.Param(["a", "b", "never read"], mutable=True, initialize={"a": 1})
    m.cap = pyo.Param(mutable=True)
    m.x = pyo.Var(["a", "b"], bounds=(0, m.cap))
    m.total = pyo.Objective(expr=sum(m.price[k] * m.x[k] for k in "ab"))
    solver = sc.Solver(sc.load(m))
    assert solver.solve(price={"b": -2}, cap=4).objective == -8
    assert solver.solve(price={"b": -2}, cap=np.inf).status == "unbounded"
    for given, complaint in [
        ({"cap": 4}, r"price.*'b'.*no value"),
        ({"price": {"b": 1}}, "cap.*no value"),
        ({"price": [np.nan, 1, 1], "cap": 4}, r"price.*'a'.*NaN"),
        ({"price": [np.inf, 1, 1], "cap": 4}, r"price.*'a'.*inf"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            solver.solve(given)


def test_a_division_by_zero_names_its_place():
    with pytest.raises(ValueError, match=r"make\[rye,1\]' in 'shift\[1\].mix.band"):
        sc.Solver(sc.load(plant())).solve(efficiency=0)


UNREPRESENTABLE = {
    "product": lambda m: pyo.Constraint(expr=m.x[0] * m.x[1] <= 1),
    "power": lambda m: pyo.Constraint(expr=m.x[0] ** m.p <= 1),
    "quotient": lambda m: pyo.Constraint(expr=m.p / m.x[0] <= 1),
    "function": lambda m: pyo.Constraint(expr=abs(m.x[0]) <= 1),
    "condition": lambda m: pyo.Constraint(expr=pyo.Expr_if(m.x[0] >= 1, m.x[1], 0) <= 1),
    "variable side": lambda m: pyo.Constraint(expr=pyo.inequality(m.x[0], m.x[1], 1)),
    "sos": lambda m: pyo.SOSConstraint(var=m.x, sos=1),
    "piecewise": lambda m: pyo.Piecewise(
        m.x[0], m.x[1], pw_pts=[0, 1, 2, 3], f_rule=[0, 2, 1, 3], pw_constr_type="EQ"
    ),
    "disjunction": lambda m: Disjunction(expr=[[m.x[0] <= 1], [m.x[1] <= 1]]),
    "logic": lambda m: pyo.LogicalConstraint(expr=m.flag),
    "second objective": lambda m: pyo.Objective(expr=m.x[0]),
}


@pytest.mark.parametrize("read", [sc.load, lambda m: pyo.SolverFactory("secateur").solve(m)])
@pytest.mark.parametrize("kind", UNREPRESENTABLE)
def test_what_cannot_be_represented_is_refused_by_name(kind, read):
    m = square()
    m.part = pyo.Block()
    read(m)
    m.part.culprit = UNREPRESENTABLE[kind](m)
    with pytest.raises(ValueError, match=r"part\.culprit"):
        read(m)
    m.part.deactivate()
    read(m)


def test_a_domain_with_gaps_is_refused():
    m = square()
    m.x[1].domain = pyo.RangeSet(0, 4, 2)
    with pytest.raises(ValueError, match=r"x\[1\].*gaps"):
        sc.load(m)


def test_a_transformed_disjunction_loads():
    m = square()
    m.either = UNREPRESENTABLE["disjunction"](m)
    pyo.TransformationFactory("gdp.bigm").apply_to(m)
    assert sc.Solver(sc.load(m)).solve().objective == pytest.approx(4)


def test_sparse_params_keep_their_defaults_and_stay_sparse():
    m = square()
    m.flat = pyo.Param(range(4), mutable=True, default=2, initialize={3: 5})
    m.ruled = pyo.Param(range(3), mutable=True, default=lambda _, i: i + 1)
    m.open = pyo.Param(pyo.Any, mutable=True, default=0.5)
    m.cap = pyo.Constraint(expr=m.flat[1] * m.x[0] + m.x[1] <= m.ruled[1] + m.open["z"])
    problem = sc.load(m)
    defaults = {name: p.default.tolist() for name, p in problem.parameters.items()}
    assert defaults == {"p": 1, "flat": [2, 2, 2, 5], "ruled": [1, 2, 3], "open": [0.5]}
    assert len(list(m.flat.sparse_keys())) == 2
    assert sc.Solver(problem).solve(open={"z": 2}).objective == pytest.approx(3.5)


def test_a_block_loads_with_the_variables_and_params_that_it_borrows():
    m = square()
    m.part = pyo.Block()
    m.part.total = pyo.Objective(expr=-m.x[1])
    m.part.cap = pyo.Constraint(expr=m.x[1] <= m.p)
    problem = sc.load(m.part)
    write_back(m.part, problem, sc.Solver(problem).solve(p=2))
    assert m.x.extract_values() == {0: None, 1: 2}


def test_functions_of_params_agree_with_pyomo():
    m = square()
    m.q = pyo.Param(initialize=0.5, mutable=True)
    weight = pyo.exp(-m.q) * abs(m.p - 2) + 2**m.q + pyo.floor(m.p) / pyo.sqrt(m.p + m.q)
    choice = pyo.Expr_if(pyo.inequality(0, m.p, 2), 2 * m.x[0] + 1, m.q * m.x[1])
    m.total.expr = weight * m.x[0] + choice + pyo.Expr_if(m.p == 3, m.q, -1) * m.x[1]
    problem = sc.load(m)
    m.x.set_values({0: 1.5, 1: 2.5})
    for m.p, m.q in [(1.5, 0.2), (3, 0.7), (2.5, -1)]:
        values = problem.instance({"p": m.p.value, "q": m.q.value})
        assert problem.objective(np.array([1.5, 2.5]), values) == pytest.approx(m.total())


def test_long_chains_and_shared_expressions_load():
    m, growth = square(), 1
    for _ in range(1500):
        growth = growth * m.p
    m.level = pyo.Expression(range(60))
    m.level[0] = m.x[1]
    for t in range(1, 60):
        m.level[t] = 0.5 * m.level[t - 1] + 0.5 * m.level[t - 1]
    m.total.expr = growth * m.x[0] + m.level[59]
    assert sc.Solver(sc.load(m)).solve(p=1.001).objective == pytest.approx(3 * 1.001**1500 + 3)


def test_an_infeasible_model_names_its_conflict_and_is_left_alone():
    model = plant()
    problem = sc.load(model)
    solution = sc.Solver(problem).solve(hours={2: -1})
    assert {"least", "shift[2].time"} <= set(solution.conflict)
    with pytest.raises(sc.NoSolutionError):
        write_back(model, problem, solution)
    assert model.spare.value is None


def test_a_solution_goes_into_a_clone_but_not_into_a_stranger():
    model = plant()
    problem = sc.load(model)
    solution = sc.Solver(problem).solve()
    write_back(model, problem, solution)
    clone = model.clone()
    clone.spare.value = None
    write_back(clone, problem, solution)
    assert clone.spare.value == model.spare.value
    with pytest.raises(ValueError, match="no Var 'make"):
        write_back(square(), problem, solution)


def test_targets_must_be_affine_and_in_the_objective_alone():
    problem = sc.load(plant())
    problem.check_target("price")
    for target, complaint in {"rent": "affine", "fee": "lower", "efficiency": "entries"}.items():
        with pytest.raises(ValueError, match=complaint):
            problem.check_target(target)


def test_spo_plus_through_a_param_equals_spo_plus_on_the_costs():
    torch = pytest.importorskip("torch")
    from secateur import learn

    problem, random = sc.load(plant()), np.random.default_rng(0)
    plain = sc.LinearProblem(A=problem.A, sense="max", **problem.defaults._asdict())
    efficiency, fee = (problem.parameters[name].default.item() for name in ("efficiency", "fee"))
    rest = torch.tensor(problem.defaults.cost[9:]).expand(4, -1)

    def costs(prices):
        return torch.cat((prices * efficiency - fee, rest), dim=1)

    predicted = torch.tensor(random.uniform(1, 5, (4, 9)), requires_grad=True)
    true = torch.tensor(random.uniform(1, 5, (4, 9)))
    ours = learn.SPOPlus(problem, target="price")(predicted, true)
    theirs = learn.SPOPlus(plain)(costs(predicted), costs(true))
    assert ours.item() == pytest.approx(theirs.item()) and ours.item() > 0
    torch.testing.assert_close(*(torch.autograd.grad(loss, predicted) for loss in (ours, theirs)))


def test_other_work_does_not_import_pyomo():
    script = (
        "import sys, secateur as sc; sc.Solver(sc.LinearProblem([1], [[1]])).solve(); "
        "assert not sc.Plugins().get('pyomo').error and 'pyomo' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_term_with_a_plain_zero_factor_need_not_be_linear():
    m = square()
    m.curvature = pyo.Param([0, 1], initialize=0)
    m.total.expr += m.curvature[0] * m.x[0] ** 2 + m.curvature[1] * m.x[0] * m.x[1]
    m.cap = pyo.Constraint(expr=m.x[0] * (0 * m.x[1] + 2) <= m.p)
    assert sc.Solver(sc.load(m)).solve().objective == 3.5


def test_a_replaced_param_is_refused():
    m = square()
    m.cap = pyo.Constraint(expr=m.x[0] <= m.p)
    m.del_component(m.p)
    m.p = pyo.Param(initialize=2, mutable=True)
    with pytest.raises(ValueError, match="'p' is in use, but was deleted or replaced"):
        sc.load(m)


@pytest.mark.parametrize("replaced", ["member", "members", "constraint", "block"])
def test_a_solution_goes_to_components_that_were_built_anew(replaced):
    def build(block):
        block.cap = pyo.Constraint([0], rule=lambda _, i: m.x[i] <= m.p)

    m = square()
    m.dual, m.part = pyo.Suffix(direction=pyo.Suffix.IMPORT), pyo.Block(rule=build)
    problem = sc.load(m)
    solution = sc.Solver(problem).solve()
    write_back(m, problem, solution)
    if replaced == "block":
        m.del_component(m.part)
        m.part = pyo.Block(rule=build)
    elif replaced == "constraint":
        m.part.del_component("cap")
        build(m.part)
    else:
        m.part.cap.clear() if replaced == "members" else m.part.cap.__delitem__(0)
        m.part.cap[0] = m.x[0] <= m.p
    write_back(m, problem, solution)
    assert m.dual[m.part.cap[0]] == 1


def test_a_series_goes_by_its_labels_where_they_are_all_the_param_s():
    pandas = pytest.importorskip("pandas")
    m = square()
    m.reversed = pyo.Param([1, 0], initialize=0, mutable=True)
    m.from_one = pyo.Param([1, 2], initialize=0, mutable=True)
    series = pandas.Series([5, 7])
    values = sc.load(m).instance({"reversed": series, "from_one": series})
    assert values["reversed"].tolist() == [7, 5] and values["from_one"].tolist() == [5, 7]
