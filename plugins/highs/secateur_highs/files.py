"""Reading and writing .mps and .lp files."""

import gzip
import io
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import highspy
import numpy as np
from scipy import sparse

import secateur as sc
from secateur.archive import replacing
from secateur.loading import file_format, open_bytes

from . import dialects
from .model import model_for

_PLAIN_TYPES = {highspy.HighsVarType.kContinuous, highspy.HighsVarType.kInteger}
#: What an LP reader would take for a keyword or the start of a number.
_LP_RESERVED = re.compile(
    r"[\d.]|inf|nan|(min|max)(imi[sz]e|imum)?$|(s\.?t\.?|subject|such|bounds?|free|end|sos)$"
    r"|(gen|generals?|integers?|bin|binary|binaries|semis?)$",
    re.IGNORECASE,
)
_LEFT_OUT = r"(not defined|duplicate|constant|undefined).*ignored"
#: HiGHS only warns when it leaves out part of a file, or makes two variables or rows of one.
_CHANGES_THE_MODEL = {
    ".lp": re.compile(_LEFT_OUT, re.IGNORECASE),
    ".mps": re.compile(f"{_LEFT_OUT}|have the same name", re.IGNORECASE),
}


def read(path: Any) -> sc.LinearProblem:
    """Read a linear or mixed-integer model, or raise a ValueError that says why not."""
    with open_bytes(path) as source:
        text = io.TextIOWrapper(source, "utf-8-sig", errors="replace").read()
    text, is_mps = dialects.legible(text, file_format(path)), file_format(path) == ".mps"
    if is_mps and (fault := next(dialects.mps_faults(text), None)):
        raise ValueError(f"{path}, {fault}")
    model = _parse(path, text)
    lp = model.lp_
    if not lp.num_col_:
        raise ValueError(f"{path} holds no variables: is it a {file_format(path)} file?")
    if model.hessian_.dim_:
        raise ValueError(f"{path} has a quadratic objective; only linear ones are supported")
    types = lp.integrality_
    if not set(types) <= _PLAIN_TYPES:
        raise ValueError(f"{path} has semi-continuous variables, which are not supported")
    names, row_names = (list(map(dialects.as_written, n)) for n in (lp.col_names_, lp.row_names_))
    if "\N{REPLACEMENT CHARACTER}" in "".join(names + row_names):
        raise ValueError(f"{path} has names that are not in UTF-8: save it as UTF-8")
    maximises = lp.sense_ == highspy.ObjSense.kMaximize
    if is_mps:
        _check_bounds(path, text, lp, names)
        maximises = maximises or dialects.mps_maximises(text)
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
            sense="max" if maximises else "min",
            offset=lp.offset_,
            names=_if_distinct(names, lp.num_col_),
            row_names=_if_distinct(row_names, lp.num_row_),
        )
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _parse(path: Path, text: str) -> Any:
    highs = highspy.Highs()
    messages: list[str] = []
    highs.setOptionValue("log_to_console", False)
    highs.setOptionValue("small_matrix_value", 1e-12)
    highs.cbLogging.subscribe(lambda event: messages.append(event.message.strip()))
    with tempfile.TemporaryDirectory() as folder:
        # HiGHS wants a lower-case ending, and takes a truncated archive for a shorter file.
        copy = Path(folder, "model" + file_format(path))
        copy.write_text(text, encoding="utf-8")
        status = highs.readModel(str(copy))
    causes = [m for m in messages if m.startswith(("ERROR", "WARNING"))]
    if status != highspy.HighsStatus.kError:
        causes = list(filter(_CHANGES_THE_MODEL[file_format(path)].search, causes))
        if not causes:
            return highs.getModel()
    cause = _reworded(causes[0]).replace(str(copy), path.name) if causes else "no reason given"
    raise ValueError(f"cannot read {path} as a {file_format(path)} file: {cause}")


def _reworded(message: str) -> str:
    """Keep a message's text and its place, without its level and its picture of the line."""
    _level, *words = " ".join(message.splitlines()[:2]).split()
    return dialects.as_written(" ".join(words)).replace("--> ", "at ")


def _check_bounds(path: Path, text: str, lp: Any, names: list[str]) -> None:
    if names and not dialects.mps_has_column(text, names[-1]):
        raise ValueError(f"{path}: BOUNDS names the variable {names[-1]!r}, which COLUMNS lacks")
    crossed = np.flatnonzero((np.array(lp.col_lower_) == 0) & (np.array(lp.col_upper_) < 0))
    stated = dialects.mps_lower_bounded(text) if len(crossed) else set()
    for column in crossed:
        if names[column] not in stated:
            raise ValueError(
                f"{path}: {names[column]!r} has a negative upper bound and no lower one, which "
                "some solvers take for 0 and others for none: add an LO or MI line"
            )


def _if_distinct(names: list[str], count: int) -> list[str] | None:
    return names if len(set(names)) == count else None


def write(problem: sc.LinearProblem, path: Path) -> None:
    """Write a problem with its own numbers. The file appears only when it is whole."""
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
        text = copy.read_bytes()
    with replacing(path) as draft:
        draft.write_bytes(gzip.compress(text) if path.suffix.lower() == ".gz" else text)


def _writable(names: Sequence[str], ending: str) -> list[str]:
    """Replace what the format cannot hold in a name, and number the names if they then clash."""
    if ending == ".mps":
        safe = [re.sub(r"[^!-~]|^[$*]|^$", "_", str(name))[:240] for name in names]
        safe = ["_" + name if name.upper() in dialects.MPS_KEYWORDS else name for name in safe]
    else:
        round_brackets = (str(name).replace("[", "(").replace("]", ")") for name in names)
        safe = [re.sub(r"[^A-Za-z0-9_(),.]|^$", "_", name)[:240] for name in round_brackets]
        safe = ["_" + name if _LP_RESERVED.match(name) else name for name in safe]
    return safe if len(set(safe)) == len(safe) else [f"{n}_{i}" for i, n in enumerate(safe)]
