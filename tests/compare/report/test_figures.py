import matplotlib as mpl
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.text import Text

from compare.methods.catalog import CATALOG
from compare.report import figures, style
from compare.report.figures.canvas import fit_axis
from compare.report.ranking import measured
from condmodel.errors import InputError
from tests.compare.report.planted import NASTY, Planted, around, cell

SIZES = (10, 100, 1000)


@pytest.fixture(scope="module")
def results():
    cells = [cell("smp", around(-3 / n, 1e-4), n=n, bound=5 / n) for n in SIZES]
    cells += [cell("mixture", around(2 / n, 1e-4), n=n, fit_seconds=0.1) for n in SIZES]
    cells += [cell("mle", [1 / n, 2 / n, 1e12], n=n, mean_status="infinite") for n in SIZES]
    return Planted(cells)


def curve(ax, label):
    [line] = [line for line in ax.lines if line.get_label() == label]
    return line


def texts(figure):
    figure.draw_without_rendering()
    return [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]


def test_negative_risks_and_bounds_are_drawn_where_they_are(results):
    [ax] = figures.risk(results).axes
    assert curve(ax, "smp").get_xydata() == pytest.approx(np.array([[n, -3 / n] for n in SIZES]))
    [bound] = [line for line in ax.lines if line.get_linestyle() == ":"]
    assert bound.get_ydata() == pytest.approx([5 / n for n in SIZES])
    assert ax.get_ylim()[0] < -0.3 < 0.5 < ax.get_ylim()[1] < 100


def test_an_infinite_mean_is_marked_and_its_median_drawn(results):
    [ax] = figures.risk(results).axes
    assert np.isnan(curve(ax, "mle").get_ydata()).all()
    assert ax.get_yticklabels()[-1].get_text() == "mean ∞"
    [median] = [line for line in ax.lines if line.get_linestyle() == "--"]
    assert median.get_ydata() == pytest.approx([2 / n for n in SIZES])


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from([-1, 0, 1]), st.floats(-17, 30)), min_size=1, max_size=6))
def test_an_axis_shows_every_finite_value_with_ticks_to_read_it_by(signed):
    values = np.array([sign * 10**power for sign, power in signed])
    ax = style.figure(layout="none").add_subplot()
    fit_axis(ax, "y", [*values, np.inf, np.nan])
    low, high = ax.get_ylim()
    assert low < values.min() <= values.max() < high
    assert 2 <= sum(low <= tick <= high for tick in ax.get_yticks()) <= 12


def test_the_front_leaves_out_what_is_dominated(results):
    [ax] = figures.cost(results, sizes=[100]).axes
    assert curve(ax, "Pareto front").get_ydata() == pytest.approx([-0.03, -0.03])
    assert curve(ax, "mixture").get_xydata() == pytest.approx(np.array([[0.101, 0.02]]))


def test_a_method_looks_the_same_in_every_figure_and_selection(results):
    drawn = [figures.risk(results), figures.cost(results), figures.risk(results, methods=["mixture"])]
    lines = [curve(figure.axes[0], "mixture") for figure in drawn]
    assert {(line.get_color(), line.get_marker()) for line in lines} == {("#D55E00", "s")}


def test_every_label_has_a_look_of_its_own():
    cells = [cell("second smp", [0], method_name="smp"), *(cell(name, [0]) for name in CATALOG)]
    cells += [cell(f"mine {k}", [0]) for k in range(8)]
    cells += [
        cell(f"ridge {k}", [0], method_name="ridge", method_group="ridge", method_sweep={"lam": k})
        for k in range(6)
    ]
    looks = style.looks(measured(Planted(cells)))
    assert len(set(looks.values())) == len(cells)
    assert (
        len({looks[name].colour for name in ("smp", "mixture", "ridge", "mle", "posterior", "smp-auto")}) == 6
    )
    assert looks["smp"] == style.look("smp")


@pytest.mark.parametrize("values", [[30, 0.1, 3], [0, 1e-3, 1], ["probit", 2, True], [5]])
def test_sweeps_plot_risk_against_any_values(values):
    cells = [
        cell(
            f"m {b}",
            [i + 10 * j],
            f"s {a}",
            scenario_group="s",
            scenario_sweep={"a": a},
            method_group="m",
            method_sweep={"b": b},
        )
        for i, a in enumerate(values)
        for j, b in enumerate(values)
    ]
    numeric = not isinstance(values[0], str)
    order = np.argsort(values) if numeric else np.arange(len(values))
    [ax] = figures.scenario_sweep(Planted(cells)).axes
    assert curve(ax, f"m {values[0]}").get_ydata().tolist() == order.tolist()
    assert [label.get_text() for label in ax.get_xticklabels()] == [str(values[k]) for k in order]
    [ax] = figures.method_sweep(Planted(cells), f"s {values[0]}").axes
    assert curve(ax, "n = 100").get_ydata().tolist() == (10 * order).tolist()


@pytest.mark.parametrize(
    ("draw", "width"),
    [
        (figures.risk, None),
        (figures.risk, 3.25),
        (figures.cost, 3.25),
        (figures.spread, 2.5),
        (figures.overview, 3.25),
    ],
)
def test_labels_stay_text_and_inside_the_figure(draw, width):
    labels = [*NASTY, "a very long label " * 5, "W" * 90]
    planted = Planted(cell(label, around(k), NASTY[3], n) for k, label in enumerate(labels) for n in (5, 9))
    figure = draw(planted, width=width)
    assert figure.get_figwidth() == (width or 6.5)
    assert min(text.get_size() for text in texts(figure)) >= 8
    assert min(ax.bbox.width for ax in figure.axes) > 0.35 * figure.bbox.width
    shown = [text for text in texts(figure) if text.axes is None]
    assert {style.text(label) for label in NASTY[:4]} <= {text.get_text().replace("\n", "") for text in shown}
    assert not any(mpl.cbook.is_math_text(text.get_text()) for text in shown)
    box = figure.get_tightbbox()
    assert min(box.x0, box.y0, figure.get_figwidth() - box.x1, figure.get_figheight() - box.y1) >= 0


def test_a_letter_that_the_fonts_lack_is_spelt_out():
    assert style.text("é λ 名\n$") == r"é λ [U+540D] \$"


def test_many_methods_are_spread_over_panels_of_few_curves():
    figure = figures.risk(Planted(cell(f"m{k}", [k, k + 1], n=n) for k in range(25) for n in (10, 20)))
    named = [
        [line.get_label() for line in ax.lines if line.get_label().startswith("m")] for ax in figure.axes
    ]
    assert max(map(len, named)) <= 9
    assert [label for panel in named for label in panel] == [f"m{k}" for k in range(25)]


def test_drawing_neither_changes_nor_depends_on_global_settings(results):
    image, _ = figures.risk(results)._repr_png_()
    with mpl.rc_context({"text.usetex": True, "font.size": 30, "axes.grid": True, "figure.autolayout": True}):
        before = dict(mpl.rcParams.copy())
        assert figures.risk(results)._repr_png_()[0] == image
        assert dict(mpl.rcParams.copy()) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: figures.risk(r, "lwa"), "no scenario 'lwa'.*'law'"),
        (lambda r: figures.risk(r, methods=["spm"]), "no method 'spm'.*'smp'"),
        (lambda r: figures.cost(r, sizes=[7]), "no size 7.*10, 100 and 1000"),
        (lambda r: figures.risk(r, width=83), "inches"),
        (lambda r: figures.overview(r, ["lwa"]), "no scenario 'lwa'"),
        (figures.calibration, "held-out rows"),
        (figures.scenario_sweep, "no swept parameter"),
        (figures.method_sweep, "sweep ="),
    ],
)
def test_a_wrong_choice_lists_the_right_ones(results, call, message):
    with pytest.raises(InputError, match=message):
        call(results)
