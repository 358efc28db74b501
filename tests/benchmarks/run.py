"""Run the benchmarks on one thread, and print each result as a Markdown table.

python tests/benchmarks/run.py [SUITE ...] [--quick] [--only NAME ...] [--first N]
"""

import argparse
import importlib
import os
import sys
from pathlib import Path

HERE = Path(__file__).parent
SUITES = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    parser.add_argument("--only", nargs="+", default=[], help="run just the cases of these names")
    parser.add_argument("--first", type=int, metavar="N", help="cut real streams to N instances")
    options = parser.parse_args()
    for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    sys.path[:0] = [str(HERE), str(HERE.parent)]
    for suite in options.suites or SUITES:
        if suite not in SUITES:
            parser.error(f"no suite {suite!r}; choose from {', '.join(SUITES)}")
        importlib.import_module(f"bench_{suite}").run(options)


if __name__ == "__main__":
    main()
