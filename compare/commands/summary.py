"""Print the summary of a run, finished or not."""

import argparse
import sys


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the output folder of a run")
    parser.add_argument("--format", choices=("table", "csv", "markdown", "latex"), default="table")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--paired", action="store_true", help="print every paired difference instead")
    instead.add_argument("--quantiles", action="store_true", help="print only the study's quantiles")
    parser.add_argument("--run", type=int, metavar="NUMBER", help="an earlier run in this folder, from 1")


def execute(args: argparse.Namespace) -> int:
    from compare import load
    from compare.report.tables import cell, quantiles_text, render, summary_text

    results = load(args.folder, args.run)
    text = quantiles_text if args.quantiles else summary_text
    print(render(results.paired(), args.format) if args.paired else text(results, args.format), end="")
    for note in results.notes:
        print(cell(note), file=sys.stdout if args.format == "table" else sys.stderr)
    return 0
