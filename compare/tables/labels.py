"""Put a target's labels in their order.

Classes keep their order if they are numbers, ordered categories, labels that differ only in a number ("stage
2", "stage 10"), bands ("<5", "5-10"), Roman numerals, or the English words of a familiar scale ("low",
"medium", "high"). Others are alphabetical unless `classes` is given, and an ordinal model is then refused.
"""

import re
from collections.abc import Sequence

from compare.tables.reading.names import fold, quoted
from condmodel.errors import InputError

_SCALES = [
    "none, very low, low, mid, middle, medium, moderate, high, very high",
    "absent, none, minimal, slight, mild, moderate, marked, severe, very severe, critical",
    "very small, small, medium, large, very large",
    "very poor, very bad, poor, bad, fair, average, good, very good, excellent",
    "never, rarely, seldom, occasionally, sometimes, often, usually, always",
    "strongly disagree, disagree, somewhat disagree, neutral, neither agree nor disagree, somewhat agree, "
    "agree, strongly agree",
    "very dissatisfied, dissatisfied, neutral, satisfied, very satisfied",
    "negative, neutral, positive",
]
_NUMBER = re.compile(r"((?<!\w)-)?\d+(\.\d+)?")
_BELOW = re.compile(r"[<≤]=?|under |below |less than ")
_BAND = re.compile(
    rf"({_BELOW.pattern}|[>≥]=?|over |above )? ?[\d.]+( ?(-|to) ?[\d.]+| ?\+| or more)?( [a-z]+)?"
)
_ROMAN = ["0", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x"]


def in_order(labels: Sequence[str], asked: Sequence[str], declared: bool) -> tuple[list[int], bool]:
    """The positions of the labels from first to last, and whether that order is more than alphabetical.

    The user's order comes first, then a `declared` one, in which the labels already stand. Labels that differ
    only in their numbers, as "stage 2" and "stage 10" do, bands, Roman numerals and the words of a familiar
    scale have their own.
    """
    positions, folded = list(range(len(labels))), [fold(label) for label in labels]
    if asked:
        return _as_asked(labels, folded, asked), True
    if declared:
        return positions, True
    numbers = [[float(match[0]) for match in _NUMBER.finditer(label)] for label in folded]
    if all(numbers) and len({_NUMBER.sub("0", label) for label in folded}) == 1:
        return sorted(positions, key=numbers.__getitem__), True
    if all(numbers) and all(_BAND.fullmatch(label) for label in folded):
        places = [
            (each[0], not _BELOW.match(label), label[0] == ">", each[-1])
            for each, label in zip(numbers, folded, strict=True)
        ]
        return sorted(positions, key=places.__getitem__), True
    stems = {label.rpartition(" ")[0] for label in folded}
    if len(stems) == 1 and {label.rpartition(" ")[2] for label in folded} <= set(_ROMAN):
        return sorted(positions, key=lambda i: _ROMAN.index(folded[i].rpartition(" ")[2])), True
    for scale in (text.split(", ") for text in _SCALES):
        if len(labels) > 2 and set(folded) <= set(scale):
            ranks = [scale.index(label) for label in folded]
            return sorted(positions, key=ranks.__getitem__), True
    return sorted(positions, key=lambda i: (folded[i], labels[i])), len(labels) == 2


def _as_asked(labels: Sequence[str], folded: list[str], asked: Sequence[str]) -> list[int]:
    found = {key: i for i, key in enumerate(folded)} | {label: i for i, label in enumerate(labels)}
    order = [found.get(label, found.get(fold(label), -1)) for label in asked]
    if sorted(order) != list(range(len(labels))):
        raise InputError(
            f"--classes must name each of the target's labels once: {quoted(labels, 30)}. "
            f"It names {quoted(asked, 30)}."
        )
    return order
