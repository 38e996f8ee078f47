"""Find the exact best subset of a table's columns for a linear regression, and plot the search."""

import argparse
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from compare.commands.table_arguments import add_table_arguments, table_options
from condmodel.errors import FitError, InputError
from condmodel.saving import save_whole


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="CSV, TSV, xlsx or Parquet")
    add_table_arguments(parser, family=False)
    parser.add_argument(
        "--criterion", choices=["cp", "bic", "slope"], default="cp", help="default: %(default)s"
    )
    parser.add_argument("--noise-scale", metavar="SIGMA", type=float, default=None, help="default: estimated")
    parser.add_argument(
        "--constant", metavar="K", type=float, help="the penalty for a column, in place of 2 or log n"
    )
    parser.add_argument(
        "--max-size", metavar="N", type=int, help="consider at most this many columns at once"
    )
    parser.add_argument(
        "--max-seconds", metavar="S", type=float, help="give up, with no answer, after this long"
    )
    parser.add_argument("--out", metavar="DIR", type=Path, help="default: results/FILE-TARGET-CRITERION")


@contextmanager
def _in_command_terms() -> Iterator[None]:
    """Reword errors that name a Python keyword, or an option that this command fixes."""
    try:
        yield
    except (InputError, FitError) as error:
        message = re.sub(r"\b(noise|max)_(scale|size|seconds)\b", r"--\1-\2", str(error))
        raise type(error)(message.replace("--family gaussian", "A linear regression")) from None


def execute(args: argparse.Namespace) -> int:
    import pandas as pd

    from compare.report import style
    from compare.report.numbers import number
    from compare.report.tables import render
    from compare.selection import SubsetRegressor
    from compare.selection.plots import CRITERION_NAMES, plot_subsets
    from compare.tables import load

    with _in_command_terms():
        table = load(args.file, args.target, family="gaussian", independent=True, **table_options(args))
    print(table.account(), flush=True)
    if table.features.select_dtypes("number").isna().any(axis=None):
        print("Missing numbers are filled with their column's median.")
    noise_scale = "auto" if args.noise_scale is None else args.noise_scale
    model = SubsetRegressor(args.criterion, noise_scale, args.constant, args.max_size, args.max_seconds)
    with _in_command_terms():
        model.fit(table.matrix(), table.y)

    name, path, names = CRITERION_NAMES[args.criterion], model.path(), model.column_names()
    changes = [
        ", ".join([*(f"+ {c}" for c in names[now & ~before]), *(f"− {c}" for c in names[before & ~now])])
        for before, now in zip(model.subsets_, model.subsets_[1:], strict=False)
    ]
    shown = pd.DataFrame(
        {
            "size": path["size"],
            "RSS": [number(rss, 6) for rss in path["rss"]],
            "criterion": [f"{value:z,.2f}".replace("-", "−") for value in path["criterion"]],
            "chosen": ["*" * chosen for chosen in path["chosen"]],
            "change from the size before": ["", *changes],
        }
    )
    coefficients = pd.DataFrame(
        {
            "column": ["(intercept)", *names[model.support_]],
            "coefficient": [model.intercept_, *model.coef_[model.support_]],
        }
    )
    print(f"\nThe exact best subset of each size:\n{render(shown, 'table')}")
    limited = f", among subsets of at most {args.max_size}" if len(path) <= model.rank_ else ""
    sigma = number(model.noise_scale_, 4)
    print(f"{name} keeps {model.support_.sum()} of {len(names)} columns{limited}, with σ = {sigma}:")
    print(
        render(coefficients.assign(coefficient=[number(c, 6) for c in coefficients["coefficient"]]), "table")
    )

    out = args.out or Path(
        "results", re.sub(r"[^\w-]+", "-", f"{table.name}-{table.target}")[:100] + f"-{args.criterion}"
    )
    files = {
        "subsets.csv": path.assign(columns=path["columns"].map("; ".join)),
        "coefficients.csv": coefficients,
    }
    if any((out / file).exists() and (out / file).samefile(args.file) for file in files):
        raise InputError(f"Writing to {out} would replace {args.file}. Give another --out.")
    style.save(plot_subsets(model, f"{table.name}: {table.target}"), out / "subsets")
    for file, frame in files.items():
        save_whole(out / file, render(frame, "csv"))
    print(f"Wrote {out / 'subsets.png'}, with its PDF, subsets.csv and coefficients.csv.")
    return 0
