"""Pictures of fitted estimators: the path of posteriors, and where the mixture and SMP disagree.

Each function takes built-in estimators or those of a user's model, and returns a Matplotlib figure.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from bayesmix.posteriors.path import LEVELS, spaced_prefixes
from compare.bounds import mixture_regret_bound
from compare.methods.catalog import MIXTURE, POSTERIOR, SMP
from compare.report import style
from condmodel.errors import InputError
from condmodel.predictive import Categorical, Predictive
from condmodel.prefixes import first_prefix

MAX_PANELS = 24
_QUANTILES = 64
_POSTERIOR, _MIXTURE, _SMP = (record.look.colour for record in (POSTERIOR, MIXTURE, SMP))


@style.styled
def coefficients(mixture: Any, names: Sequence[str] | None = None) -> Figure:
    """Each parameter's posterior median against i, with its central 50% and 90% intervals.

    `names` picks variables ("intercept"), columns ("age") or single entries ("coef[age]").

    There are at most 24 panels. Like every plot here, it begins at the mixture's `start`.
    """
    path = _path(mixture)
    chosen = []
    for variable, draws in path.data_vars.items():
        for index in np.ndindex(draws.shape[2:]):
            labels = [str(path[axis].values[k]) for axis, k in zip(draws.dims[2:], index, strict=True)]
            title = f"{variable}[{', '.join(labels)}]" if labels else str(variable)
            if names is None or {variable, title, *labels} & set(np.atleast_1d(names).tolist()):
                chosen.append((title, draws.values[(..., *index)]))
    if not 0 < len(chosen) <= MAX_PANELS:
        raise InputError(
            f"That is {len(chosen)} panels; a figure holds 1 to {MAX_PANELS}. Pass as `names` some of the "
            f"columns, or of the variables {list(path.data_vars)}."
        )
    figure, panels = _panels(len(chosen), path["prefix"].values)
    for axes, (title, draws) in zip(panels, chosen, strict=True):
        _bands(axes, path["prefix"].values, np.quantile(draws.astype(float), LEVELS, axis=1))
        axes.set_title(style.text(title))
    figure.suptitle("Posterior medians, with 50% and 90% intervals", x=0.01, ha="left")
    return figure


@style.styled
def prediction(mixture: Any, x: ArrayLike, smp: Any = None, offset: float | None = None) -> Figure:
    """Each posterior's predictive at the query x against i, beside the mixture's and SMP's."""
    query = _one_row(x)
    path = _path(mixture, query, offset).isel(query=0)
    prefixes = path["prefix"].values
    laws = [
        (
            "mixture, all orders" if mixture.order == "average" else "mixture",
            _MIXTURE,
            mixture.predict_dist(query, offset),
        )
    ]
    if smp is not None:
        laws.append(("SMP", _SMP, smp.predict_dist(query, offset)))
    if "predictive_probability" in path:
        labels = path["label"].values
        shown = labels[1:] if len(labels) == 2 else labels[:MAX_PANELS]
        figure, panels = _panels(len(shown), prefixes)
        for axes, label in zip(panels, shown, strict=True):
            probability = path["predictive_probability"].sel(label=label)
            axes.plot(prefixes, probability, color=_POSTERIOR, marker=".", label="posterior after i rows")
            for (name, colour, law), dashes in zip(laws, ("-", "--"), strict=False):
                axes.axhline(np.exp(law.log_prob(label)[0]), color=colour, linestyle=dashes, label=name)
            axes.set(title=style.text(f"Probability of {label}"), ylim=(-0.02, 1.02))
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper left", ncols=3)
        return figure
    figure = style.figure(5.5, 3.2)
    axes, beside = figure.subplots(1, 2, sharey=True, width_ratios=(4, 1))
    _bands(axes, prefixes, path["predictive_quantile"].values.T)
    _prefix_axis(axes, prefixes)
    axes.set(title="Predictive median, with 50% and 90% intervals", xlabel="rows seen, i", ylabel="y")
    for position, (_, colour, law) in enumerate(laws):
        low, lower, median, upper, high = law.icdf(LEVELS[:, None])[:, 0]
        beside.bar(position, [high - low, upper - lower], 0.5, [low, lower], color=colour, alpha=0.3)
        beside.hlines(median, position - 0.25, position + 0.25, color=colour)
    beside.use_sticky_edges = False
    if laws[0][2].discrete:  # under a log link, the first posteriors span orders of magnitude
        axes.set_yscale("symlog", linthresh=1, linscale=0.3)
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.set_ylim(bottom=max(axes.get_ylim()[0], 0))
    beside.set_xticks(range(len(laws)), [name.replace(", ", ",\n") for name, _, _ in laws])
    beside.set_xlim(-0.6, len(laws) - 0.4)
    return figure


@style.styled
def regret(mixture: Any) -> Figure:
    """The cumulative regret of the posteriors' predictions against one fixed parameter, and its bound.

    The bound holds for every sequence of rows. It is known for classes, and for the Gaussian model with σ
    given. A count's curvature has no bound.

    It is B²/(2τ²) + (d/2) log(1 + cτ² Σ‖xⱼ‖²/d), where B is the comparator's norm and c is 1/4 for the
    logistic model or 1/σ² for the Gaussian. B and x are taken after the estimator's own scaling, and each
    ‖xⱼ‖² is times its row's weight. Rows before the mixture's `start` are shaded.
    """
    table = mixture.regret()
    prefixes, value, error = (table[name].values for name in ("prefix", "regret", "log_loss_se"))
    figure, (axes,) = _panels(1, prefixes)
    axes.fill_between(prefixes, value - 2 * error, value + 2 * error, color=_MIXTURE, alpha=0.25, linewidth=0)
    axes.plot(prefixes, value, color=_MIXTURE, label="regret, ± 2 Monte Carlo standard errors")
    problem = getattr(mixture.target_, "problem", None)
    if problem is not None and problem.family.response != "count" and not mixture.target_.samples_noise:
        B, tau = table.attrs["comparator_norm"], problem.prior_scale
        squares = np.append(0, problem.weigh(np.vecdot(problem.Z, problem.Z))[mixture.order_].cumsum())
        bound = mixture_regret_bound(problem.family, problem.Z.shape[1], B, tau, squares[prefixes])
        axes.plot(prefixes, bound, "--", color=style.INK, label=f"bound, for B = {B:.3g} and τ = {tau:.3g}")
    if low := first_prefix(mixture.start, prefixes[-1]):
        axes.axvspan(
            0, low, color=style.INK, alpha=0.07, linewidth=0, label="before start: not in the mixture"
        )
    axes.set(title="Cumulative regret against the last posterior's mean", ylabel="nats")
    axes.legend()
    return figure


@style.styled
def disagreement(mixture: Any, smp: Any, X: ArrayLike, columns: Sequence[str | int] | None = None) -> Figure:
    """The total variation between the two predictions at each row of X: where it is, and against leverage.

    `columns` names the one or two columns of the map; None takes the first two that the mixture reads.
    """
    distance, leverage = total_variation(smp.predict_dist(X), mixture.predict_dist(X)), smp.leverage(X)
    frame = pd.DataFrame(X)
    read = getattr(mixture, "columns", None)
    if read is None or isinstance(read, str) or not set(read) <= set(frame.columns):
        read = frame.columns
    shown = list(read)[:2] if columns is None else list(columns)
    if len(shown) not in (1, 2) or not set(shown) <= set(frame.columns):
        raise InputError(f"columns must be one or two of {frame.columns.tolist()}, not {columns!r}.")
    names = [style.text(name if isinstance(name, str) else f"x{name}") for name in shown]
    figure = style.figure(7.0, 3.0)
    where, against = figure.subplots(1, 2)
    order = np.argsort(distance)
    marks: dict[str, Any] = {"c": distance[order], "vmin": 0, "s": 14, "linewidths": 0, "cmap": "viridis"}
    heights = frame[shown[1]].to_numpy() if len(shown) == 2 else distance
    dots = where.scatter(frame[shown[0]].to_numpy()[order], heights[order], **marks)
    where.set(
        title="Where the mixture and SMP disagree", xlabel=names[0], ylabel=[*names, "total variation"][1]
    )
    against.scatter(leverage[order], distance[order], **marks)
    against.set(xlabel="SMP's leverage (log normaliser)", ylabel="total variation", ylim=(0, None))
    figure.colorbar(dots, ax=against, aspect=30)
    return figure


def total_variation(first: Predictive, second: Predictive) -> np.ndarray:
    """For each row, the most that two laws differ on any event: E₁ max(0, 1 − f₂/f₁).

    It is exact for classes. Otherwise the mean is taken over 64 quantiles of the first law.
    """
    if isinstance(first, Categorical):
        labels = np.broadcast_to(first.classes[:, None], first.log_probs.T.shape)
        return np.abs(first.probs - np.exp(second.log_prob(labels)).T).sum(axis=1) / 2
    levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    y = first.icdf(np.broadcast_to(levels[:, None], (_QUANTILES, len(first.mean))))
    with np.errstate(invalid="ignore"):
        shortfall = -np.expm1(np.minimum(second.log_prob(y) - first.log_prob(y), 0))
    # A law of infinite variance has its quantiles at infinity, and shares no mass with another.
    return np.where(np.isinf(y), 1, shortfall).mean(axis=0)


def _one_row(x: Any) -> Any:
    row = (
        x.to_frame().T if isinstance(x, pd.Series) else x if isinstance(x, pd.DataFrame) else np.atleast_2d(x)
    )
    if len(row) != 1:
        raise InputError(f"x must be one query, not {len(row)} rows.")
    return row


def _path(mixture: Any, X: Any = None, offset: Any = None) -> Any:
    """The posteriors that the mixture averages, and no earlier ones."""
    check_is_fitted(mixture)
    n = len(mixture.order_)
    return mixture.path(X, spaced_prefixes(first_prefix(mixture.start, n), n), offset=offset)


def _panels(count: int, prefixes: np.ndarray) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels against i."""
    across = count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
    down = math.ceil(count / across)
    figure = style.figure(5.5, 3.2) if count == 1 else style.figure(7.0, 0.7 + 1.6 * down)
    panels = [figure.add_subplot(down, across, k + 1) for k in range(count)]
    for axes in panels:
        _prefix_axis(axes, prefixes)
    for axes in panels[-across:]:
        axes.set_xlabel("rows seen, i")
    return figure, panels


def _prefix_axis(axes: Axes, prefixes: np.ndarray) -> None:
    """Logarithmic, as posteriors change fastest at first, yet with room for i = 0."""
    if prefixes[-1] > 10 * (prefixes[0] + 1):
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        steps = (1, 3) if prefixes[-1] < 300 else (1,)
        axes.set_xticks([0, *(step * 10**power for power in range(8) for step in steps)])
    else:
        axes.locator_params("x", integer=True)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    margin = 1 if len(prefixes) == 1 else 0
    axes.set_xlim(prefixes[0] - margin, prefixes[-1] + margin)


def _bands(axes: Axes, prefixes: np.ndarray, quantiles: np.ndarray) -> None:
    if len(prefixes) == 1:  # the last posterior alone
        prefixes, quantiles = prefixes + np.array([-0.3, 0.3]), quantiles.repeat(2, axis=1)
    low, lower, median, upper, high = quantiles
    for below, above in ((low, high), (lower, upper)):
        axes.fill_between(prefixes, below, above, color=_POSTERIOR, alpha=0.3, linewidth=0)
    axes.plot(prefixes, median, color=style.INK, linewidth=1)
