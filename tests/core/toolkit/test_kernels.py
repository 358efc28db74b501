import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import secateur
from secateur.toolkit.interrupts import held_interrupts

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it has other signals and folders")

KERNELS = """
from typing import NamedTuple
import numpy as np
from numba import types
from secateur.toolkit.kernels import hot_kernel, kernel

send = types.ExternalFunction("raise", types.int32(types.int32))  # Signal 0 is none.

class Pair(NamedTuple):
    left: object
    right: object

@kernel
def number(signal):
    return send(signal) + 1

@kernel
def array(signal):
    return np.full(1, number(signal))

@kernel
def arrays(signal):
    return array(signal), 1.0, np.ones(1), np.ones(1)

@kernel
def named(signal):
    return Pair(array(signal), 1.0)

@kernel
def nested(signal):
    return 1, named(signal)

EVERY = number, array, arrays, named, nested
"""


def run(code, folder, **variables):
    (folder / "mine.py").exists() or (folder / "mine.py").write_text(KERNELS)
    ours = ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
    environment = {name: value for name, value in os.environ.items() if name not in ours}
    done = subprocess.run(
        [
            sys.executable,
            "-c",
            f"import signal\nsignal.signal(2, signal.default_int_handler)\n{code}",
        ],
        cwd=folder,
        env=environment | variables,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


INSIDE = """
from mine import *
for function in (*EVERY, *map(hot_kernel, EVERY)):
    for _ in range(2):
        try:
            function(2)
            sum(_ for _ in range(3))
        except BaseException as error:
            print(type(error).__name__)
    function(0)
"""


def test_ctrl_c_inside_a_kernel_is_a_keyboard_interrupt(tmp_path):
    for _ in ("compiled", "loaded"):
        assert run(INSIDE, tmp_path) == ["KeyboardInterrupt"] * 20


COMPILING = """
import sys
from mine import *

def trace(frame, event, argument):  # LLVM calls these back, and drops their exceptions.
    if frame.f_code.co_name.startswith("_raw_object_cache"):
        signal.raise_signal(2)

sys.settrace(trace)
try:
    array(0)
except KeyboardInterrupt:
    sys.settrace(None)
    print(array(0), signal.getsignal(2) is signal.default_int_handler)
"""


def test_ctrl_c_while_compiling_or_loading_is_not_lost_and_breaks_nothing(tmp_path):
    for _ in ("compiled", "loaded"):
        assert run(COMPILING, tmp_path) == ["[1]", "True"]


def test_a_held_interrupt_comes_once_after_the_outermost_block():
    events = []
    before = signal.signal(signal.SIGINT, lambda *_: events.append("handled"))
    try:
        with held_interrupts():
            with held_interrupts():
                signal.raise_signal(signal.SIGINT)
            events.append("finished")
    finally:
        signal.signal(signal.SIGINT, before)
    assert events == ["finished", "handled"]


def test_a_problem_is_solved_where_no_folder_is_writable(tmp_path):
    shutil.copytree(
        Path(secateur.__file__).parent, tmp_path / "secateur", ignore=lambda *_: ["__pycache__"]
    )
    (tmp_path / "temp").mkdir()
    for folder in [tmp_path, *(tmp_path / "secateur").glob("**/")]:
        (folder / "__pycache__").touch()  # A file stops even root from making the folder.
    code = "import mine, secateur as sc\n"
    code += "print(mine.number(0), sc.Solver(sc.LinearProblem([2], [[1]], 3)).solve().objective)"
    home, temp = str(tmp_path / "__pycache__"), str(tmp_path / "temp")
    assert run(code, tmp_path, HOME=home, TMPDIR=temp) == ["1", "6.0"]
    assert not list(tmp_path.rglob("*.nb[ic]"))


def test_kernels_compiled_before_the_folder_became_read_only_are_used(tmp_path):
    code = "from mine import number\nnumber(0)\nprint(len(number.stats.cache_hits))"
    refuse = "import tempfile\ntempfile.TemporaryFile = lambda dir: open(dir, 'w')\n"
    assert run(code, tmp_path, HOME=str(tmp_path)) == ["0"]
    assert run(refuse + code, tmp_path, HOME=str(tmp_path)) == ["1"]
