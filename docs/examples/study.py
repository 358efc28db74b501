"""What the studies share: their command line, intervals, tables and pictures."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy import stats


def arguments(description: str | None) -> argparse.Namespace:
    """Read `data` (the data folder), `quick`, `only` and `out` (the folder for pictures)."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--quick", action="store_true", help="a tiny run, to check that it works")
    parser.add_argument("--only", nargs="+", default=[], help="run just these parts")
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for pictures")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    return options


def half_width(samples: ArrayLike) -> float:
    """Return half the width of a 95% interval for the mean; NaN for a single sample."""
    values = np.asarray(samples, dtype=float)
    return stats.t.ppf(0.975, len(values) - 1) * stats.sem(values) if len(values) > 1 else np.nan


def interval(samples: ArrayLike, digits: int = 2) -> str:
    """Spell the mean of some samples with its 95% interval."""
    return f"{np.mean(samples):.{digits}f} ± {half_width(samples):.{digits}f}"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    body = "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
    print(f"\n{title}\n\n{body}", flush=True)


def bars(path: Path, panels: dict[str, dict[str, ArrayLike]], label: str) -> None:
    """Draw a panel for each task, with a bar and an interval for each method's samples."""
    rows = max(map(len, panels.values()))
    figure = Figure(figsize=(2 + 3.2 * len(panels), 1.2 + 0.28 * rows), layout="constrained")
    for axes, (title, methods) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        means = [np.mean(samples) for samples in methods.values()]
        axes.barh(list(methods), means, xerr=list(map(half_width, methods.values())), capsize=2)
        axes.set(title=title, xlabel=label)
        axes.invert_yaxis()
    figure.savefig(path, dpi=90)
