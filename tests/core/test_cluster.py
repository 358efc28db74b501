import csv
import gc
import os
import pickle
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import secateur as sc
from secateur import generate
from secateur.cli import main
from support import assert_right

distributed = pytest.importorskip("distributed")


@contextmanager
def local_client(**options):
    # Without a dashboard the scheduler still serves its health page, by default on a fixed port.
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            host="127.0.0.1", protocol="tcp", scheduler_kwargs=quiet, **options
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    with local_client(n_workers=2, threads_per_worker=1) as client:
        yield client


def noisy(problem, count, seed=0):
    noise = np.random.default_rng(seed).uniform(0.9, 1.1, (count, problem.size))
    return problem.parameter("cost").default * noise


def witness(folder):
    """Return a problem and a backend that note each unpickling, opening and solve in files."""

    def note(event):
        with Path(folder, event).open("a") as file:
            file.write(f"{os.getpid()}\n")

    class Pick(sc.Problem):
        def objective(self, x, values):
            return float(values["cost"] @ x)

        def __setstate__(self, state):
            note("unpickled")
            sc.Problem.__setstate__(self, state)

    class Backend:
        @sc.hookimpl
        def secateur_open(self):
            return sc.Offer(1, "it watches", lambda: (note("opened"), [0])[1])

        @sc.hookimpl
        def secateur_solve(self, state, values, memory):
            cost = values["cost"]
            if cost[0] == -1 and not Path(folder, "killed").exists():
                note("killed")
                os.kill(os.getpid(), signal.SIGKILL)
            if cost[0] == -2:
                raise ArithmeticError("on purpose")
            note("solved")
            if memory is not None:
                memory.arrays["costs"] = np.r_[memory.arrays.get("costs", []), cost[1]]
            state[0] += 1
            best = np.flatnonzero(cost == cost.min())
            x = np.eye(len(cost))[best[state[0] % len(best)]]  # Its history breaks ties.
            return sc.Solution("optimal", cost.min(), x)

    return Pick(3, [sc.Parameter("cost", np.ones(3))]), Backend()


def noted(folder, event):
    return (folder / event).read_text().split()


def workshops(client):
    def count(dask_worker):
        return sum(name.startswith("secateur-") for name in dask_worker.plugins)

    return sum(client.run(count).values())


def eventually(condition):
    for _ in range(200):
        if condition():
            return True
        time.sleep(0.05)
    return False


def test_answers_keep_their_order_statuses_and_details(client):
    problem = sc.LinearProblem([1, 1], [[1, 1]], row_lower=1)
    given = {
        "cost": [[1, 2], [-1, 1], [1, 1], [2, 1]] * 5,
        "upper": [[9, 9], [np.inf, 9], [0, 0], [9, 9]] * 5,
        "row_lower": 2,
    }
    solver = sc.Solver(problem, client=client)
    batch = solver.solve_batch(given)
    assert list(batch.status) == ["optimal", "unbounded", "infeasible", "optimal"] * 5
    np.testing.assert_array_equal(batch.x, [[2, 0], [np.nan] * 2, [np.nan] * 2, [0, 2]] * 5)
    assert batch[-1].duals == pytest.approx([1])
    assert list(solver.solve_batch(cost=[[3, 4]]).objective) == [3]  # Nothing is left over.
    assert pickle.loads(pickle.dumps(solver)).solve_batch(cost=[[3, 4]]).objective == [3]


def test_routes_and_sparse_values_travel(client):
    graph = sc.ShortestPath(["ab", "bc", "ac"], [1, 1, 5], "a", "c")
    batch = sc.Solver(graph, "highs", client=client).solve_batch(cost=[[1, 1, 5], [3, 3, 5]])
    assert [solution.route for solution in batch] == [list("abc"), list("ac")]
    matrices = [sparse.csr_array(np.diag(chances)) for chances in ([0.5, 0.25], [0.25, 1])]
    solver = sc.Solver(sc.Coverage(matrices[0], budget=1), client=client)
    assert solver.solve_batch(probabilities=matrices).objective == pytest.approx([0.5, 1])
    batch = solver.solve_batch(probabilities=matrices[1], weights=[[8, 1], [1, 3]])
    assert batch.objective == pytest.approx([2, 3])


def test_trips_travel(client):
    graph = sc.ShortestPath([(2, 1), (1, 0), (2, 0)], [1, 1, 5], 2, 0)
    batch = sc.Pruner(graph, client=client).solve_batch(source=[2, 1, 0] * 9, target=1)
    assert [one.has_x and one.route for one in batch] == [[2, 1], [1], False] * 9
    batch = sc.Solver(graph, client=client).solve_batch(target=[0, 1], cost=[1, np.inf, 5])
    assert batch.x.tolist() == [[0, 0, 1], [1, 0, 0]]


def test_a_pruner_counts_and_saves_what_its_workers_learn(client, tmp_path):
    problem = generate.dense_lp(2000, 12)
    costs, pruner = noisy(problem, 60), sc.Pruner(problem, client=client, policy="always")
    batch = pruner.solve_batch(cost=costs)
    for row in (0, 31, 59):
        assert_right(problem, batch[row], cost=costs[row])
    assert pruner.stats.solves == 60 and pruner.stats.kept > 0
    assert_right(problem, pruner.solve(cost=costs[7]), cost=costs[7])
    pruner.save(tmp_path / "p")
    loaded = sc.Pruner.load(tmp_path / "p", problem, client=client)
    assert loaded.solve_batch(cost=costs).objective == pytest.approx(batch.objective)


def test_an_examples_basis_travels_with_it(client):
    problem = generate.transport(8, 8)
    costs, memories = np.random.default_rng(0).random((20, 64)), [sc.Memory() for _ in range(20)]
    solver = sc.Solver(problem, "highs", client=client)
    first = solver.solve_instances(problem.instances({"cost": costs}), memories)
    again = solver.solve_instances(problem.instances({"cost": costs[::-1]}), memories[::-1])
    assert again.objective[::-1] == pytest.approx(first.objective)
    assert first.work > 0 == again.work
    for memory in memories:
        memory.arrays["start"] = np.random.default_rng(0).permutation(memory.arrays["start"])
    spoilt = solver.solve_instances(problem.instances({"cost": costs}), memories)
    assert spoilt.objective == pytest.approx(first.objective)


def test_the_problem_travels_once_and_solvers_stay_warm(client, tmp_path):
    solver = sc.Solver(*witness(tmp_path), client=client)
    for seed in range(4):
        costs = np.random.default_rng(seed).random((30, 3))
        np.testing.assert_array_equal(solver.solve_batch(cost=costs).objective, costs.min(axis=1))
    workers = set(noted(tmp_path, "solved"))
    assert len(workers) == 2 and str(os.getpid()) not in workers
    assert sorted(noted(tmp_path, "unpickled")) == sorted(workers)
    assert len(noted(tmp_path, "opened")) == 3


def test_untimed_results_and_memories_do_not_depend_on_the_workers(client, tmp_path):
    def train(client):
        problem, backend = witness(tmp_path)
        pruner = sc.Pruner(problem, backend, timed=False, client=client)
        memories, random, decisions = [sc.Memory() for _ in range(40)], np.random.default_rng(0), []
        for _ in range(3):
            order = random.permutation(40)
            instances = problem.instances({"cost": np.ones((40, 3)) * order[:, None]})
            decisions.append(pruner.solve_instances(instances, [memories[i] for i in order]).x)
        assert [list(m.arrays["costs"]) for m in memories] == [[i] * 3 for i in range(40)]
        return np.array(decisions)

    with local_client(n_workers=1, threads_per_worker=3, processes=False) as other:
        expected = train(other)
    np.testing.assert_array_equal(train(client), expected)
    assert len(np.unique(expected.reshape(-1, 3), axis=0)) == 3


@pytest.mark.parametrize("timed", [True, False])
def test_a_worker_killed_in_mid_batch_loses_nothing(client, tmp_path, timed):
    pruner = sc.Pruner(*witness(tmp_path), timed=timed, client=client)
    costs = np.random.default_rng(0).random((60, 3))
    costs[33, 0] = -1
    np.testing.assert_array_equal(pruner.solve_batch(cost=costs).objective, costs.min(axis=1))
    assert len(noted(tmp_path, "killed")) == 1 and pruner.stats.solves == 60
    client.wait_for_workers(2, timeout=100)
    costs += 5
    np.testing.assert_array_equal(pruner.solve_batch(cost=costs).objective, costs.min(axis=1))
    assert len(set(noted(tmp_path, "solved"))) == 3  # Its successor took part.


def test_an_error_on_a_worker_reaches_the_caller_and_spoils_nothing(client, tmp_path):
    solver = sc.Solver(*witness(tmp_path), client=client)
    with pytest.raises(ArithmeticError, match="on purpose"):
        solver.solve_batch(cost=[[1, 2, 3], [-2, 0, 0]] * 9)
    assert list(solver.solve_batch(cost=[[4, 2, 3], [5, 6, 7]]).objective) == [2, 5]


def test_workers_let_go_of_a_solver_that_is_dropped_or_whose_client_closes(client, tmp_path):
    gc.collect()
    assert eventually(lambda: workshops(client) == 0)
    with distributed.Client(client.scheduler.address, set_as_default=False) as other:
        solvers = [sc.Solver(*witness(tmp_path), client=owner) for owner in (other, client)]
        assert [solver.solve_batch(cost=[[1, 2, 3]]).objective for solver in solvers] == [1, 1]
        assert workshops(client) == 4
    assert eventually(lambda: workshops(client) == 2)
    with pytest.raises(ValueError, match="client is closed"):
        solvers[0].solve_batch(cost=[[1, 2, 3]])
    solvers.clear()
    gc.collect()
    assert eventually(lambda: workshops(client) == 0)


def test_what_cannot_work_is_refused(client):
    with pytest.raises(ValueError, match="client must be"):
        sc.Solver(generate.auction(4, 3), client=client.scheduler.address)
    with pytest.raises(ValueError, match="certify=False"):
        sc.Pruner(generate.auction(4, 3), certify=False, client=client)


def test_the_command_line_takes_a_scheduler(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.lp").write_text("Minimize\n obj: a + 30 b\nSubject To\n d: a + b >= 1\nEnd\n")
    Path("in.csv").write_text("id,a\n" + "".join(f"s{i},{i}\n" for i in range(50)))
    address = client.scheduler.address
    assert main(["solve", "m.lp", "in.csv", "--out", "out.csv", "--scheduler", address]) == 0
    rows = csv.DictReader(Path("out.csv").read_text().splitlines())
    found = [(row["id"], float(row["objective"])) for row in rows]
    assert found == [(f"s{i}", min(i, 30)) for i in range(50)]


def test_a_batch_travels_without_code():
    cloudpickle = pytest.importorskip("cloudpickle")
    problem = generate.auction(4, 6)
    batch = sc.Solver(problem).solve_batch(cost=noisy(problem, 3))
    sent = cloudpickle.dumps(batch)
    assert b"cloudpickle" not in sent
    np.testing.assert_array_equal(pickle.loads(sent).x, batch.x)
