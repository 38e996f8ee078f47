"""Check the numbered statements of the two source texts by simulation."""

import argparse
from pathlib import Path

from compare.commands.run import add_worker_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("results/verify"), metavar="DIR", help="default: %(default)s"
    )
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    add_worker_options(parser)


def execute(args: argparse.Namespace) -> int:
    from compare.report.tables import render
    from compare.verify import suite

    frame = suite.table(suite.run(args.out, args.seed, args.workers, args.scheduler))
    columns = ["source", "statement", "verdict", "measured", "stated", "claim"]
    print(render(suite.readable(frame)[columns]))
    print(suite.tally(list(frame["verdict"])).capitalize())
    print(f"Assumptions and figures: {args.out / 'verify.html'}")
    return int((frame["verdict"] == "violated").any())
