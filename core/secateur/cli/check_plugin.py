"""Test an installed plugin against known answers and the laws between its hooks."""

import argparse
import traceback


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="as `backend=` takes it; `secateur plugins` lists them")
    parser.add_argument("--traceback", action="store_true", help="show where a hook raised")


def run(options: argparse.Namespace) -> int:
    from ..testing import ConformanceError, checks

    passed = failed = idle = 0
    for check in checks(options.name):
        try:
            cases = check()
        except ConformanceError as failure:
            failed += 1
            print(f"FAILED    {check}\n          {failure}", flush=True)
            if options.traceback and failure.__cause__:
                traceback.print_exception(failure.__cause__)
        else:
            passed, idle = passed + bool(cases), idle + (not cases)
            verdict, note = ("ok", cases) if cases else ("untested", "no example reaches it")
            print(f"{verdict:10}{check} ({note})", flush=True)
    print(f"{options.name}: {passed} passed, {failed} failed, {idle} untested")
    return 1 if failed else 0
