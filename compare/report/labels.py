"""Where a text names a scenario or a method whose entry has a `tex` form."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from compare import tex

if TYPE_CHECKING:
    from compare.results.frames import Results


class ShownLabels:
    """`forms` are by label. The `others` are known so that "smp (mine)" is not taken for a point of "smp"."""

    def __init__(self, forms: Mapping[str, str], others: Iterable[str] = ()) -> None:
        self._forms = forms
        names = "|".join(map(re.escape, sorted({*forms, *others}, key=len, reverse=True)))
        # A label stands alone, in a list, or before its swept values or a remark.
        self._found = re.compile(rf"(?:^|(?<=, ))({names})(?=$|[:,] | \()") if forms else None

    @classmethod
    def of(cls, results: Results) -> ShownLabels:
        entries = [entry for part in ("scenario", "method") for entry in results.study.get(part, ())]
        forms = {str(entry["label"]): entry["tex"] for entry in entries if entry.keys() >= {"tex", "label"}}
        return cls(forms, results.summary()[["scenario_group", "method_group"]].to_numpy().ravel())

    def pieces(self, text: str) -> list[tuple[str, bool]]:
        """Return the stretches of `text`, each with whether it is maths."""
        found: list[tuple[str, bool]] = []
        for k, part in enumerate(self._found.split(text) if self._found else [text]):
            found += tex.pieces(self._forms[part]) if k % 2 and part in self._forms else [(part, False)]
        return found


PLAIN = ShownLabels({})
