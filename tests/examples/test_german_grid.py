import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support import DATA, cold_solve, needs_data

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "docs" / "examples" / "german_grid.py"
pytestmark = pytest.mark.slow


def run(*arguments):
    for library in ("matplotlib", "pyomo", "tqdm"):
        pytest.importorskip(library)
    command = [sys.executable, EXAMPLE, *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


@needs_data
def test_a_few_hours_cost_what_the_same_grid_as_a_matrix_does(tmp_path, monkeypatch):
    pytest.importorskip("pandas")
    monkeypatch.syspath_prepend(HERE.parent / "benchmarks")
    from real_streams import power_flow

    done = run(DATA, "--hours", "3", "--out", tmp_path / "grid.png")
    assert done.returncode == 0, done.stderr
    stream = power_flow("germany585").first(3)
    truth = np.sum([cold_solve(stream.problem, **hour)[1] for hour in stream])
    cost = re.search(r"cost ([\d,]+) in all", done.stdout)[1]
    assert float(cost.replace(",", "")) == pytest.approx(truth, abs=1)
    assert "3/3" in done.stderr and (tmp_path / "grid.png").stat().st_size


def test_absent_data_is_named(tmp_path):
    done = run(tmp_path)
    assert done.returncode == 2 and "germany585.npz is absent" in done.stderr
