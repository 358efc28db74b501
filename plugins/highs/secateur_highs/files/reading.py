"""Reading a file: HiGHS parses it, and `mps` and `lp` make up for what it gets wrong."""

import io
import re
import tempfile
from pathlib import Path
from typing import Any

import highspy
import numpy as np
from scipy import sparse

import secateur as sc
from secateur.loading import file_format, open_bytes

from .hiding import as_written
from .lp import LpText
from .mps import MpsText
from .writing import CONSTANT_NOTE, dialect

_PLAIN_TYPES = {highspy.HighsVarType.kContinuous, highspy.HighsVarType.kInteger}
_LEFT_OUT = r"(not defined|duplicate|constant|undefined).*ignored"
#: HiGHS only warns when it leaves out part of a file, or makes two variables or rows of one.
_CHANGES_THE_MODEL = {
    ".lp": re.compile(f"{_LEFT_OUT}|hessian.*ignored", re.IGNORECASE),
    ".mps": re.compile(f"{_LEFT_OUT}|have the same name|fixed format", re.IGNORECASE),
}


def read(path: Any) -> sc.LinearProblem | sc.QuadraticProblem:
    """Read a model, or raise a ValueError that says why not."""
    with open_bytes(path) as source, io.TextIOWrapper(source, "utf-8-sig", "replace") as decoded:
        text = decoded.read()
    text, ending = text.replace("\N{NO-BREAK SPACE}", " "), file_format(path)
    try:
        spelt = LpText(text) if ending == ".lp" else MpsText(text)
        model = _arguments(_parse(path, spelt.legible))
        spelt.correct(model)
        if note := re.search(CONSTANT_NOTE.format(r"(\S+)"), text):
            _fold_constant(model, note[1])
        for key, count in zip(("row_names", "names"), model["A"].shape, strict=True):
            if len(set(model[key])) != count:
                del model[key]
        Q = model.pop("Q")
        return sc.QuadraticProblem(Q, **model) if Q.count_nonzero() else sc.LinearProblem(**model)
    except ValueError as error:
        raise ValueError(f"cannot read {path} as a {ending} file: {error}") from None


def _parse(path: Path, text: str) -> Any:
    highs, ending = highspy.Highs(), dialect(path)
    messages: list[str] = []
    highs.setOptionValue("log_to_console", False)
    highs.setOptionValue("small_matrix_value", 1e-12)
    highs.cbLogging.subscribe(lambda event: messages.append(event.message.strip()))
    with tempfile.TemporaryDirectory() as folder:
        # HiGHS wants a lower-case ending, and takes a truncated archive for a shorter file.
        copy = Path(folder, "model" + ending)
        copy.write_text(text, encoding="utf-8")
        status = highs.readModel(str(copy))
    causes = [m for m in messages if m.startswith(("ERROR", "WARNING"))]
    if status != highspy.HighsStatus.kError:
        causes = list(filter(_CHANGES_THE_MODEL[ending].search, causes))
        if not causes:
            return highs.getModel()
    cause = _reworded(causes[0]).replace(str(copy), path.name) if causes else "no reason given"
    raise ValueError(cause)


def _reworded(message: str) -> str:
    """Keep a message's text and its place, without its level and its picture of the line."""
    _level, *words = " ".join(message.splitlines()[:2]).split()
    return as_written(" ".join(words)).replace("--> ", "at ")


def _arguments(parsed: Any) -> dict[str, Any]:
    """Return the arguments of `QuadraticProblem` for what HiGHS has read."""
    lp = parsed.lp_
    if not lp.num_col_:
        raise ValueError("it holds no variables")
    types = lp.integrality_
    if not set(types) <= _PLAIN_TYPES:
        raise ValueError("semi-continuous variables are not supported")
    names, row_names = (list(map(as_written, n)) for n in (lp.col_names_, lp.row_names_))
    if "\N{REPLACEMENT CHARACTER}" in "".join(names + row_names):
        raise ValueError("it has names that are not in UTF-8: save it as UTF-8")
    matrix = lp.a_matrix_
    entries = (np.array(matrix.value_, dtype=float), matrix.index_, matrix.start_)
    return {
        "Q": _whole(parsed.hessian_, lp.num_col_),
        "cost": list(lp.col_cost_),
        "A": sparse.csc_array(entries, shape=(lp.num_row_, lp.num_col_)),
        "row_lower": lp.row_lower_,
        "row_upper": lp.row_upper_,
        "lower": list(lp.col_lower_),
        "upper": list(lp.col_upper_),
        "integer": [kind == highspy.HighsVarType.kInteger for kind in types]
        or [False] * len(names),
        "sense": "max" if lp.sense_ == highspy.ObjSense.kMaximize else "min",
        "offset": lp.offset_,
        "names": names,
        "row_names": row_names,
    }


def _whole(hessian: Any, size: int) -> Any:
    """Return the matrix of which HiGHS holds the lower triangle."""
    if not hessian.dim_:
        return sparse.csc_array((size, size))
    entries = np.array(hessian.value_, dtype=float), hessian.index_, hessian.start_
    lower = sparse.csc_array(entries, shape=(hessian.dim_,) * 2)
    lower.resize(size, size)
    return lower + sparse.tril(lower, -1).T


def _fold_constant(model: dict[str, Any], name: str) -> None:
    """Turn the variable that `write` added into the offset again, unless an edit has used it."""
    if name not in model["names"]:
        return
    column, A = model["names"].index(name), model["A"]
    used = A[:, [column]].nnz or model["Q"][:, [column]].count_nonzero()
    if model["lower"][column] == model["upper"][column] == 1 and not used:
        model["offset"] += model["cost"][column]
        others = np.flatnonzero(np.arange(A.shape[1]) != column)
        model["A"], model["Q"] = A[:, others], model["Q"][others][:, others]
        for key in ("cost", "lower", "upper", "integer", "names"):
            del model[key][column]
