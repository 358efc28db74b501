"""Timing and printing, for every benchmark."""

import gc
import importlib.util
from time import perf_counter

import numpy as np

import secateur as sc
from secateur import generate


def timed(function, *arguments, **named):
    """Return the seconds that a call takes, and its result."""
    gc.collect()
    started = perf_counter()
    result = function(*arguments, **named)
    return perf_counter() - started, result


def fastest(functions):
    """Return the seconds and the result of the fastest of these calls."""
    return min(map(timed, functions), key=lambda run: run[0])


def load_lp_kernels():
    """Load the kernels that prune LPs, off the clock. A default pruner waits for a long stream."""
    sc.Pruner(generate.auction(5, 5), policy="always").solve()


def differing(objectives, truth, tolerance=2e-6):
    """Count the objectives that differ. NaN stands for no optimum."""
    return int((~np.isclose(objectives, truth, tolerance, 1e-6, equal_nan=True)).sum())


def table(title, *columns):
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} us"


def ratio(value):
    return f"{value:.0f}x" if value >= 20 else f"{value:.1f}x" if value >= 2 else f"{value:.2f}x"


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def wanted(options, name):
    return not options.only or name in options.only


def have(*modules):
    """Whether the peers are installed; if not, say so."""
    missing = [module for module in modules if importlib.util.find_spec(module) is None]
    if missing:
        print(f"\nSkipped: needs {', '.join(missing)}.")
    return not missing
