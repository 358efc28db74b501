import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import secateur as sc
from secateur.cli import main
from toy import Scanner

ROOT = Path(__file__).parents[3]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*command, **more):
    done = subprocess.run(command, capture_output=True, text=True, **more)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_new_plugin_passes_its_own_tests():
    assert main(["new-plugin", "My-solver"]) == 0
    assert os.listdir() == ["My-solver"]
    output = run(sys.executable, "-m", "pytest", "-q", cwd="My-solver")
    assert "9 passed" in output


def test_no_plugin_makes_pip_seek_secateur_on_an_index():
    main(["new-plugin", "mine"])
    for folder in (Path("mine"), ROOT / "plugins/strings"):
        project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        assert not [need for need in project["dependencies"] if "secateur" in need]


@pytest.mark.parametrize("name", ["../up", "a b", "a:b", "9", "a-", "é", "a\n", "highs", "Highs"])
def test_unusable_names_are_refused(name, capsys):
    assert main(["new-plugin", name]) == 1
    assert repr(name) in capsys.readouterr().err and not os.listdir()


def test_an_existing_folder_is_left_alone(capsys):
    Path("mine").mkdir()
    Path("mine/README.md").write_text("Mine.")
    assert main(["new-plugin", "mine"]) == 1
    assert "exists already" in capsys.readouterr().err
    assert [path.read_text() for path in Path("mine").iterdir()] == ["Mine."]


def test_check_plugin_tells_by_its_exit_status(capsys, monkeypatch):
    assert main(["check-plugin", "networkx"]) == 0
    assert "0 failed, 0 untested" in capsys.readouterr().out
    assert main(["check-plugin", "netwrokx"]) == 1
    assert "did you mean 'networkx'" in capsys.readouterr().err

    plugins = sc.Plugins(discover=False)
    plugins.register(Scanner(), "scanner")  # It mistakes every problem for its own.
    monkeypatch.setattr("secateur.testing.suite.installed", lambda: plugins)
    assert main(["check-plugin", "scanner"]) == 1
    assert "plugin 'scanner': secateur_solve fails on" in capsys.readouterr().out


@pytest.mark.slow
def test_plugins_install_with_pip_and_are_discovered(tmp_path):
    bare = {"env": {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}}
    run(sys.executable, "-m", "venv", "venv", **bare)
    scripts = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    run(scripts / "pip", "install", "--no-compile", ROOT, "pytest", **bare)
    assert "strings" not in run(scripts / "secateur", "plugins", **bare)
    run(scripts / "secateur", "new-plugin", "my-solver", **bare)
    run(scripts / "pip", "install", "./my-solver", ROOT / "plugins/strings", **bare)
    assert "passed" in run(scripts / "pytest", cwd="my-solver", **bare)
    for name in ("my-solver", "strings"):
        assert "0 failed, 0 untested" in run(scripts / "secateur", "check-plugin", name, **bare)
    Path("gene.fa").write_text(">gene\nGATTACA\n")
    code = "import secateur as sc; print(sc.Pruner(sc.load('gene.fa')).solve(pattern='TAC').start)"
    assert run(scripts / "python", "-c", code, **bare).strip() == "3"
