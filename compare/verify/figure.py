"""The figure of a checked statement: a panel for each series, with both of its sides."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullLocator

from compare.report import numbers, style
from compare.verify.check import Case, Check, Z

LOOKS = {
    "holds": style.Look("#0072B2", "o"),
    "violated": style.Look("#D55E00", "X"),
    "undecided": style.Look("#E69F00", "D"),
    "vacuous": style.Look("#888888", "s"),
}


@style.styled
def draw(check: Check) -> Figure:
    names = list(dict.fromkeys(case.series for case in check.cases))
    figure = style.figure(max(5.0, 1.2 + 1.7 * len(names)), 2.9)
    panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
    _scale_y(panels[0], check)
    for axes, name in zip(panels, names, strict=True):
        _panel(axes, check, sorted((case for case in check.cases if case.series == name), key=lambda c: c.x))
        axes.set_title(style.text(name), fontsize=8)
    panels[0].set_ylabel(style.text(check.y_label))
    figure.suptitle(style.text(f"{check.source}, {check.label}: {check.verdict}"), x=0.01, ha="left")
    side = {"≤": "upper bound", "≥": "lower bound", "=": "value"}[check.relation]
    handles = [Line2D([], [], color=style.INK, linewidth=1, marker="_", label=f"stated {side}")]
    for verdict, look in LOOKS.items():
        if verdict in check.verdicts:
            handles.append(Line2D([], [], color=look.colour, marker=look.marker, linestyle="", label=verdict))
    title = f"Points are measured, with bars of {Z:g} standard errors"
    figure.legend(
        handles=handles, loc="outside lower center", ncols=len(handles), title=title, title_fontsize=7
    )
    return figure


def _scale_y(axes: Axes, check: Check) -> None:
    """A log axis turns linear near zero if it has zeros or negative values to show."""
    values = np.array([(case.measured, case.stated) for case in check.cases])
    values = values[np.isfinite(values)]
    if check.log_y and (values > 0).all():
        axes.set_yscale("log")
    elif check.log_y and values.any():
        axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(np.abs(values[values != 0]).min())))
    if (
        check.log_y
        and values.any()
        and np.ptp(np.log10(np.abs(values[values != 0]))) < 2
        and values.min() > 0
    ):
        axes.yaxis.get_major_locator().set_params(subs=(1, 2, 5))  # type: ignore[call-arg]
    axes.yaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: numbers.tick(round(value, 14) or value)))


def _panel(axes: Axes, check: Check, cases: list[Case]) -> None:
    x = [case.x for case in cases]
    axes.plot(x, [case.stated for case in cases], color=style.INK, linewidth=1, marker="_")
    for verdict, look in LOOKS.items():
        if shown := [case for case in cases if case.verdict(check.relation) == verdict]:
            at, measured = np.array([(case.x, case.measured) for case in shown]).T
            axes.vlines(at, *np.array([case.limits for case in shown]).T, color=look.colour, linewidth=1)
            axes.plot(at, measured, color=look.colour, marker=look.marker, linestyle="")
    if check.log_x and min(x) > 0:
        axes.set_xscale("log")
    ticks = sorted(set(x))
    if len(ticks) <= 6:
        ticks = ticks[:: 1 + (len(ticks) > 5)]
        axes.set_xticks(ticks, [numbers.tick(float(f"{value:.3g}")) for value in ticks])
    else:
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: numbers.tick(value)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.margins(x=0.1, y=0.08)
    axes.set_xlabel(style.text(check.x_label))
