"""The certified pruner on a toy universe, judged by counted work so that no clock is involved."""

import numpy as np
import pytest

import secateur as sc
from secateur import generate
from secateur.pruning.rows import excess
from support import cold_solve
from toy import Cheapest, PruningScanner, Scanner, pick

PROBLEM = Cheapest(100)


def solve(pruner, items):
    batch = pruner.solve_batch(cost=PROBLEM.needing(*items))
    assert list(batch.x.argmax(axis=1)) == list(items)
    assert set(batch.status) == {"optimal"}
    return pruner.stats


def test_it_repairs_once_per_new_element_and_reports_its_work():
    stats = solve(sc.Pruner(PROBLEM, PruningScanner(), timed=False), [0] * 20 + [1, 2, 0] * 60)
    assert (stats.solves, stats.repairs, stats.kept, stats.universe) == (200, 2, 3, 100)
    assert stats.work < 0.1 * 200 * 100
    assert "keeps 3 of 100" in str(stats)


def test_it_forgets_after_a_sudden_change_and_under_drift():
    pruner = sc.Pruner(PROBLEM, PruningScanner(), timed=False)
    solve(pruner, list(range(20)) * 5 + [50, 51] * 100)
    assert set(pruner.memory.kept) == {50, 51}
    assert solve(pruner, np.arange(100).repeat(20)).kept < 15


def test_what_keeps_coming_back_is_kept():
    stats = solve(sc.Pruner(PROBLEM, PruningScanner(), timed=False), ([0] * 150 + [1]) * 20)
    assert stats.repairs <= 3


@pytest.mark.parametrize("overhead", [110, 200, 400])
def test_it_steps_aside_where_pruning_loses(overhead):
    stats = solve(sc.Pruner(PROBLEM, PruningScanner(overhead), timed=False), [0] * 300)
    assert stats.work <= 1.1 * 300 * 100


def test_it_comes_back_when_pruning_pays_again():
    backend = PruningScanner(300)
    pruner = sc.Pruner(PROBLEM, backend, timed=False)
    assert not solve(pruner, [0] * 100).pruning
    backend.overhead = 0
    assert solve(pruner, [0] * 1000).pruning


def test_without_pruning_hooks_it_solves_in_full():
    assert solve(sc.Pruner(PROBLEM, Scanner()), [3, 4] * 10).full_solves == 20
    with pytest.raises(ValueError, match="certify=False needs"):
        sc.Pruner(PROBLEM, Scanner(), certify=False)


def test_slow_first_solves_do_not_hide_that_every_proof_fails():
    class Hopeless(PruningScanner):
        solves = 0

        @sc.hookimpl
        def secateur_solve(self, values):
            self.solves += 1
            solution = super().secateur_solve(values)
            solution.work *= 20 if self.solves < 5 else 1
            return solution

        @sc.hookimpl
        def secateur_certify(self):
            return []

    assert solve(sc.Pruner(PROBLEM, Hopeless(50), timed=False), [0] * 300).repairs < 60


def test_repairs_that_go_on_and_on_give_way_to_a_full_solve():
    class Stepwise(PruningScanner):
        @sc.hookimpl
        def secateur_certify(self, values, solution, memory):
            better = np.flatnonzero(values["cost"] < solution.objective)
            return better[:1] if len(better) else solution

    pruner = sc.Pruner(PROBLEM, Stepwise(), timed=False)
    assert solve(pruner, [0] * 100).pruning
    solution = pruner.solve(cost=-np.arange(100.0))
    assert solution.objective == -99
    assert solution.work < 10 * 100  # All the repairs would read 5,050 items.


def test_trust_in_pruning_ends_with_an_instance_that_needs_much_that_is_new():
    class Trusted(PruningScanner):
        @sc.hookimpl
        def secateur_open(self):
            return sc.Offer(1, "it scans", universe=100, outlook=sc.Outlook.PAYS)

        @sc.hookimpl
        def secateur_certify(self, values, solution):
            best = values["cost"].argmin()
            proved = solution.objective == values["cost"][best]
            return solution if proved else np.arange(best // 2, best + 1)

    near, far = (sc.Pruner(PROBLEM, Trusted(), timed=False) for _ in "12")
    assert solve(near, [0, 2, 2, 2, 2, 2]).full_solves == 0
    assert solve(far, [0, 80, 2, 2, 2, 2]).full_solves == 4


@pytest.mark.parametrize("asks", [False, True])
def test_a_screen_may_have_what_it_cannot_settle_solved_at_once(asks):
    class Screening(PruningScanner):
        missed = 0

        @sc.hookimpl
        def secateur_screen_batch(self, instances, memory, solve):
            answers = []
            for row, values in enumerate(instances):
                if memory.mask[values["cost"].argmin()]:
                    answers.append(pick(values["cost"], memory.kept, 0))
                    continue
                answers.append(sc.Solution("failed"))
                self.missed += 1
                if asks:
                    solve(row)
            return sc.Batch.of(answers, PROBLEM.size)

    pruner = sc.Pruner(PROBLEM, backend := Screening(), policy="always")
    assert solve(pruner, [1, 2, 3] * 20).solves == 60
    assert backend.missed == (3 if asks else 16)


def test_a_fork_starts_from_what_was_learned_and_goes_its_own_way():
    pruner = sc.Pruner(PROBLEM, PruningScanner(), timed=False)
    solve(pruner, [1, 2] * 10)
    fork = pruner.fork()
    stats = solve(fork, [2, 1, 3])
    assert (stats.solves, stats.full_solves, stats.repairs) == (3, 0, 1)
    assert (set(pruner.memory.kept), set(fork.memory.kept)) == ({1, 2}, {1, 2, 3})


def test_rows_are_judged_alike_in_any_units():
    random = np.random.default_rng(0)
    for _ in range(30):
        A, x = random.normal(size=(12, 5)), random.uniform(0.5, 2, 5)
        broken = random.random(12) < 0.5
        sides = A @ x - 1e-4 * broken * (abs(A) @ x)
        by_row, by_column = (10 ** random.uniform(-6, 6, count) for count in A.shape)
        problem = sc.LinearProblem(0, by_row[:, None] * A * by_column, row_upper=by_row * sides)
        assert ((excess(problem, problem.defaults, x / by_column) > 1) == broken).all()


def test_a_backend_that_declines_the_smaller_problem_solves_in_full():
    problem = generate.matching(4, 4).relax()
    pruner, costs = sc.Pruner(problem, "exact", policy="always"), np.random.default_rng(0)
    for cost in costs.random((5, problem.size)):
        assert pruner.solve(cost=cost).objective == pytest.approx(cold_solve(problem, cost=cost)[1])
