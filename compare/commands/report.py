"""Redraw the report of a run, finished or not, from its stored trials."""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the folder of a run")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write the report here instead of there")
    parser.add_argument("--run", type=int, metavar="NUMBER", help="an earlier run in the folder, from 1")
    parser.add_argument(
        "--width",
        type=float,
        metavar="INCHES",
        help="of the figures (default: 6.5; one of two columns: 3.25)",
    )


def execute(args: argparse.Namespace) -> int:
    from compare import load, report

    print(f"Report: {report.write(load(args.folder, args.run), args.out, width=args.width)}")
    return 0
