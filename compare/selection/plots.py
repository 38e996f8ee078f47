"""Figures of a subset search and of Arlot's exercises. Each function returns a Matplotlib figure."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter
from sklearn.utils.validation import check_is_fitted

from compare.report import style
from compare.report.numbers import tick
from compare.selection.exercises import HOEFFDING_CONSTANT, Exercise1, Exercise2, Exercise3, Selection
from compare.selection.subsets import SubsetRegressor

BLUE, ORANGE, GREEN = style.COLOURS[:3]
CRITERION_NAMES = {"cp": "Cp", "bic": "BIC", "slope": "Slope heuristics"}
LONGEST_NAME = 32


def _log_y(axes: Axes) -> None:
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: tick(value)))
    axes.yaxis.set_minor_formatter(NullFormatter())


def _band(axes: Axes, curve: pd.DataFrame, colour: str, label: str | None = None) -> None:
    axes.plot(curve["constant"], curve["risk"], color=colour, label=label)
    low, high = (curve["risk"] + sign * 2 * curve["se"] for sign in (-1, 1))
    axes.fill_between(curve["constant"], low, high, color=colour, alpha=0.25, linewidth=0)


def _short(name: str) -> str:
    half = LONGEST_NAME // 2
    return name if len(name) <= LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"


@style.styled
def plot_subsets(model: SubsetRegressor, title: str = "") -> Figure:
    """The criterion against the size, above the columns of each size's best subset."""
    check_is_fitted(model)
    names, sizes, chosen = model.column_names(), np.arange(len(model.subsets_)), model.support_.sum()
    used = np.flatnonzero(model.subsets_.any(axis=0))
    used = used[np.argsort(-model.subsets_[:, used].sum(axis=0), kind="stable")]
    height = 0.3 + 0.17 * len(used)
    figure = style.figure(6.5, 2.7 + height)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[2, height])

    values = model.criterion_ - model.criterion_[chosen]
    top.plot(sizes, values, "o-", color=BLUE)
    top.plot(chosen, 0, "o", color=ORANGE, markersize=8, label=f"Chosen: size {chosen}")
    top.set_yscale("symlog", linthresh=1, linscale=0.5)
    top.yaxis.set_major_formatter(FuncFormatter(lambda value, _: tick(value)))
    top.set_ylim(bottom=-0.4)
    top.set_ylabel(f"{CRITERION_NAMES[model.criterion]}, above its minimum")
    top.set_title(style.text(title))
    top.legend()

    if len(used):
        cells = model.subsets_[:, used].T * (1 + (sizes == chosen))
        colours = ListedColormap(["#f1f1f1", BLUE, ORANGE])
        bottom.pcolormesh(
            np.r_[sizes, len(sizes)] - 0.5, np.arange(len(used) + 1) - 0.5, cells,
            cmap=colours, vmin=0, vmax=2, edgecolor="white", linewidth=0.8,
        )  # fmt: skip
    bottom.set_yticks(range(len(used)), [style.text(_short(names[j])) for j in used])
    bottom.invert_yaxis()
    bottom.xaxis.set_major_locator(MaxNLocator(20, integer=True))
    bottom.set_xlabel("Columns in the best subset")
    return figure


@style.styled
def plot_sample(exercise: Exercise1) -> Figure:
    """Questions 1, 3 and 5: a sample, and the estimator that Cp chooses on it in each family."""
    figure = style.figure(8, 3.2)
    t = np.arange(1, len(exercise.F) + 1) / len(exercise.F)
    families = (
        ("Regressogram", exercise.regressograms, "steps-mid"),
        ("Fourier", exercise.fourier, "default"),
    )
    for axes, (name, family, drawstyle) in zip(figure.subplots(1, 2, sharey=True), families, strict=True):
        chosen = family.chosen()[0]
        model = family.collection.models[chosen]
        axes.plot(t, exercise.Y, ".", color=style.MUTED, markersize=2.5, label="Y")
        axes.plot(t, exercise.F, color=style.INK, linewidth=1, label="F")
        axes.plot(t, model.fit(exercise.Y), color=ORANGE, drawstyle=drawstyle, label="Chosen by Cp")
        axes.set(
            title=f"{name}: D = {family.collection.labels[chosen]}, dimension {model.dimension}", xlabel="t"
        )
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


@style.styled
def plot_risks(family: Selection) -> Figure:
    """Question 2: the risks of one sample against D, beside the two parts of the mean risk."""
    figure = style.figure(8, 3.2)
    left, right = figure.subplots(1, 2)
    D, empirical, variance = (
        np.array(family.collection.labels),
        family.empirical_risks[0],
        family.noise_scale**2,
    )
    left.plot(D, family.risks[0], color=BLUE, label="Risk")
    left.plot(D, empirical, color=GREEN, label="Empirical risk")
    left.plot(D, empirical + family.penalty(), color=ORANGE, label="Empirical risk + Cp penalty")
    left.plot(D, family.risks[0] + variance, color=BLUE, linestyle=":", label="Risk + σ²")
    left.set(title="One sample", xlabel="D", ylabel="Mean square")
    right.plot(D, family.expected.total, color=BLUE, label="Mean risk")
    right.plot(D, family.expected.approximation, "--", color=style.MUTED, label="Approximation error")
    right.plot(D, family.expected.estimation, ":", color=style.INK, label="Estimation error")
    right.plot(D[family.best], family.expected.total[family.best], "o", color=BLUE)
    right.set(title=f"In expectation: the best D is {D[family.best]}", xlabel="D")
    for axes in (left, right):
        axes.set_ylim(0, 1.35 * axes.get_ylim()[1])
        axes.legend(loc="upper right", ncols=1 + (axes is left))
    return figure


@style.styled
def plot_constants(exercise: Exercise1) -> Figure:
    """Questions 4 and 5: the mean risk and dimension of the chosen estimator against K."""
    figure = style.figure(8, 3.2)
    left, right = figure.subplots(1, 2, sharex=True)
    for name, family, colour in (
        ("Regressograms", exercise.regressograms, BLUE),
        ("Fourier", exercise.fourier, ORANGE),
    ):
        curve = family.curve()
        _band(left, curve, colour, name)
        left.axhline(family.oracle_risk().value, color=colour, linestyle=":", label="Their oracle")
        right.plot(curve["constant"], curve["dimension"], color=colour)
    left.set(xscale="log", xlim=(0.3, 10), xlabel="K", ylabel="Mean risk", ylim=(0, None))
    right.set(xlabel="K", ylabel="Mean dimension chosen", ylim=(0, None))
    left.set_xticks([0.5, 1, 2, 3, 5, 10], ["0.5", "1", "2", "3", "5", "10"])
    left.xaxis.set_minor_formatter(NullFormatter())
    left.legend()
    return figure


@style.styled
def plot_histograms(exercise: Exercise2) -> Figure:
    """Exercise 2: the mean excess risk and number of cells against the constant of the penalty."""
    figure = style.figure(8, 3.2)
    left, right = figure.subplots(1, 2, sharex=True)
    curve = exercise.curve()
    _band(left, curve, BLUE)
    right.plot(curve["constant"], curve["dimension"], color=BLUE)
    for axes, label in ((left, "Mean excess risk"), (right, "Mean D chosen")):
        axes.axvline(HOEFFDING_CONSTANT, color=style.MUTED, linestyle="--", label="Hoeffding's constant")
        axes.set(xlabel="c in the penalty c·√(D/n)", ylabel=label, ylim=(0, None))
    right.legend()
    return figure


@style.styled
def plot_zero_error(exercise: Exercise3) -> Figure:
    """Exercise 3: the tail and the mean of the risk, against the bounds (2) and (3)."""
    figure = style.figure(8, 3.2)
    left, right = figure.subplots(1, 2)
    for n, colour in zip(list(exercise.risks)[1::2] or exercise.risks, style.COLOURS, strict=False):
        tails = exercise.tails(n)
        seen = tails[tails["probability"] > 0]
        left.plot(seen["epsilon"], seen["probability"], "o-", color=colour, label=f"n = {n}")
        left.plot(tails["epsilon"], tails["bound"], "--", color=colour)
    means = exercise.means()
    right.plot(means["n"], means["risk"], "o-", color=style.INK, label="Measured")
    right.plot(means["n"], means["bound"], "--", color=style.INK, label="Bound (3)")
    for axes in (left, right):
        _log_y(axes)
        axes.legend()
    left.set(title="Dashed: the bound (2)", xlabel="ε", ylabel="P(risk ≥ ε)", ylim=(1e-5, 2))
    right.set(xlabel="n", ylabel="Mean risk")
    return figure
