"""Reading and writing .mps and .lp files."""

import gzip
import io
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import highspy
import numpy as np
from scipy import sparse

import secateur as sc
from secateur.loading import file_format, open_bytes

from .model import model_for

_PLAIN_TYPES = {highspy.HighsVarType.kContinuous, highspy.HighsVarType.kInteger}
#: What an LP reader would take for a keyword or the start of a number.
_LP_RESERVED = re.compile(
    r"[\d.]|inf|nan|(min|max)(imi[sz]e|imum)?$|(s\.?t\.?|subject|such|bounds?|free|end|sos)$"
    r"|(gen|generals?|integers?|bin|binary|binaries|semis?)$",
    re.IGNORECASE,
)
#: HiGHS only warns when it leaves out part of a file.
_CHANGES_THE_MODEL = re.compile(
    r"(not defined|duplicate|constant|undefined).*ignored", re.IGNORECASE
)
_MPS_SECTION = re.compile(
    r"^(?:COLUMNS|RHS|RANGES|BOUNDS)\s*\n((?:(?:[ \t*].*)?\n)*)", re.MULTILINE
)
_NUMBER = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[ed][+-]?\d+)?|inf(?:inity)?)"
#: A line that should end in a number and does not, or whose middle number has a comma.
_MPS_BAD_LINE = re.compile(
    rf"^(?![ \t]*(?:\*|$|(?:FR|MI|PL|BV)\s)|.*'MARKER'|.*[ \t]{_NUMBER}[ \t]*(?:\$.*)?$).*"
    r"|^[ \t].*[ \t][+-]?\d+,\d+[ \t]+\S+[ \t]+\S+[ \t]*$",
    re.MULTILINE | re.IGNORECASE,
)


def read(path: Any) -> sc.LinearProblem:
    """Read a linear or mixed-integer model, or raise a ValueError that says why not."""
    model = _parse(path)
    lp = model.lp_
    if not lp.num_col_:
        raise ValueError(f"{path} holds no variables: is it a {file_format(path)} file?")
    if model.hessian_.dim_:
        raise ValueError(f"{path} has a quadratic objective; only linear ones are supported")
    types = lp.integrality_
    if not set(types) <= _PLAIN_TYPES:
        raise ValueError(f"{path} has semi-continuous variables, which are not supported")
    matrix = lp.a_matrix_
    entries = (np.array(matrix.value_, dtype=float), matrix.index_, matrix.start_)
    try:
        return sc.LinearProblem(
            lp.col_cost_,
            sparse.csc_array(entries, shape=(lp.num_row_, lp.num_col_)),
            lp.row_lower_,
            lp.row_upper_,
            lp.col_lower_,
            lp.col_upper_,
            integer=[kind == highspy.HighsVarType.kInteger for kind in types] or False,
            sense="max" if lp.sense_ == highspy.ObjSense.kMaximize else "min",
            offset=lp.offset_,
            names=_if_distinct(lp.col_names_, lp.num_col_),
            row_names=_if_distinct(lp.row_names_, lp.num_row_),
        )
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _parse(path: Path) -> Any:
    highs = highspy.Highs()
    messages: list[str] = []
    highs.setOptionValue("log_to_console", False)
    highs.setOptionValue("small_matrix_value", 1e-12)
    highs.cbLogging.subscribe(lambda event: messages.append(event.message.strip()))
    with tempfile.TemporaryDirectory() as folder:
        # HiGHS wants a lower-case ending, and takes a truncated archive for a shorter file.
        copy = Path(folder, "model" + file_format(path))
        with open_bytes(path) as source:
            text = io.TextIOWrapper(source, "utf-8-sig", errors="replace").read()
        copy.write_text(text, encoding="utf-8")
        status = highs.readModel(str(copy))
    if file_format(path) == ".mps":
        _check_numbers(path, text)
        _check_bounded(path, text, highs.getLp())
    causes = [m for m in messages if m.startswith(("ERROR", "WARNING"))]
    if status != highspy.HighsStatus.kError:
        causes = list(filter(_CHANGES_THE_MODEL.search, causes))
    if causes or status == highspy.HighsStatus.kError:
        # A message goes on with its place, and then with a picture of the line.
        cause = (
            " ".join(" ".join(causes[0].splitlines()[:2]).split()[1:])
            if causes
            else "no reason given"
        )
        cause = cause.replace("--> ", "at ").replace(str(copy), path.name)
        raise ValueError(f"cannot read {path} as a {file_format(path)} file: {cause}")
    return highs.getModel()


def _check_numbers(path: Path, text: str) -> None:
    """HiGHS reads "4,5" as 4 and "four" as 0, without a word."""
    for section in _MPS_SECTION.finditer(text):
        if bad := _MPS_BAD_LINE.search(text, *section.span(1)):
            line = text.count("\n", 0, bad.start()) + 1
            raise ValueError(f"{path}, line {line}: expected a number in {bad[0].strip()!r}")


def _check_bounded(path: Path, text: str, lp: Any) -> None:
    """HiGHS takes a misspelt name under BOUNDS for a new variable, which it puts last."""
    last = lp.col_names_[-1:]
    before_bounds = text.partition("\nBOUNDS")[0]
    if last and not re.search(rf"^\s+{re.escape(last[0])}\s", before_bounds, re.MULTILINE):
        raise ValueError(f"{path}: BOUNDS names the variable {last[0]!r}, which COLUMNS lacks")


def _if_distinct(names: list[str], count: int) -> list[str] | None:
    return names if len(set(names)) == count else None


def write(problem: sc.LinearProblem, path: Path) -> None:
    """Write a problem with its own numbers."""
    model, data, ending = model_for(problem, {}, {}), problem.defaults, file_format(path)
    model.load_problem(problem, data)
    model.set_cost(data.cost)
    highs = model.highs
    highs.changeObjectiveOffset(float(data.offset))
    if problem.sense == "max":
        highs.changeObjectiveSense(highspy.ObjSense.kMaximize)
    for column, name in enumerate(_writable(problem.names, ending)):
        highs.passColName(column, name)
    for row, name in enumerate(_writable(problem.row_names, ending)):
        highs.passRowName(row, name)
    with tempfile.TemporaryDirectory() as folder:
        # Python says why a path cannot be written; HiGHS does not.
        copy = Path(folder, "model" + ending)
        if highs.writeModel(str(copy)) == highspy.HighsStatus.kError:
            raise ValueError(f"HiGHS cannot write {problem!r} as a {ending} file")
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with copy.open("rb") as source, opener(path, "wb") as target:
            shutil.copyfileobj(source, target)


def _writable(names: Sequence[str], ending: str) -> list[str]:
    """Replace what the format cannot hold in a name, and number the names if they then clash."""
    if ending == ".mps":
        safe = [re.sub(r"[^!-~]|^[$*]|^$", "_", str(name))[:240] for name in names]
    else:
        round_brackets = (str(name).replace("[", "(").replace("]", ")") for name in names)
        safe = [re.sub(r"[^A-Za-z0-9_(),.]|^$", "_", name)[:240] for name in round_brackets]
        safe = ["_" + name if _LP_RESERVED.match(name) else name for name in safe]
    return safe if len(set(safe)) == len(safe) else [f"{n}_{i}" for i, n in enumerate(safe)]
