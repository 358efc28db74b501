import subprocess
import sys
from pathlib import Path

import pytest

from support import DATA, needs_data

STUDIES = sorted((Path(__file__).parents[2] / "docs" / "examples").glob("study_*.py"))


@needs_data
@pytest.mark.slow
@pytest.mark.parametrize("script", STUDIES, ids=lambda path: path.stem)
def test_the_quick_form_gives_a_table_with_intervals_and_a_picture(script, tmp_path):
    command = [sys.executable, script, DATA, "--quick", "--out", tmp_path]
    output = subprocess.check_output(command, encoding="utf-8")
    assert " ± " in output and "nan" not in output.split()
    assert list(tmp_path.glob("*.png"))
