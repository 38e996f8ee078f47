"""Compare the methods on your own table, by held-out log loss."""

import argparse

from compare.commands.run import add_run_options, run_and_report
from compare.commands.table_arguments import add_table_arguments, table_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a CSV, TSV, xlsx or Parquet file")
    add_table_arguments(parser)
    parser.add_argument(
        "--sizes",
        nargs="+",
        type=int,
        metavar="N",
        help="training sizes (default: from 20 to most of the table)",
    )
    parser.add_argument(
        "--replicates",
        type=int,
        metavar="COUNT",
        help="random splits at each size (default: 20; softmax: 10)",
    )
    parser.add_argument(
        "--methods", nargs="+", metavar="NAME", help="the methods to compare; see `klrisk list`"
    )
    parser.add_argument("--queries", type=int, metavar="COUNT", help="predictions in the cost (default: 100)")
    parser.add_argument("--seed", type=int, default=0, help="another seed gives other splits")
    parser.add_argument(
        "--protocol",
        choices=("batch", "online"),
        help="online: predict each row from those before it, and report regret (default: batch)",
    )
    parser.add_argument(
        "--warm-up",
        type=int,
        metavar="ROWS",
        help="online: the first rows, which are not scored (default: 10)",
    )
    parser.add_argument("--check", action="store_true", help="say how the table is read, and stop")
    add_run_options(parser)


def execute(args: argparse.Namespace) -> int:
    from compare.tables import load, study

    table = load(args.file, args.target, **table_options(args))
    print(table.account(), flush=True)
    if args.check:
        return 0
    print()
    names = ("sizes", "replicates", "methods", "queries", "seed", "protocol", "warm_up")
    settings = {name: value for name in names if (value := getattr(args, name)) is not None}
    return run_and_report(study(table, **settings), args, table.name)
