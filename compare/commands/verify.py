"""Check the numbered statements of the two source texts by simulation."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("results/verify"), metavar="DIR", help="default: %(default)s"
    )
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--workers", type=int, metavar="N", help="worker processes (default: one for each core)"
    )
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def execute(args: Namespace) -> int:
    from compare.report.tables import render
    from compare.verify import suite

    frame = suite.table(suite.run(args.out, args.seed, args.workers, args.scheduler))
    columns = ["source", "statement", "verdict", "measured", "stated", "claim"]
    print(render(suite.readable(frame)[columns]))
    print(suite.tally(list(frame["verdict"])).capitalize())
    print(f"Assumptions and figures: {args.out / 'verify.html'}")
    return int((frame["verdict"] == "violated").any())
