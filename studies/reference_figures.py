"""Draw the figures of docs/findings.md: `python studies/reference_figures.py RESULTS OUT`."""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

import compare
from compare.report import style

TITLES = {
    "logistic (d=10)": "Logistic model, right",
    "linear (d=10)": "Gaussian model, right",
    "linear-noisy": "Gaussian model, noise 3 × assumed",
    "linear (d=2)": "Gaussian model, right",
}


def _plain_ticks(axis: Axis, ticks: list[float]) -> None:
    axis.set_ticks(ticks)
    axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axis.set_minor_formatter(NullFormatter())


def _legend(figure: Figure, columns: int) -> None:
    handles = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=columns)


@style.styled
def trade_off(summary: pd.DataFrame, trials: pd.DataFrame, n: int = 100) -> Figure:
    """KL to the truth against cost, for a right and a wrong model, on the samples that all methods share."""
    methods = ["smp", "smp-auto", "mixture", "mixture-exact", "mixture-auto", "posterior", "laplace", "ridge"]
    ticks = {
        "logistic (d=10)": [0.03, 0.05, 0.1],
        "linear (d=10)": [0.03, 0.05, 0.1],
        "linear-noisy": [0.03, 0.1, 0.3, 1, 3],
    }
    figure = style.figure(8, 3.5)
    for axes, scenario in zip(figure.subplots(1, 3), ticks, strict=True):
        cells = summary[(summary.scenario == scenario) & (summary.n == n)].set_index("method")
        shown = trials[(trials.scenario == scenario) & (trials.n == n) & trials.method.isin(methods)]
        risks = shown.pivot(index="replicate", columns="method", values="kl_to_truth").dropna()
        for method in (name for name in methods if name in risks):
            look = style.look(method)
            point = 1e3 * cells.cost_seconds[method], risks[method].mean(), 2 * risks[method].sem()
            axes.errorbar(*point, color=look.colour, marker=look.marker, linestyle="", label=method)
        axes.set(xscale="log", yscale="log", title=TITLES[scenario], xlim=(0.08, 200))
        _plain_ticks(axes.xaxis, [1, 10, 100])
        _plain_ticks(axes.yaxis, ticks[scenario])
    figure.axes[0].set_ylabel("KL to the truth (nats)")
    figure.axes[1].set_xlabel(f"Milliseconds to fit {n} rows × 10 columns and answer 1,000 queries")
    _legend(figure, 4)
    return figure


@style.styled
def rates(summary: pd.DataFrame) -> Figure:
    """Excess risk in units of d/n, in which a factor of log n would be a rising line."""
    figure = style.figure(8, 3.5)
    for axes, scenario in zip(
        figure.subplots(1, 3, sharey=True), ["linear (d=2)", "linear (d=10)", "logistic (d=10)"], strict=True
    ):
        for method in ("smp", "mixture", "laplace"):
            cells, look = (
                summary[(summary.scenario == scenario) & (summary.method == method)],
                style.look(method),
            )
            unit = cells.d / cells.n
            risk, bar = cells.excess_risk / unit, 2 * cells.excess_risk_se / unit
            axes.errorbar(cells.n, risk, bar, color=look.colour, marker=look.marker, label=method)
            if cells.bound.notna().any():
                axes.plot(cells.n, cells.bound / unit, ":", color=look.colour, label=f"bound on {method}")
        axes.set(xscale="log", title=f"{TITLES[scenario]}, d = {cells.d.iloc[0]}", ylim=(0, 7.5))
        _plain_ticks(axes.xaxis, list(cells.n))
    figure.axes[0].set_ylabel("Excess risk × n/d")
    figure.axes[1].set_xlabel("Training rows, n")
    _legend(figure, 5)
    return figure


if __name__ == "__main__":
    results, out = sys.argv[1:]
    run = compare.load(results)
    summary = run.summary()
    Path(out, "trade-off.png").write_bytes(style.png(trade_off(summary, run.trials())))
    Path(out, "rates.png").write_bytes(style.png(rates(summary)))
