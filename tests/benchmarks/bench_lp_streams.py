"""Other streams than costs moved by 2%. By default it leaves out the LPs that take minutes."""

from bench_lp import problems, run_streams
from report import load_lp_kernels

KINDS = ("0.1%", "10%", "unrelated", "sides", "shift")
SLOW = ("25fv47", "80bau3b", "fit2d", "scsd8", "stocfor2", "pilot4", "nw04", "dense 20000x50")


def run(options):
    loaded = {
        name: load().relax()
        for name, load in problems(options.quick).items()
        if (name in options.only if options.only else name not in SLOW)
    }
    load_lp_kernels()
    for kind in KINDS:
        run_streams(loaded, kind, options.first or (12 if options.quick else 300))
