"""Ctrl-C at any line of a solve, or of the recovery from another, leaves a pruner right."""

import sys
from contextlib import suppress
from itertools import count

import numpy as np
import pytest

import secateur as sc
from secateur import generate
from support import insistent

PROBLEMS = {
    "tour": lambda: (generate.tour(9), "cost"),
    "route": lambda: (generate.grid(5, 5, two_way=True), "cost"),
    "coverage": lambda: (sc.Coverage(np.random.default_rng(0).random((12, 8)) ** 4, 3), "weights"),
}


def interrupted(call, line):
    """Run `call`, with Ctrl-C before our code's line of this number. Tell whether it came."""
    lines = count()

    def trace(frame, event, argument):
        # Python never handles a signal just before a `with` block's exit, as `solve` has.
        ours = frame.f_globals.get("__name__", "").startswith("secateur")
        if not ours or frame.f_code.co_qualname in ("Solver.solve", "Solver.solve_instances"):
            return None
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        with suppress(KeyboardInterrupt):
            call()
            return False
        return True
    finally:
        sys.settrace(before)


@pytest.mark.parametrize("kind", PROBLEMS)
@pytest.mark.parametrize("earlier", [0, pytest.param(3, marks=pytest.mark.slow)])
def test_an_interrupt_at_every_line_leaves_the_pruner_right(kind, earlier):
    problem, name = PROBLEMS[kind]()
    own = problem.parameter(name).default
    rows = own * np.random.default_rng(1).uniform(0.2, 1.8, (6, len(own)))
    truth = sc.Solver(problem).solve_batch({name: rows}).objective
    insistent(problem).solve_batch({name: rows})  # Whatever is done only once.
    for line in count():
        pruner = insistent(problem)
        for row in rows[:earlier]:
            pruner.solve({name: row})
        if not interrupted(lambda p=pruner: p.solve({name: rows[3]}), line):
            break
        pruner.memory.to_arrays()
        interrupted(lambda p=pruner: p.solve({name: rows[4]}), line)
        found = [pruner.solve({name: row}).objective for row in rows[3:]]
        assert found == pytest.approx(truth[3:]), line
    assert line > 50


def test_an_interrupt_at_every_line_leaves_a_memory_whole():
    def work():
        memory.keep([9, 30])
        memory.forget_stale()

    for line in count():
        memory = sc.Memory(4)
        memory.keep([0, 1, 2])
        memory.round = 1000
        if not interrupted(work, line):
            break
        copy = sc.Memory.from_arrays(memory.to_arrays(), 31)
        assert copy.kept.tolist() in ([0, 1, 2], [0, 1, 2, 9, 30], [9, 30])
    assert memory.kept.tolist() == [9, 30]
