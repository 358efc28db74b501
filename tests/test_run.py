"""`./run demo`, with stand-ins for pip and the demo that record how they are called."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="CUDA builds are Linux's default")


def demo(folder, refused):
    """Return what is printed and called, in order, if Python fails on these arguments."""
    scripts = folder / ".venv" / "bin"
    scripts.mkdir(parents=True)
    for name in ("python", "secateur"):
        (scripts / name).write_text(
            f'#!/bin/sh\necho {name} "$*"\ncase "$*" in {refused}) exit 1 ;; esac\n'
        )
        os.chmod(scripts / name, 0o755)
    for name in ("run", "tox.ini"):
        shutil.copy(ROOT / name, folder)
    return subprocess.check_output([folder / "run", "demo"], text=True).splitlines()


def torch_requests(lines):
    return [line.partition("--quiet ")[2] for line in lines if "pip" in line and "torch" in line]


def test_pruning_comes_first_and_torch_is_announced(tmp_path):
    lines = demo(tmp_path, "*import*")
    (request,) = torch_requests(lines)
    assert request.startswith("torch==") and request.endswith("+cpu")
    steps = ["demo pruning", "Installing PyTorch's CPU build", request, "demo training"]
    places = [next(i for i, line in enumerate(lines) if step in line) for step in steps]
    assert places == sorted(places)


def test_any_cpu_build_serves_where_the_pinned_one_is_missing(tmp_path):
    lines = demo(tmp_path, "*import*|*+cpu")
    assert torch_requests(lines)[1].endswith("/whl/cpu torch")
    assert lines[-1] == "secateur demo training"


def test_without_a_cpu_build_the_demo_ends_well_and_fetches_no_other(tmp_path):
    lines = demo(tmp_path, "*import*|*cpu*")
    assert all("cpu" in request for request in torch_requests(lines))
    assert "secateur demo pruning" in lines and "the demo ends here" in lines[-1]


def test_an_installed_torch_is_kept(tmp_path):
    lines = demo(tmp_path, "nothing")
    assert not torch_requests(lines) and lines[-1] == "secateur demo training"
