"""Run a study, or resume one. With no file, run the built-in quick study."""

import argparse
import sys
from pathlib import Path
from typing import Any


def add_run_options(parser: argparse.ArgumentParser) -> None:
    """The options of every command that runs trials."""
    parser.add_argument("--out", metavar="DIR", help="the folder for the results (default: results/NAME)")
    add_worker_options(parser)
    parser.add_argument(
        "--time-limit",
        type=float,
        metavar="SECONDS",
        help="fail a trial that takes longer (default: no limit)",
    )
    parser.add_argument("--bundle-data", action="store_true", help="copy your data files into bundle/ too")
    parser.add_argument("--no-report", action="store_true", help="skip report.html and its figures")


def add_worker_options(parser: argparse.ArgumentParser) -> None:
    """The options of every command that has workers."""
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--workers", type=int, metavar="N", help="local processes (default: one a core; 0: this process)"
    )
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask scheduler at this address")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", nargs="?", metavar="STUDY.toml", help="the study file")
    add_run_options(parser)


def execute(args: argparse.Namespace) -> int:
    return run_and_report(args.study, args, Path(args.study or "quick").stem)


def run_and_report(study: Any, args: argparse.Namespace, name: str) -> int:
    """Run a study, print its summary, write its report, and say where they are."""
    from compare import report, run
    from compare.report.tables import cell, summary_text

    out = args.out or Path("results", name)
    results = run(study, out, args.workers, args.scheduler, args.time_limit, args.bundle_data)
    print(summary_text(results))
    # A table's own notes are printed before its run begins.
    told = {note for entry in _sources(study) for note in getattr(entry, "notes", ())}
    for note in results.notes:
        if note not in told:
            print(cell(note))
    trials = results.trials()
    for (method, reason), count in _first_reasons(trials).items():
        print(cell(f"{method} failed in {count:,} of its trials, first with: {reason}"))
    print(f"Results are in {results.folder}", flush=True)
    if not args.no_report:
        print(f"The report is {report.write(results)}")
    if trials["failed"].all():
        print("klrisk: every trial failed.", file=sys.stderr)
        return 1
    return 0


def _sources(study: Any) -> list[Any]:
    return [entry["name"] for entry in study["scenario"]] if isinstance(study, dict) else []


def _first_reasons(trials: Any) -> dict[tuple[str, str], int]:
    failures = trials[trials["failed"]].groupby("method", sort=False)["reason"]
    return {(method, reasons.iloc[0]): len(reasons) for method, reasons in failures}
