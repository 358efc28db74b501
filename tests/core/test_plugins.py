import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import linprog

import secateur as sc
from secateur import generate
from support import assert_right, insistent


class Linprog:
    """A backend with the one required hook, for problems with `<=` rows."""

    def __init__(self):
        self.rows_seen = []

    @sc.hookimpl
    def secateur_solve(self, problem, values):
        if not isinstance(problem, sc.LinearProblem):
            return None
        data = problem.data(values)
        self.rows_seen.append(problem.A.shape[0])
        bounds = np.c_[data.lower, data.upper]
        result = linprog(problem.sign * data.cost, problem.A, data.row_upper, bounds=bounds)
        if result.status:
            return sc.Solution("infeasible" if result.status == 2 else "unbounded")
        return sc.Solution("optimal", problem.objective(result.x, values), result.x)


def test_one_hook_is_enough_to_be_pruned():
    plugins, backend = sc.Plugins(discover=False), Linprog()
    plugins.register(backend, "linprog")
    problem, random = generate.dense_lp(300, 4), np.random.default_rng(0)
    pruner = insistent(problem, plugins=plugins)
    for cost in problem.defaults.cost + 0.2 * random.normal(size=(40, 4)):
        assert_right(problem, pruner.solve(cost=cost), cost=cost)
    assert pruner.backend == "linprog"
    assert np.median(backend.rows_seen) < 30


def test_wrappers_see_the_hooks_that_are_called():
    calls = []

    class Log:
        @sc.hookimpl(wrapper=True)
        def secateur_solve_restricted(self):
            calls.append("restricted")
            return (yield)

        @sc.hookimpl(wrapper=True)
        def secateur_certify(self):
            calls.append("certify")
            return (yield)

    plugins = sc.Plugins()
    plugins.wrap(Log())
    assert sc.Pruner(generate.dense_lp(600, 3), plugins=plugins).solve().status == "optimal"
    assert calls and calls == ["restricted", "certify"] * (len(calls) // 2)


def test_a_misspelt_hook_is_refused_with_the_plugins_name():
    class Misspelt:
        @sc.hookimpl
        def secateur_slove(self):
            pass

    with pytest.raises(sc.PluginError, match=r"'mine'.*secateur_slove"):
        sc.Plugins(discover=False).register(Misspelt(), "mine")


def test_broken_plugins_are_listed_and_stop_nothing_else(tmp_path):
    sources = {
        "absent": "import secateur; secateur.require('no_such_solver')",
        "crashes": "raise RuntimeError('bad licence')",
        "exits": "raise SystemExit(3)",
        "asserts": "assert False, 'never'",
        "greedy": "import secateur\n@secateur.hookimpl\ndef secateur_load(): 1 / 0",
    }
    for name, source in sources.items():
        (tmp_path / f"plugin_{name}.py").write_text(source)
    info = tmp_path / "broken-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: broken\nVersion: 1.0\n")
    entries = "".join(f"{name} = plugin_{name}\n" for name in sources)
    (info / "entry_points.txt").write_text(f"[secateur.backends]\n{entries}")
    code = (
        "import networkx, secateur as sc; from secateur.cli import main; main(['plugins']);"
        "route = sc.load(networkx.path_graph(3), source=0, target=2, weight=None);"
        "print(sc.Solver(route).solve()); sc.Solver(route, 'absent')"
    )
    path = os.pathsep.join([str(tmp_path), *sys.path])
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert "'no_such_solver' (try: pip install no_such_solver)" in done.stdout
    assert "RuntimeError: bad licence (try: pip install --upgrade broken)" in done.stdout
    assert "SystemExit" in done.stdout and "never" in done.stdout
    assert "objective=2.0" in done.stdout
    assert "absent is unavailable" in done.stderr


def test_loading_names_what_it_cannot_read(tmp_path):
    with pytest.raises(FileNotFoundError):
        sc.load(tmp_path / "absent.mps")
    (tmp_path / "model.txt").touch()
    with pytest.raises(ValueError, match=r"no plugin reads the file 'model\.txt'"):
        sc.load(tmp_path / "model.txt")
