"""Work through the exercises of Arlot's notes on model selection, and write them up as one page."""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", metavar="DIR", type=Path, default=Path("results/exercises"), help="default: %(default)s"
    )
    parser.add_argument("--replicates", type=int, default=3000, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")


def execute(args: argparse.Namespace) -> int:
    from compare.selection.page import write

    print(f"Wrote {write(args.out, args.replicates, args.seed)}")
    return 0
