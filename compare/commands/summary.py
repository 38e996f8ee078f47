"""Print the summary of a run, finished or not."""

import argparse
import sys


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the output folder of a run")
    parser.add_argument("--format", choices=("table", "csv", "markdown", "latex"), default="table")
    parser.add_argument("--paired", action="store_true", help="print every paired difference instead")
    parser.add_argument("--run", type=int, metavar="NUMBER", help="an earlier run in this folder, from 1")


def execute(args: argparse.Namespace) -> int:
    from compare import load
    from compare.report.tables import cell, render, summary_text

    results = load(args.folder, args.run)
    print(
        render(results.paired(), args.format) if args.paired else summary_text(results, args.format), end=""
    )
    for note in results.notes:
        print(cell(note), file=sys.stdout if args.format == "table" else sys.stderr)
    return 0
