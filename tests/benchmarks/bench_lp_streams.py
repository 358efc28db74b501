"""Other streams than costs moved by 2%. By default it leaves out the LPs that take minutes."""

import numpy as np
from bench_lp import problems, race, run_streams, stream_of
from highs_loop import fastest_loop
from report import geometric_mean, load_lp_kernels, ratio, row, table

KINDS = ("0.1%", "10%", "unrelated", "sides", "shift")
SLOW = ("25fv47", "80bau3b", "fit2d", "scsd8", "stocfor2", "pilot4", "nw04", "dense 20000x50")
#: A short stream lasts about this many seconds, at no less than the second a solve.
SHORT, QUICKEST = 0.06, 2e-4


def short_gain(problem, kind):
    """Return the speed-up on a short stream, at best of three; None if its solves are quick."""
    first, twelve = (fastest_loop(problem, stream_of(problem, kind, n))[0] for n in (1, 12))
    count = int(np.clip(11 * (SHORT - first) / max(twelve - first, 1e-6), 3, SHORT / QUICKEST))
    stream = stream_of(problem, kind, count)
    raw, _, pruned, _ = np.min([race(problem, stream)[0] for _ in range(3)], axis=0)
    return raw / pruned if raw >= QUICKEST else None


def run_short(loaded):
    columns = "Stream", "LPs", "Geometric mean", "Below 0.9x", "Worst"
    table(f"Streams of about {SHORT * 1000:.0f} ms", *columns)
    for kind in ("2%", *KINDS[1:]):
        gains = {name: g for name, problem in loaded.items() if (g := short_gain(problem, kind))}
        if gains:
            worst, below = min(gains, key=gains.get), sum(gain < 0.9 for gain in gains.values())
            mean = ratio(geometric_mean(list(gains.values())))
            row(kind, len(gains), mean, below, f"{ratio(gains[worst])} ({worst})")


def run(options):
    loaded = {
        name: load().relax()
        for name, load in problems(options.quick).items()
        if (name in options.only if options.only else name not in SLOW)
    }
    load_lp_kernels()
    for kind in KINDS:
        run_streams(loaded, kind, 12 if options.quick else 300)
    if not options.quick:
        run_short(loaded)
