"""The product as users get it: built, installed outside the checkout, and without extras."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_demo_runs_from_a_wheel_on_a_bare_install(tmp_path):
    run(sys.executable, "-m", "venv", "bare", cwd=tmp_path)
    scripts = tmp_path / "bare" / ("Scripts" if os.name == "nt" else "bin")
    run(scripts / "pip", "wheel", "--no-deps", ROOT, cwd=tmp_path)
    run(scripts / "pip", "install", next(tmp_path.glob("*.whl")), cwd=tmp_path)
    output = run(scripts / "secateur", "demo", cwd=tmp_path)
    agreements = re.findall(r"the same optimum on (\d+) of (\d+) (?:hours|days)", output)
    assert len(agreements) == 3 and all(same == days for same, days in agreements)
    assert "With PyTorch installed" in output


def test_the_demo_trains_where_torch_is_installed(tmp_path):
    output = run(sys.executable, "-m", "secateur", "demo", cwd=tmp_path)
    least_squares, spo = map(float, re.findall(r"([\d.]+)% above optimal", output))
    assert spo < least_squares
