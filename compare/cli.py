"""The `klrisk` command. Each subcommand is a module of `compare.commands`."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import Any

from condmodel.errors import FitError, InputError

COMMANDS = ("run", "data", "predict", "select", "summary", "report", "verify", "exercises", "list")


class _Version(argparse.Action):
    """Looks the version up only when asked, which keeps every other command quick to start."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"klrisk {version('klrisk')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    """The parser of the whole command line."""
    parser = argparse.ArgumentParser(
        prog="klrisk", description="Measure what each way of predicting a distribution costs and risks."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"compare.commands.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.configure(command)
        command.set_defaults(execute=module.execute)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A user's mistake is one message, not a traceback."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A terminal shows only its own encoding. What is redirected is a document, and those are UTF-8.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    args = build_parser().parse_args(arguments)
    try:
        return args.execute(args)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, FitError, OSError) as error:
        print(f"klrisk: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("klrisk: interrupted. A study resumes when you repeat its command.", file=sys.stderr)
        return 130
