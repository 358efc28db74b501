from collections import Counter

import numpy as np
import pytest
from scipy import sparse

import secateur as sc
from quadratics import assert_optimum, assert_right, instance_of, random_curvature, random_qp
from support import insistent


def moved(random, problem):
    """Draw an instance in which any of the parameters differ."""
    data, (m, n) = problem.defaults, problem.A.shape
    shifts = [random.integers(-1, 2, size) * (random.random(size) < 0.3) for size in (m, n)]
    changes = [
        {"cost": data.cost + random.normal(size=n), "offset": random.normal()},
        {"row_lower": data.row_lower + shifts[0], "row_upper": data.row_upper + shifts[0]},
        {"row_upper": data.row_upper + np.abs(shifts[0])},
        {"lower": data.lower + shifts[1], "upper": data.upper + shifts[1]},
        {"lower": np.where(random.random(n) < 0.7, -np.inf, data.lower), "upper": np.inf},
        {"Q": problem.sign * random_curvature(random, n)},
        {"A": problem.A.toarray() * random.choice([1, 1, 1, 0, 2], (m, n))},
    ]
    return {name: v for change in changes if random.random() < 0.3 for name, v in change.items()}


def follow_a_stream(seed):
    """Check each answer of a random stream. Return the statuses, and how many were pruned."""
    random, statuses = np.random.default_rng(seed), Counter()
    problem = random_qp(random, *random.integers([0, 1], [9, 16]))
    pruner = insistent(problem)
    for _ in range(15):
        given = moved(random, problem)
        solution = pruner.solve(given)
        assert_right(problem, solution, **given)
        statuses[solution.status] += 1
    return statuses + Counter(pruned=pruner.stats.solves - pruner.stats.full_solves)


def test_it_agrees_with_another_solver_as_everything_moves():
    seen = sum(map(follow_a_stream, range(10)), Counter())
    assert seen["infeasible"] and seen["unbounded"] and seen["pruned"] > seen["optimal"] / 2


def portfolio(random, assets=220, names=None):
    returns = random.normal(size=(100, assets)) + 2 * random.normal(size=(100, 1))
    cost = random.normal(size=assets)
    return sc.QuadraticProblem(np.cov(returns.T), cost, np.ones((1, assets)), 1, 1, names=names)


def test_a_portfolio_keeps_few_columns_and_saves_them(tmp_path):
    random = np.random.default_rng(0)
    problem = portfolio(random)
    pruner = sc.Pruner(problem, policy="always")
    for day in range(12):
        given = {"cost": problem.defaults.cost + 0.1 * random.normal(size=problem.size)}
        given |= {"Q": portfolio(random).Q.toarray()} if day % 3 == 2 else {}
        assert_optimum(instance_of(problem, given), pruner.solve(given))
    assert pruner.stats.full_solves == 0 and len(pruner.memory.kept) < 110
    pruner.save(tmp_path / "state")
    other = sc.Pruner.load(tmp_path / "state", problem)
    before = other.stats.full_solves
    assert_optimum(problem, other.solve())
    assert other.stats.full_solves == before


def test_what_was_learned_follows_the_names():
    random = np.random.default_rng(1)
    whole = portfolio(random, names=[f"asset {i}" for i in range(220)])
    pruner = sc.Pruner(whole)
    for _ in range(5):
        assert_optimum(pruner.problem, pruner.solve())
        pruner.follow(whole.altered(columns=random.permutation(220)[:210]))
        assert len(pruner.memory.kept) > 10
    assert pruner.stats.full_solves == 0 and pruner.stats.repairs < 3


def network(random, buses=120):
    """Columns: generation at every bus, flows, and angles."""
    ends = np.r_[np.c_[:buses, 1 : buses + 1] % buses, random.choice(buses, (40, 2), replace=False)]
    lines, eye = len(ends), sparse.eye_array(buses).tocsr()
    incidence = eye[ends[:, 0]] - eye[ends[:, 1]]
    flows = sparse.eye_array(lines)
    A = sparse.block_array([[eye, -incidence.T, None], [None, flows, -5 * incidence]])
    curvature = np.r_[random.choice([0, 0.5, 1], buses), np.zeros(lines + buses)]
    cost = np.r_[random.uniform(1, 20, buses), np.zeros(lines + buses)]
    upper = np.r_[np.full(buses, 4), np.full(lines, 3), 0, np.full(buses - 1, np.inf)]
    load, lower = np.r_[np.ones(buses), np.zeros(lines)], np.r_[np.zeros(buses), -upper[buses:]]
    return sc.QuadraticProblem(sparse.diags_array(curvature), cost, A, load, load, lower, upper)


def test_flows_and_angles_are_eliminated():
    random = np.random.default_rng(0)
    problem = network(random)
    pruner, data = insistent(problem), problem.defaults
    for hour in range(30):
        load = data.row_lower * random.uniform(0.8, 1.2, len(data.row_lower)) * (1 + hour / 40)
        given = {"row_lower": load, "row_upper": load}
        if hour % 5 == 4:
            given["cost"] = data.cost + 0.1 * random.random(problem.size) * (data.upper < 9)
        if hour == 19:
            assert pruner.stats.full_solves == 1 and len(pruner.memory.kept) < 200
            assert pruner.solve(row_lower=9 * load, row_upper=9 * load).status == "infeasible"
        if hour == 25:  # Some equations become inequalities.
            given["row_lower"] = load - (np.arange(len(load)) < 3)
        assert_optimum(instance_of(problem, given), pruner.solve(given))
    assert pruner.stats.full_solves <= 3


def test_a_large_sparse_problem_goes_on_from_its_last_face():
    size, random = 700, np.random.default_rng(0)
    steps = sparse.diags_array([1.0, -1.0], offsets=[0, 1], shape=(size - 1, size))
    target = np.sin(np.arange(size) / 20)
    problem = sc.QuadraticProblem(sparse.eye_array(size), -target, steps, -0.2, 0.2, -0.95, 0.95)
    pruner = insistent(problem)
    for _ in range(8):
        given = {"cost": 0.02 * random.normal(size=size) - target}
        assert_optimum(instance_of(problem, given), pruner.solve(given))
    assert pruner.stats.full_solves == 1


def screen_a_batch(seed):
    """Check a batch of six kinds of instances. Return how many were screened."""
    random = np.random.default_rng(seed)
    problem = random_qp(random, 6, 7)
    data, kinds = problem.defaults, random.integers(0, 6, 150)
    shift = random.integers(-2, 3, (6, len(data.row_lower)))[kinds] * (kinds[:, None] < 2)
    given = {
        "cost": random.normal(size=(6, 7))[kinds] + 0.05 * random.normal(size=(150, 7)),
        "row_lower": data.row_lower + shift,
        "row_upper": data.row_upper + shift,
        "offset": random.normal(size=150),
    }
    pruner = insistent(problem)
    batch, full = pruner.solve_batch(given), sc.Solver(problem).solve_batch(given)
    assert list(batch.status) == list(full.status)
    assert batch.objective == pytest.approx(full.objective, nan_ok=True)
    for index in range(140, 150):
        assert_right(problem, batch[index], **{name: v[index] for name, v in given.items()})
    return sum(solution.evidence is None and solution.has_x for solution in batch)


def test_recurring_faces_settle_a_batch():
    assert sum(map(screen_a_batch, range(4))) > 200


@pytest.mark.parametrize("places", [np.zeros(3), np.full(221, 7, np.int8), np.zeros(221, np.int8)])
def test_a_wrong_memory_costs_only_time(places):
    problem = portfolio(np.random.default_rng(2))
    pruner = insistent(problem)
    pruner.memory.keep([3, 220])
    pruner.memory.arrays = {"places": places, "faces": places[None]}
    for solution in pruner.solve_batch(offset=np.zeros(3)):
        assert_optimum(problem, solution)


def test_a_cluster_gives_the_same_answers():
    distributed = pytest.importorskip("distributed")
    random = np.random.default_rng(3)
    problem = portfolio(random)
    given = {"cost": random.normal(size=(6, 220)), "Q": [k * problem.Q for k in range(1, 7)]}
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    local = {"host": "127.0.0.1", "protocol": "tcp", "processes": False, "n_workers": 2}
    with (
        distributed.LocalCluster(scheduler_kwargs=quiet, **local) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        batch = sc.Pruner(problem, client=client).solve_batch(given)
    for index, solution in enumerate(batch):
        assert_optimum(instance_of(problem, {n: v[index] for n, v in given.items()}), solution)


def test_the_default_pruner_screens_a_tiny_problem():
    cost = np.random.default_rng(0).normal(size=(500, 2))
    pruner = sc.Pruner(sc.QuadraticProblem(np.eye(2), [0, 0]))
    assert pruner.solve_batch(cost=cost).x == pytest.approx(np.maximum(-cost, 0))
    assert pruner.stats.full_solves < 100


def test_faces_that_seldom_recur_are_not_inverted():
    random = np.random.default_rng(0)
    cost = random.normal(size=(400, 30))
    cost[9::10] = cost[8::10]
    pruner = sc.Pruner(sc.QuadraticProblem(np.eye(30), np.zeros(30)), timed=False)
    assert pruner.solve_batch(cost=cost).x == pytest.approx(np.maximum(-cost, 0))
    assert not len(pruner.memory.arrays["faces"])


def test_a_face_that_was_crowded_out_is_screened_when_it_returns():
    random = np.random.default_rng(0)

    def twice_among_others(signs):
        stream = random.choice([-1.0, 1.0], (5 * len(signs), 30))
        stream[::5] = stream[1::5] = signs
        return stream

    early, late = (random.choice([-1.0, 1.0], (count, 30)) for count in (20, 300))
    pruner = sc.Pruner(sc.QuadraticProblem(np.eye(30), np.zeros(30)), timed=False)
    pruner.solve_batch(cost=np.vstack([twice_among_others(early), twice_among_others(late)]))
    cost = early[random.integers(20, size=1000)]
    assert pruner.solve_batch(cost=cost).x == pytest.approx(np.maximum(-cost, 0))
    known = {face.tobytes() for face in pruner.memory.arrays["faces"] != 0}
    assert sum((face > 0).tobytes() in known for face in early) == len(early)
