"""The `secateur` command. Each subcommand is a module with `configure` and `run`."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

_COMMANDS = "demo", "solve", "train", "plugins", "new-plugin", "check-plugin"


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one subcommand. Bad input ends in one message and a non-zero exit status."""
    status = _run(sys.argv[1:] if arguments is None else arguments)
    if arguments is None:
        gc.freeze()  # The process is about to end, and need not search its modules for garbage.
    return status


def _run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="secateur", description="Solve one optimization problem many times, faster."
    )
    chosen = [name for name in arguments[:1] if name in _COMMANDS]
    if not chosen:
        parser.add_argument(
            "--version", action="version", version=f"secateur {version('secateur')}"
        )
    commands = parser.add_subparsers(dest="command", required=True)
    for name in chosen or _COMMANDS:
        module = import_module(f".{name.replace('-', '_')}", __name__)
        summary = (module.__doc__ or "").splitlines()[0]
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(run=module.run)
        module.configure(command)
    options = parser.parse_args(arguments)
    try:
        return int(options.run(options) or 0)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except (ValueError, ModuleNotFoundError) as error:
        message = str(error)
    except KeyboardInterrupt:
        print("secateur: interrupted", file=sys.stderr)
        return 130
    print(f"secateur: error: {message}", file=sys.stderr)
    return 1
