import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import secateur as sc
from secateur import generate
from support import insistent


@pytest.mark.parametrize("kind", [sc.Solver, sc.Pruner])
def test_failures_in_a_batch_leave_the_others_solved(kind):
    problem = sc.LinearProblem([1, 1], [[1, 1]], row_lower=1)
    costs, upper = (
        [[1, 2], [-1, 1], [1, 1], [2, 1]] * 10,
        [[9, 9], [np.inf, 9], [0, 0], [9, 9]] * 10,
    )
    batch = kind(problem).solve_batch(cost=costs, upper=upper)
    assert list(batch.status) == ["optimal", "unbounded", "infeasible", "optimal"] * 10
    nothing = [np.nan, np.nan]
    np.testing.assert_array_equal(batch.x, [[1, 0], nothing, nothing, [0, 1]] * 10)
    np.testing.assert_array_equal(batch.objective, [1, np.nan, np.nan, 1] * 10)
    assert batch[-1].duals == pytest.approx([1])
    with pytest.raises(ValueError, match="'infeasible' solution has no x"):
        _ = batch[2].x


def test_an_empty_batch_has_the_right_shapes():
    batch = sc.Pruner(generate.grid(2, 2)).solve_batch(cost=np.empty((0, 4)))
    assert (len(batch), batch.x.shape) == (0, (0, 4))


def test_solvers_and_answers_pickle():
    problem = generate.auction(8, 6)
    solver = pickle.loads(pickle.dumps(sc.Pruner(problem, certify=False, seed=1)))
    solution, batch = solver.solve(), solver.solve_batch(cost=np.ones((2, 6)))
    assert pickle.loads(pickle.dumps(solution)).duals == pytest.approx(solution.duals)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(batch)).x, batch.x)


def test_threads_may_share_a_solver():
    problem = generate.auction(30, 20)
    costs = problem.defaults.cost * np.random.default_rng(0).uniform(0.8, 1.2, (200, 20))
    pruner = sc.Pruner(problem)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda cost: pruner.solve(cost=cost).objective, costs))
    assert found == pytest.approx(sc.Solver(problem).solve_batch(cost=costs).objective)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"backend": "higs"}, "did you mean 'highs'"),
        ({"backend": "networkx"}, "cannot solve LinearProblem"),
        ({"time_limit": -1}, "time_limit"),
        ({"gap": float("nan")}, "gap"),
        ({"options": {"presolv": "on"}}, "no option 'presolv'"),
    ],
)
def test_bad_settings_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        sc.Solver(generate.auction(4, 3), **arguments)


def test_core_imports_no_solver_no_plugin_and_no_torch():
    code = "import sys, secateur; secateur.Plugins().names(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = ("secateur_", "highspy", "networkx", "numba", "scipy", "torch")
    assert not [module for module in modules if module.startswith(heavy)]


@pytest.mark.parametrize("kind", ["Solver", "Pruner"])
def test_a_first_small_lp_imports_no_compiler_and_no_other_solver(kind):
    code = f"""if True:
        import sys, secateur as sc
        assert sc.{kind}(sc.LinearProblem([-3, -2], [[1, 1], [1, 3]], row_upper=4)).solve().has_x
        print(*sys.modules)"""
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    solvers = {"clarabel", "daqp", "gurobipy", "osqp", "piqp", "pyscipopt", "scipy.optimize"}
    others = {"cvxpy", "networkx", "numba", "pandas", "pyomo", "scipy.linalg", "torch"}
    assert "highspy" in modules and not modules & (solvers | others)


FORKING = """
import os, signal, threading, numpy as np, secateur as sc
from secateur import generate

class Pause:
    @sc.hookimpl(wrapper=True)
    def secateur_solve(self):
        if threading.current_thread().name == "busy":
            inside.set()
            go_on.wait()
        return (yield)

inside, go_on, plugins = threading.Event(), threading.Event(), sc.Plugins()
plugins.wrap(Pause())
problems = generate.auction(10, 20), generate.dense_lp(200, 4), generate.grid(4, 4)
solvers = [sc.Solver(problems[0], plugins=plugins), *map(sc.Pruner, problems)]
answers = [solver.solve().objective for solver in solvers]
threading.Thread(target=solvers[0].solve, name="busy").start()
inside.wait()
if not (child := os.fork()):
    signal.alarm(60)
    os._exit(int(not np.allclose(answers, [solver.solve().objective for solver in solvers])))
go_on.set()
raise SystemExit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has no fork")
def test_a_forked_child_solves_even_if_another_thread_was_solving():
    assert subprocess.run([sys.executable, "-c", FORKING]).returncode == 0


@pytest.mark.parametrize("interrupted", ["solve", "relaxation"])
def test_a_state_that_was_interrupted_neither_cuts_nor_solves_again(interrupted):
    stops = [KeyboardInterrupt]

    def work(state):
        assert not state, "it was left half way"
        if stops:
            state.append("half way")
            raise stops.pop()

    class Cutter:
        @sc.hookimpl
        def secateur_open(self):
            return sc.Offer(1, "it cuts", list)

        @sc.hookimpl
        def secateur_solve(self, state):
            work(state)
            return sc.Solution("optimal", 0.0, np.zeros(1))

        @sc.hookimpl
        def secateur_relax(self, problem, state):
            work(state)
            return problem.relax()

    solver = sc.Solver(sc.LinearProblem([1], integer=True), Cutter())
    for after in (solver.relaxation, solver.solve):
        stops.clear()
        solver.relaxation()
        stops.append(KeyboardInterrupt)
        with pytest.raises(KeyboardInterrupt):
            getattr(solver, interrupted)()
        after()
        assert solver.relaxation().cuts == 0 and solver.solve().objective == 0


@pytest.mark.parametrize("problem", [generate.dense_lp(40, 8), generate.grid(5, 5, two_way=True)])
def test_an_interrupt_at_any_line_leaves_the_pruner_usable(problem):
    random, truth = np.random.default_rng(0), sc.Solver(problem)
    costs = problem.parameter("cost").default * random.uniform(0.3, 1.7, (400, problem.size))
    interrupts = 0

    def trace(frame, event, argument):
        nonlocal lines_left
        lines_left -= event == "line"
        if lines_left < 0:
            raise KeyboardInterrupt
        return (
            trace
            if frame.f_globals.get("__name__", "").startswith("secateur")
            and frame.f_code.co_name != "solve"
            else None
        )

    for step, cost in enumerate(costs):
        if step % 10 == 0:
            pruner = insistent(problem)
        lines_left = random.integers(500)
        try:
            sys.settrace(trace)
            pruner.solve(cost=cost[::-1])
        except KeyboardInterrupt:
            interrupts += 1
        finally:
            sys.settrace(None)
        assert pruner.solve(cost=cost).objective == pytest.approx(truth.solve(cost=cost).objective)
    assert interrupts > 50
