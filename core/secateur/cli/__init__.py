"""The `secateur` command. Each subcommand is a module with `configure` and `run`."""

import argparse
import os
import sys
from collections.abc import Sequence

from . import check_plugin, demo, new_plugin, plugins, solve, train

_COMMANDS = {
    "demo": demo,
    "solve": solve,
    "train": train,
    "plugins": plugins,
    "new-plugin": new_plugin,
    "check-plugin": check_plugin,
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one subcommand. Bad input ends in one message and a non-zero exit status."""
    parser = argparse.ArgumentParser(
        prog="secateur", description="Solve one optimization problem many times, faster."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        summary = (module.__doc__ or "").splitlines()[0]
        module.configure(commands.add_parser(name, help=summary, description=summary))
    options = parser.parse_args(arguments)
    try:
        return int(_COMMANDS[options.command].run(options) or 0)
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
