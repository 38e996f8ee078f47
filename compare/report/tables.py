"""Frames as terminal text, CSV, Markdown and LaTeX, in which users' text stays text."""

from __future__ import annotations

import json
import re
import unicodedata
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from tabulate import tabulate

from compare.report import views
from compare.report.labels import PLAIN, ShownLabels
from compare.report.numbers import number
from compare.report.ranking import standings
from condmodel.errors import InputError
from condmodel.saving import save_whole

if TYPE_CHECKING:
    from compare.results.frames import Results

FORMATS = ("table", "csv", "markdown", "latex")
_SUFFIXES = {"csv": "csv", "markdown": "md", "latex": "tex"}

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_QUANTITY = re.compile(r"[+−-]?[\d∞]")
_MARKDOWN = re.compile(r"[\\`*|\[\]$~]|(?<![^\W_])_|_(?![^\W_])")
_PDFLATEX_KNOWS = re.compile("[À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿĆćČčĚěĞğİıŁłŃńŐőŒœŘřŚśŞşŠšŰűŹ-ž–—‘’“”…°€£§·]")
_GREEK = "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi"
_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*`"}  # Else they join the \\ of the row above, or form a ligature.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
    | {"−": "$-$", "²": "$^2$", "³": "$^3$", "‖": r"$\|$", "√": r"$\surd$"}
    | {
        sign: f"$\\{name}$"
        for signs, names in (
            ("αβγδεζηθικλμνξ", _GREEK),
            ("πρστυφχψωµ", "pi rho sigma tau upsilon varphi chi psi omega mu"),
            ("ΓΔΘΛΞΠΣΦΨΩ", "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"),
            ("±×∞≤≥≈≠ℓ→∈", "pm times infty leq geq approx neq ell to in"),
        )
        for sign, name in zip(signs, names.split(), strict=True)
    }
)


def cell(value: Any) -> str:
    """Return one value as a line of plain text. Numbers are rounded, and a missing value is empty."""
    if isinstance(value, str):
        return _CONTROL.sub(" ", value)
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}".replace("-", "−")
    if isinstance(value, float | np.floating):
        return number(float(value), 4)
    return cell(str(value))


def cells(frame: pd.DataFrame) -> tuple[list[str], list[list[str]], list[bool]]:
    """Return the header and rows as text, and which columns hold quantities and so align to the right."""
    columns = [[cell(value) for value in column.tolist()] for _, column in frame.items()]
    right = [2 * sum(map(bool, map(_QUANTITY.match, texts))) > sum(map(bool, texts)) for texts in columns]
    return [cell(str(name)) for name in frame.columns], list(map(list, zip(*columns, strict=True))), right


def render(
    frame: pd.DataFrame, format: str = "table", strong: np.ndarray | None = None, labels: ShownLabels = PLAIN
) -> str:
    """Return `frame`, less its index, as "table", "csv", "markdown" or "latex", ending in a newline.

    CSV keeps every digit. The others round, and set in bold the cells that the mask `strong` marks.
    LaTeX is a `tabular` that needs the booktabs package, in which `labels` take their `tex` form.
    """
    if format not in FORMATS:
        raise InputError(f"Unknown table format {format!r}. Choose one of: {', '.join(FORMATS)}.")
    if format == "csv":
        return _csv(frame)
    header, rows, right = cells(frame)
    sides = ["right" if flag else "left" for flag in right] if rows else None
    aligned = partial(tabulate, colalign=sides, disable_numparse=True)
    if format == "table":
        return aligned(rows, header) + "\n"
    escape, bold = (_markdown, "**{}**") if format == "markdown" else (_latex, r"\textbf{{\boldmath {}}}")
    named = [format == "latex" and not pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes]
    header = list(map(escape, header))
    rows = [
        [
            _typeset(text, labels) if is_named else escape(text)
            for text, is_named in zip(row, named, strict=True)
        ]
        for row in rows
    ]
    for i, j in [] if strong is None else np.argwhere(strong):
        rows[i][j] = bold.format(rows[i][j])
    if format == "markdown":
        return aligned(rows, header, "pipe") + "\n"
    head, *body = (" & ".join(row) + r" \\" for row in [header, *rows])
    begin = rf"\begin{{tabular}}{{{''.join('r' if flag else 'l' for flag in right)}}}"
    return "\n".join([begin, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])


def save(
    frame: pd.DataFrame,
    stem: Path,
    shown: pd.DataFrame | None = None,
    strong: np.ndarray | None = None,
    labels: ShownLabels = PLAIN,
) -> None:
    """Write `frame` to `stem`.csv, and its form for reading, `shown`, to `stem`.md and `stem`.tex."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    for format, suffix in _SUFFIXES.items():
        text = render(frame if format == "csv" or shown is None else shown, format, strong, labels)
        save_whole(stem.with_name(f"{stem.name}.{suffix}"), text)


def summary_text(results: Results, format: str = "table") -> str:
    """Return the summary of a run: every column as CSV, and the main ones, rounded, in other formats."""
    if format == "csv":
        return render(results.summary(), format)
    ranked = standings(results)
    if format != "table":
        return render(views.summary(ranked), format, labels=ShownLabels.of(results))
    if ranked.empty:
        return "No trial has finished yet.\n"
    blocks = [
        f"{cell(views.heading(rows))}\n{render(views.summary(rows).drop(columns='scenario'))}"
        for _, rows in ranked.groupby("scenario", sort=False)
    ]
    if results.study.get("quantiles"):
        blocks.append(f"Quantiles of the excess risk, with 95% intervals\n{quantiles_text(results)}")
    return "\n".join([*blocks, *views.key(ranked)]) + "\n"


def quantiles_text(results: Results, format: str = "table") -> str:
    """Return the quantiles that the study asked for: every digit as CSV, and rounded in other formats."""
    if not results.study.get("quantiles"):
        raise InputError("This run has no quantiles. Add quantiles = [...] to the study, and run it again.")
    details = results.quantiles(details=True)
    return render(
        details if format == "csv" else views.quantiles(details), format, labels=ShownLabels.of(results)
    )


def _csv(frame: pd.DataFrame) -> str:
    safe = frame.set_axis(range(frame.shape[1]), axis="columns")
    for position in safe.select_dtypes(exclude=["number", "bool", "datetime"]):
        safe[position] = safe[position].astype(object).map(_csv_cell)
    return safe.to_csv(index=False, header=list(map(_csv_cell, frame.columns)), lineterminator="\n")


def _csv_cell(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False) if value else ""
    if not isinstance(value, str):
        return value
    text = re.sub(r"\r\n?", "\n", value)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _PLAIN_NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def _markdown(text: str) -> str:
    entities = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKDOWN.sub(r"\\\g<0>", entities)


def _typeset(text: str, labels: ShownLabels) -> str:
    return "".join(f"${part}$" if is_maths else _latex(part) for part, is_maths in labels.pieces(text))


def _latex(text: str) -> str:
    escaped = re.sub("-(?=-)", "-{}", unicodedata.normalize("NFC", text).translate(_LATEX))
    return re.sub(r"[^\x00-\x7f]", lambda match: _latex_letter(match[0]), escaped)


def _latex_letter(letter: str) -> str:
    """Keep a letter that pdfLaTeX knows. Any other stops it, so only XeLaTeX and LuaLaTeX get to see that."""
    if _PDFLATEX_KNOWS.fullmatch(letter):
        return letter
    return rf"\ifdefined\Umathchar{{}}{letter}\else{{[U+{ord(letter):04X}]}}\fi{{}}"
