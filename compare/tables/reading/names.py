"""Match names and labels as a person would, and quote them in messages."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from condmodel.errors import InputError

_TYPED = str.maketrans("‘’“”–—−", "''\"\"---")


def tidy(text: str) -> str:
    """Compose accents, and reduce each run of spaces or control characters to one inner space."""
    return " ".join(
        re.sub(r"[\x00-\x1f\x7f-\x9f\u200b\ufeff]", " ", unicodedata.normalize("NFC", text)).split()
    )


def fold(text: str) -> str:
    """The form that spellings share when they differ by case, spaces, typography or a final full stop."""
    return tidy(unicodedata.normalize("NFKC", text)).translate(_TYPED).casefold().removesuffix(".")


def name_key(name: str) -> str:
    """The form that credit_risk, Credit Risk and CreditRisk share."""
    return fold(name).replace(" ", "").replace("_", "")


def quoted(names: Iterable[object], most: int = 8) -> str:
    """A short list for a message."""
    texts = [str(name) for name in names]
    shown = ", ".join(repr(text if len(text) <= 40 else text[:39] + "…") for text in texts[:most])
    return shown + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def distinct(names: Sequence[str]) -> list[str]:
    """Give unnamed columns their position, and repeated names a count."""
    uses: Counter[str] = Counter()
    unclaimed, taken = set(names) - {""}, set(names)
    result = []
    for position, name in enumerate(names, 1):
        stem = label = name or f"column {position}"
        while name not in unclaimed and label in taken:
            uses[stem] += 1
            label = f"{stem} ({uses[stem] + 1})"
        unclaimed.discard(name)
        taken.add(label)
        result.append(label)
    return result


class Names:
    """A table's column names. An exact name wins; otherwise case, spaces and underscores are ignored."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = dict.fromkeys(names)
        self._folded: dict[str, list[str]] = {}
        for name in names:
            self._folded.setdefault(name_key(name), []).append(name)

    def matches(self, wanted: str) -> list[str]:
        return [tidy(wanted)] if tidy(wanted) in self._names else self._folded.get(name_key(wanted), [])

    def find(self, wanted: str, option: str) -> str:
        """The one column that `wanted` means."""
        found = self.matches(wanted)
        if len(found) > 1:
            raise InputError(f"{option} {wanted!r} could be {quoted(found)}. Spell the name exactly.")
        if not found:
            close = difflib.get_close_matches(name_key(wanted), self._folded, n=1)
            hint = f" Did you mean {self._folded[close[0]][0]!r}?" if close else ""
            raise InputError(
                f"{option}: there is no column {wanted!r}.{hint} The columns are {quoted(self._names, 30)}. "
                "If those names are misread, give --header, --separator or --encoding."
            )
        return found[0]

    def find_all(self, wanted: Iterable[str], option: str) -> set[str]:
        """The columns that `wanted` means; an entry that names none may be a list with commas."""
        parts = (part for entry in wanted for part in ([entry] if self.matches(entry) else entry.split(",")))
        return {self.find(part, option) for part in parts}
