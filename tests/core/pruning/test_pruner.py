"""The certified pruner on a toy universe, judged by counted work so that no clock is involved."""

import numpy as np
import pytest

import secateur as sc
from toy import Cheapest, PruningScanner, Scanner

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
