import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.slow
@pytest.mark.parametrize(
    "suite", sorted(p.stem.removeprefix("bench_") for p in HERE.glob("bench_*.py"))
)
def test_the_quick_form_prints_a_table_or_says_why_not(suite):
    output = subprocess.check_output([sys.executable, HERE / "run.py", suite, "--quick"], text=True)
    assert "|---|" in output or "Skipped: needs" in output
