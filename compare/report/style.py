"""How every figure looks: colours and markers, users' text, and saving.

Figures are made without pyplot, and our settings hold only while one is being built or drawn:

    @style.styled
    def plot(...):
        figure = style.figure(5.5, 3.2)
        figure.subplots().plot(x, y, color=style.look(method).colour, label=style.text(name))
        return figure
"""

import functools
import io
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np
import pandas as pd
from cycler import cycler
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.style import context
from matplotlib.text import Text
from PIL import Image

from compare.methods.catalog import CATALOG
from compare.methods.record import Look
from compare.report.tables import cell
from condmodel.saving import save_whole

P = ParamSpec("P")
T = TypeVar("T")

DPI = 200
SMALL = 9  # Points, in legends and ticks.
INK, MUTED, FAINT = "#222222", "#6b6b6b", "#d4d4d4"
# Okabe and Ito's colour-blind-safe palette, less its yellow, and then colours of Tol's.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#332288", "#882255", "#117733", "#999933", "#44AA99", "#AA4499", "#997700", "#888888", "#CC6677"),
)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">", "p", "h", "d", "*", "H", "8")

# Both ship with Matplotlib. The first matches a paper's text, and is much quicker to embed in a PDF.
_FONTS = ["STIXGeneral", "DejaVu Sans"]
_SETTINGS: dict[Any, Any] = {
    "font.family": _FONTS,
    "mathtext.fontset": "stix",
    "font.size": 10,
    "text.color": INK,
    "figure.dpi": 110,
    "figure.titlesize": 11,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.6,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.labelsize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "grid.color": "#ececec",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.3,
    "lines.markersize": 5,
    "legend.frameon": False,
    "legend.fontsize": SMALL,
    "pdf.fonttype": 42,  # Many publishers refuse Type 3 fonts.
    "savefig.dpi": DPI,
    **{
        f"{axis}tick.{name}": value
        for axis in "xy"
        for name, value in {"labelsize": SMALL, "color": MUTED, "labelcolor": INK, "major.width": 0.6}.items()
    },
}


def styled(function: Callable[P, T]) -> Callable[P, T]:
    """Run `function` under our Matplotlib settings, and leave the user's as they were."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        with context(["default", _SETTINGS]):
            return function(*args, **kwargs)

    return wrapper


class PaperFigure(Figure):
    """A figure that keeps our settings whenever it is drawn, and that a notebook shows without pyplot."""

    draw = styled(Figure.draw)
    savefig = styled(Figure.savefig)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return png(self), {"width": round(self.get_figwidth() * self.dpi)}


@styled
def figure(width: float = 5.5, height: float = 3.2, layout: Any = "constrained") -> Figure:
    """Return an empty figure, sized in inches. Fill it inside a function marked `styled`."""
    return PaperFigure(figsize=(width, height), layout=layout)


def text(label: object) -> str:
    """Return a user's label in a form that Matplotlib prints as it is, on one line, never as maths."""
    return "".join(map(_glyph, cell(str(label)))).replace("$", r"\$")


def _glyph(letter: str) -> str:
    """Spell out a letter that our fonts lack: it would be drawn as a box, the same for every such letter."""
    if letter.isascii() or any(get_font(findfont(name)).get_char_index(ord(letter)) for name in _FONTS):
        return letter
    return f"[U+{ord(letter):04X}]"


def look(method: str) -> Look:
    """Return the look of a built-in method."""
    return CATALOG[method].look


def looks(frame: pd.DataFrame) -> dict[str, Look]:
    """Return a different look for each method label in `ranking.measured`.

    A built-in method has the same look in every study. Its further appearances, and users' own
    methods, take the colours left over. A sweep takes tints of one colour, each with its own marker.
    """
    labels = frame.drop_duplicates("method")
    names = dict(zip(labels["series"], labels["method_name"], strict=True))
    bases: dict[str, Look] = {}
    for series in sorted(names, key=lambda series: series != names[series]):
        if names[series] in CATALOG and look(names[series]) not in bases.values():
            bases[series] = look(names[series])
    taken = {base.colour for base in bases.values()}
    colours = [colour for colour in reversed(COLOURS) if colour not in taken] + sorted(taken)
    colours.sort(key=lambda colour: colour == "#888888")  # Its tints look like the faint other methods.
    spare = map(Look, cycle(colours), cycle(MARKERS[3:] + MARKERS[:3]))
    unused = (candidate for candidate in spare if candidate not in bases.values())
    chosen: dict[str, Look] = {}
    for group, members in labels.groupby("series", sort=False)["method"]:
        base = bases.get(str(group)) or next(unused)
        markers = cycle(dict.fromkeys([base.marker, *MARKERS]))
        for label, tint in zip(members[::-1], tints(base.colour, len(members))[::-1], strict=True):
            chosen[label] = Look(tint, next(markers))
    return chosen


def tints(colour: str, count: int) -> list[str]:
    """Return `count` tints of a colour, from pale to the colour itself."""
    full = np.array(to_rgb(colour))
    whiteness = np.linspace(0, min(0.55, 0.22 * (count - 1)), count)[::-1]
    return [to_hex(tuple(full + share * (1 - full))).upper() for share in whiteness]


def png(drawing: Figure) -> bytes:
    """Return the figure as a PNG of 256 colours, which is a third of the size and quicker to compress."""
    pixels, file = io.BytesIO(), io.BytesIO()
    drawing.savefig(pixels, format="tiff", dpi=DPI)
    image = Image.open(pixels).convert("RGB").quantize(method=Image.Quantize.FASTOCTREE)
    # The background was averaged with the palest edges: make it white again.
    image.putpalette([255 if level > 252 else level for level in image.getpalette() or []])
    image.save(file, format="png", dpi=(DPI, DPI), compress_level=4)
    return file.getvalue()


class Rendered(NamedTuple):
    """A figure as the content of its two files."""

    png: bytes
    pdf: bytes

    def save(self, stem: Path) -> bytes:
        """Write `stem`.png and `stem`.pdf, and return the PNG."""
        stem.parent.mkdir(parents=True, exist_ok=True)
        save_whole(stem.with_name(f"{stem.name}.png"), self.png)
        save_whole(stem.with_name(f"{stem.name}.pdf"), self.pdf)
        return self.png


@styled
def laid_out(drawing: Figure) -> Figure:
    """Fix the figure's layout, so that saving does not repeat it."""
    if engine := drawing.get_layout_engine():
        engine.execute(drawing)
    drawing.set_layout_engine(None)  # "none" would leave a placeholder, for which each saving draws twice
    return drawing


@styled
def render(drawing: Figure) -> Rendered:
    """Return the figure in both formats, laying it out only once."""
    if hasattr(Text, "set_fontfeatures"):  # Since Matplotlib 3.11, a ligature embeds the font a second time.
        for each in drawing.findobj(Text):
            each.set_fontfeatures(["-liga"])
    laid_out(drawing)
    image, document = png(drawing), io.BytesIO()
    drawing.savefig(document, format="pdf", metadata={"CreationDate": None})
    return Rendered(image, document.getvalue())


def save(drawing: Figure, stem: Path) -> bytes:
    """Write the figure as PNG and PDF, and return the PNG."""
    return render(drawing).save(stem)
