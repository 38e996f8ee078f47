"""Fit a method on one table and write, as CSV, its predictions for the rows of another."""

import argparse
import sys
from pathlib import Path

from compare.commands.table_arguments import add_table_arguments, table_options
from condmodel.errors import InputError
from condmodel.saving import save_whole


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "train", metavar="TRAIN", type=Path, help="the rows to learn from: CSV, TSV, xlsx or Parquet"
    )
    parser.add_argument(
        "new", metavar="NEW", type=Path, help="the rows to predict, with columns of the same names"
    )
    add_table_arguments(parser)
    parser.add_argument(
        "--method",
        metavar="NAME",
        help="default: the aggregate; or SMP for counts, and with --coefficients, --weight or --offset",
    )
    parser.add_argument(
        "--out", metavar="FILE", type=Path, help="the CSV file to write (default: standard output)"
    )
    parser.add_argument(
        "--coefficients", metavar="FILE", type=Path, help="also write the table of coefficients, as CSV"
    )
    parser.add_argument(
        "--level", type=float, default=0.95, help="the intervals' probability (default: 0.95)"
    )
    parser.add_argument(
        "--extrapolate",
        metavar="COLUMN",
        nargs="+",
        action="extend",
        default=[],
        help="accept these columns of NEW although all their values are outside TRAIN's range",
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="for the aggregate's folds and trees, or a sampler"
    )
    parser.add_argument("--new-sheet", metavar="NAME", help="NEW's sheet, if not that of --sheet")
    parser.add_argument(
        "--new-header", metavar="LINE", type=int, help="NEW's header, if not that of --header"
    )


def _check_out(option: str, out: Path, inputs: list[Path]) -> None:
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{option} {out} is one of the input files. Name another file.")
    if out.is_dir() or out.suffix.lower() in (".xlsx", ".xls", ".parquet", ".tsv"):
        raise InputError(f"{option} names the CSV file to write, such as predictions.csv, not {out}.")


def execute(args: argparse.Namespace) -> int:
    from compare.report.tables import render
    from compare.tables import load, predict

    for option, path in ("--out", args.out), ("--coefficients", args.coefficients):
        if path:
            _check_out(option, path, [args.train, args.new])
    if args.out and args.coefficients and args.out.resolve() == args.coefficients.resolve():
        raise InputError(f"--out and --coefficients both name {args.out}. Name two files.")
    table = load(args.train, args.target, **table_options(args))
    print(table.account(), file=sys.stderr, flush=True)
    overrides = {
        name: value for name in ("sheet", "header") if (value := getattr(args, f"new_{name}")) is not None
    }
    predictions = predict(
        table,
        args.new,
        args.method,
        args.level,
        args.seed,
        args.extrapolate,
        bool(args.coefficients),
        **overrides,
    )
    print("\n".join(predictions.notes), file=sys.stderr, flush=True)
    content = render(predictions.frame, "csv").encode()
    if predictions.coefficients is not None:
        save_whole(args.coefficients, render(predictions.coefficients.reset_index(), "csv"))
        print(f"Wrote {args.coefficients}", file=sys.stderr)
    if args.out:
        save_whole(args.out, content)
        print(f"Wrote {args.out}", file=sys.stderr)
    else:
        sys.stdout.buffer.write(content)
    return 0
