"""Plugins use only the names of core that the manual's reference has."""

import ast
import pkgutil
import re
import subprocess
import sys
from inspect import ismodule
from pathlib import Path

import pytest

from secateur import toolkit

ROOT = Path(__file__).parents[3]
PLUGINS = {
    folder.name: sorted(folder.glob("secateur_*/**/*.py")) for folder in ROOT.glob("plugins/*")
}
PLUGINS["scaffold"] = [
    ROOT / f"core/secateur/cli/template/{name}.txt" for name in ("backend", "test")
]


@pytest.fixture(scope="module")
def documented():
    """The names that the reference renders, with each module's `__all__`, or has in a table."""
    pages = (ROOT / f"docs/reference/{name}.md" for name in ("core", "hooks", "toolkit"))
    text = "\n".join(page.read_text() for page in pages)
    names = set(re.findall(r"^(?:::: |\| `)(secateur[\w.]*)", text, re.MULTILINE))
    for name in list(names):
        if ismodule(found := pkgutil.resolve_name(name)):
            names |= {f"{name}.{member}" for member in getattr(found, "__all__", ())}
    return names


def names_of_core(source):
    """Return what the code takes from core: by import, or as an attribute of a module."""
    nodes, bound = list(ast.walk(ast.parse(source))), []
    for node in nodes:
        if isinstance(node, ast.Import):
            bound += [(alias.asname or alias.name, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            bound += [(a.asname or a.name, f"{node.module}.{a.name}") for a in node.names]
    bound = {(local, name) for local, name in bound if name.split(".")[0] == "secateur"}
    modules = {local: name for local, name in bound if ismodule(pkgutil.resolve_name(name))}
    return {name for local, name in bound if local not in modules} | {
        f"{modules[owner]}.{node.attr}"
        for node in nodes
        if isinstance(node, ast.Attribute) and (owner := ast.unparse(node.value)) in modules
    }


@pytest.mark.parametrize("plugin", sorted(PLUGINS))
def test_plugins_import_only_documented_names(plugin, documented):
    sources = (file.read_text().replace("$", "") for file in PLUGINS[plugin])
    used = set().union(*map(names_of_core, sources))
    assert used and sorted(used - documented) == []


@pytest.mark.parametrize(
    "source",
    [
        "def late():\n    from secateur.dispatch.backend import Backend",
        "from secateur.toolkit.scaling import equilibrate, cost_noise",
        "from secateur.toolkit import scaling\nscaling.cost_noise",
        "import secateur.toolkit.scaling\nsecateur.toolkit.scaling.cost_noise",
        "import secateur as sc\nsc.Solver, sc.dispatch.backend",
    ],
)
def test_an_undocumented_name_is_found(source, documented):
    assert len(names_of_core(source) - documented) == 1


def test_only_kernels_load_numba():
    names = {module.name for module in pkgutil.iter_modules(toolkit.__path__)}
    imports = ", ".join(names - {"kernels", "compiling"})
    code = f"import sys; from secateur.toolkit import {imports}; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
