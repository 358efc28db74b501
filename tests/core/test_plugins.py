import os
import re
import subprocess
import sys
from types import ModuleType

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


FAULTS = {
    "@hook\ndef secateur_slove(): ...": "no hook 'secateur_slove': did you mean 'secateur_solve'",
    "@hook\ndef solve(): ...": "no hook 'solve'",
    "def secateur_solve(): ...": "secateur_solve lacks @secateur.hookimpl",
    "@hook\ndef secateur_solve(value): ...": "no argument 'value': did you mean 'values'",
    "@hook\ndef secateur_solve(memory=None): ...": "argument 'memory' a default",
    "@hook\ndef secateur_solve(verbose=False): ...": "no argument 'verbose'",
    "@hook\ndef secateur_solve(*, values): ...": "'values' as a plain argument",
    "@hook\ndef secateur_solve(**more): ...": "'more' as a plain argument",
    "@hook\nasync def secateur_solve(): ...": "must not be async",
    "@hook\ndef secateur_solve(): yield": "yields",
    "@hook(wrapper=True)\ndef secateur_solve(): ...": "not a generator",
    "SECATEUR_HOOKS = 2\n@hook\ndef secateur_new(): ...": "version 2 of the hooks.*version 1$",
    "": "no hook",
}


@pytest.mark.parametrize(("source", "message"), FAULTS.items())
def test_faulty_hooks_are_refused_with_the_plugins_name(source, message):
    module = ModuleType("faulty")
    exec(f"from secateur import hookimpl as hook\n{source}", vars(module))
    with pytest.raises(sc.PluginError, match=f"'mine'.*{message}"):
        sc.Plugins(discover=False).register(module, "mine")


def test_a_class_is_no_plugin_and_a_name_is_used_once():
    plugins = sc.Plugins(discover=False)
    with pytest.raises(sc.PluginError, match="instance or a module"):
        plugins.register(Linprog, "mine")
    plugins.register(Linprog(), "mine")
    with pytest.raises(sc.PluginError, match="already a plugin called 'mine'"):
        plugins.register(Linprog(), "mine")


def install(folder, distribution, sources, group="backends"):
    """Write a distribution's metadata, and a module for each plugin."""
    info = folder / f"{distribution}-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1.0\n")
    entries = "".join(f"{name} = {distribution}_{name}\n" for name in sources)
    (info / "entry_points.txt").write_text(f"[secateur.{group}]\n{entries}")
    for name, source in sources.items():
        (folder / f"{distribution}_{name}.py").write_text(source)
    return info


def test_installed_faults_are_reported_once_and_stop_nothing_else(tmp_path, monkeypatch):
    misspelt = "import secateur\n@secateur.hookimpl\ndef secateur_slove(): ..."
    install(tmp_path, "one", {"twin": "", "typo": misspelt, "future": "SECATEUR_HOOKS = 2"})
    install(tmp_path, "two", {"twin": ""})
    install(tmp_path, "three", {"log": misspelt}, "wrappers")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.warns(UserWarning) as caught:
        plugins = sc.Plugins()
        for _ in range(2):
            assert sc.Solver(generate.grid(2, 2), plugins=plugins).solve().status == "optimal"
    messages = {str(warning.message).split()[1]: str(warning.message) for warning in caught}
    assert len(caught) == 4 and "secateur_slove" in messages["log"]
    for name, cause in (
        ("twin", "claimed by one .* and two"),
        ("typo", "secateur_slove"),
        ("future", "version 2"),
    ):
        assert re.search(cause, messages[name])
        with pytest.raises(sc.PluginError, match=f"{name} is unavailable.*{cause}"):
            sc.Solver(generate.grid(2, 2), name, plugins=plugins)


def test_no_remedy_sends_pip_to_an_index_for_a_local_plugin(tmp_path, monkeypatch):
    info = install(
        tmp_path, "local", {"crashes": "1 / 0", "moved": "", "lacks": "import my_helper"}
    )
    (info / "direct_url.json").write_text('{"url": "file:///somewhere", "dir_info": {}}')
    (tmp_path / "local_moved.py").unlink()
    monkeypatch.syspath_prepend(tmp_path)
    for plugin in map(sc.Plugins().get, ("crashes", "moved", "lacks")):
        assert plugin.error and not plugin.remedy


def test_broken_plugins_are_listed_and_stop_nothing_else(tmp_path):
    sources = {
        "absent": "import secateur; secateur.require('no_such_solver')",
        "crashes": "raise RuntimeError('bad licence')",
        "exits": "raise SystemExit(3)",
        "asserts": "assert False, 'never'",
        "greedy": "import secateur\n@secateur.hookimpl\ndef secateur_load(): 1 / 0",
    }
    install(tmp_path, "broken", sources)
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


def test_a_plugin_that_only_differentiates_can_back_a_layer():
    torch, learn = pytest.importorskip("torch"), pytest.importorskip("secateur.learn")
    plugins, problem = sc.Plugins(discover=False), sc.LinearProblem([-1, -1], upper=9)
    plugins.register(sc.Plugins().get("qp").implementation, "qp")
    cost = torch.tensor([[-2.0, -4.0]], requires_grad=True)
    x = learn.QPLayer(problem, gamma=1.0, plugins=plugins)(cost)
    x.sum().backward()
    assert x.tolist() == [pytest.approx([1, 2], abs=1e-5)]
    assert cost.grad.tolist() == [pytest.approx([-0.5, -0.5], abs=1e-5)]
    with pytest.raises(sc.PluginError, match="no backend can solve"):
        learn.SPOPlus(problem, plugins=plugins)
