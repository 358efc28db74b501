"""A change of units changes no status and no objective."""

import numpy as np
import pytest
from scipy import sparse

import secateur as sc
from support import DATA, cold_solve, insistent, needs_data, random_lp

inf = np.inf
MAKERS = [sc.Solver, insistent]


def with_penalty(problem, random):
    """Add a column that relieves one row at a great cost."""
    data, relief = problem.defaults, np.zeros((problem.A.shape[0], 1))
    relief[random.integers(len(relief))] = 1
    return sc.LinearProblem(
        np.r_[data.cost, problem.sign * 1e6],
        np.c_[problem.A.toarray(), relief],
        *(data.row_lower, data.row_upper, np.r_[data.lower, 0], np.r_[data.upper, inf]),
        sense=problem.sense,
    )


class Restated:
    """An LP in other units."""

    def __init__(self, problem, random):
        self.rows, self.columns = (10 ** random.uniform(-6, 6, k) for k in problem.A.shape)
        self.money = 10 ** random.uniform(-3, 3)
        A = sparse.diags_array(self.rows) @ problem.A @ sparse.diags_array(self.columns)
        self.problem = sc.LinearProblem(A=A, sense=problem.sense, **self.given(problem.defaults))

    def given(self, data):
        return {
            "cost": data.cost * self.columns * self.money,
            "offset": data.offset * self.money,
            "row_lower": data.row_lower * self.rows,
            "row_upper": data.row_upper * self.rows,
            "lower": data.lower / self.columns,
            "upper": data.upper / self.columns,
        }


def moved(data, random):
    noise, changes = random.choice([0.01, 0.3, 2]), {}
    if random.random() < 0.7:
        changes["cost"] = data.cost + noise * random.normal(size=len(data.cost))
    for low, high in (("row_lower", "row_upper"), ("lower", "upper")):
        if random.random() < 0.3:
            shift = noise * random.normal(size=len(getattr(data, low)))
            changes |= {low: getattr(data, low) + shift, high: getattr(data, high) + shift}
    return data._replace(**changes)


@pytest.mark.parametrize("seed", range(30))
def test_rescaling_over_twelve_decades_changes_nothing(seed):
    random = np.random.default_rng(seed)
    problem = random_lp(random, random.integers(1, 14), random.integers(1, 14))
    problem = with_penalty(problem, random) if seed % 2 else problem
    other = Restated(problem, random)
    stream = [moved(problem.defaults, random) for _ in range(20)]
    statuses, truth = zip(*(cold_solve(problem, **data._asdict()) for data in stream), strict=True)
    given = [other.given(data) for data in stream]
    for make in MAKERS:
        solver = make(other.problem, "highs")
        singly = [solver.solve(one) for one in given]
        batch = solver.solve_batch({name: [one[name] for one in given] for name in given[0]})
        for answers in (singly, batch):
            assert [answer.status for answer in answers] == list(statuses)
            found = [answer.objective / other.money for answer in answers]
            np.testing.assert_allclose(found, truth, 1e-7, 1e-7)


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("gram", [1e-3, 1e-6, 1e-9, 1e-12])
@pytest.mark.parametrize("penalty", [1e3, 1e6, 1e12])
def test_free_stock_is_used_in_whatever_unit_it_is_counted(make, gram, penalty):
    A = [[1, gram, 1], [1, 1, 0]]  # The second row keeps any scaling from hiding the first.
    for rows in (1, 2):
        lp = sc.LinearProblem([1, 0, penalty], A[:rows], [1, -inf][:rows], upper=[inf, 0, inf])
        solver = make(lp, "highs")
        assert [solver.solve().objective for _ in range(3)] == pytest.approx([1] * 3)
        assert solver.solve(upper=[inf, 0.5 / gram, inf]).objective == pytest.approx(0.5)


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("heavy", [1e4, 1e8, 1e11])
def test_a_light_entry_beside_a_heavy_one_stops_a_ray(make, heavy):
    lp = sc.LinearProblem([1, 0], [[0.01, heavy]], -inf, heavy + 10, [0, 1], [inf, 1])
    solver = make(lp, "highs")
    solver.solve()
    assert [solver.solve(cost=[-1, 0]).objective for _ in range(3)] == pytest.approx([-1000] * 3)


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("unit", [1e-12, 1e-8, 1e8, 1e12])
def test_instances_need_not_be_in_the_units_of_the_defaults(make, unit):
    for seed in range(8):
        random = np.random.default_rng(seed)
        problem = random_lp(random, 6, 8)
        solver = make(problem, "highs")
        for _ in range(5):
            given = moved(problem.defaults, random)._asdict() | {"offset": 0}
            status, truth = cold_solve(problem, **given)
            answer = solver.solve({k: v * (1 if k == "cost" else unit) for k, v in given.items()})
            assert answer.status == status
            np.testing.assert_allclose(answer.objective / unit, truth, 1e-7, 1e-7)


@pytest.mark.parametrize("make", MAKERS)
def test_data_that_disagree_only_by_rounding_are_feasible(make):
    supply = np.float32([0.1, 0.2, 0.7])
    lp = sc.LinearProblem([1, 2, 3], [[1, 1, 1]], 1, 1, upper=supply)
    assert supply.sum(dtype=float) < 1
    solver = make(lp, "highs")
    assert [solver.solve().objective for _ in range(3)] == pytest.approx([2.6] * 3)
    assert solver.solve(upper=supply * (1 - 1e-5)).status == "infeasible"


@needs_data
@pytest.mark.parametrize("make", MAKERS)
def test_a_cell_cannot_grow_without_a_trace_ingredient(make):
    file = np.load(DATA / "metabolic/iJO1366.npz")
    A = sparse.csr_array((file["data"], file["indices"], file["indptr"]), tuple(file["shape"]))
    cell = sc.LinearProblem(file["cost"], A, 0, 0, file["lower"], file["upper"], sense="max")
    solver, starts, growth = make(cell, "highs"), file["knockout_indptr"], {}
    for gene in range(865, 880):
        lower, upper = file["lower"].copy(), file["upper"].copy()
        off = file["knockout_reactions"][starts[gene] : starts[gene + 1]]
        lower[off] = upper[off] = 0
        growth[gene] = solver.solve(lower=lower, upper=upper).objective
    assert abs(growth[877]) < 1e-8
    assert max(growth.values()) == pytest.approx(0.98237, abs=1e-5)


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("seed", range(8))
def test_rows_columns_and_entries_may_arrive_in_any_units(make, seed):
    random = np.random.default_rng(seed)
    whole = random_lp(random, 14, 14)
    other = Restated(whole, random)
    rows, columns = np.arange(9), np.arange(9)
    solver = make(other.problem.altered(rows=rows, columns=columns), "highs")
    for step in range(12):
        if step % 2:
            rows = np.r_[rows[int(step % 3 == 0) :], rows[-1] + 1][:12] % 14
        else:
            columns = np.r_[columns[int(step % 3 == 0) :], columns[-1] + 1][:12] % 14
        plain, odd = (p.altered(rows=rows, columns=columns) for p in (whole, other.problem))
        solver.follow(odd)
        factors = np.ones(odd.A.shape)
        for _ in range(2):
            status, truth = cold_solve(plain.altered(A=plain.A.toarray() * factors))
            answer = solver.solve(A=odd.A.toarray() * factors)
            assert answer.status == status
            np.testing.assert_allclose(answer.objective / other.money, truth, 1e-7, 1e-7)
            factors[random.integers(len(rows))] = random.uniform(0.5, 2, len(columns))


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("seed", range(12))
def test_tiny_costs_may_break_ties_among_whole_ones(make, seed):
    random, (m, n) = np.random.default_rng(seed), (30, 400)
    A = random.integers(0, 3, (m, n)) * (random.random((m, n)) < 0.4)
    cost = random.integers(0, 4, n) + 1e-11 * random.random(n)
    need = A @ random.random(n) / 2
    problem = sc.LinearProblem(cost, A, need, np.where(random.random(m) < 0.5, need, inf), 0, 1)
    answer, (status, truth) = make(problem, "highs").solve(), cold_solve(problem)
    assert answer.status == status == "optimal"
    assert answer.objective == pytest.approx(truth, abs=1e-7)
