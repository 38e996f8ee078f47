"""Read a column as categories: which spellings are one level, and which mark a missing value."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from string import ascii_lowercase

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from compare.tables.reading.names import fold, tidy
from compare.tables.reading.numbers import ends_in_digit, mask

_ERRORS = ["#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv"]
MISSING_IN_TEXT = ["", "?", "n/a", "nan", "<na>", "null", "\\n", *_ERRORS]
# These could be categories, so they mean "missing" only among numbers, dates, and true and false.
_ALSO = ["na", "n.a.", "nat", "none", "nil", "missing", "unknown", ".", "..", "-", "--", "–", "—"]
MISSING = [*MISSING_IN_TEXT, *_ALSO, *(f".{letter}" for letter in ascii_lowercase)]  # Stata has .a to .z
TRUTH = {"true": "1", "false": "0"}
ANSWERS = TRUTH | {"yes": "1", "no": "0", "y": "1", "n": "0", "t": "1", "f": "0"}
# The spellings of two opposites. They are synonyms only in a column that holds nothing else.
_OPPOSITES = [
    ({"1", "yes", "y"}, {"0", "no", "n"}),
    ({"1", "t"}, {"0", "f"}),
    ({"male", "m"}, {"female", "f"}),
]
_GENOTYPE = re.compile(r"(?:([a-z])[/ ]?\1)+")


def code(text: str) -> str:
    """What 1, 1.0 and TRUE share."""
    return TRUTH.get(text.lower()) or re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def _spelling(text: str) -> str:
    """What 25 - 34 and 25–34 share, beside what `fold` and `code` ignore."""
    return code(re.sub(r" ?([-/,<>=+]) ?", r"\1", fold(text)))


def _synonyms(keys: Iterable[str]) -> dict[str, str]:
    """One word for Y and yes, or for M and male, if the column holds no third thing."""
    words = set(keys) - {*MISSING}
    pair = next((pair for pair in _OPPOSITES if words <= pair[0] | pair[1]), ())
    return {word: min(side) for side in pair for word in side}


def _loose(text: str) -> str:
    """What 01, 1 and TRUE share, and 2.50 and 2,5."""
    if re.fullmatch(r"[-+]?\d{1,15}([.,]\d+)?", text):
        return repr(float(text.replace(",", "."))).removesuffix(".0")
    return TRUTH.get(text.lower(), text)


def _case_matters(counts: Counter[str]) -> bool:
    """As in the genotypes AA, Aa and aa, or in grades A and a that are both common."""
    groups = defaultdict(list)
    for text, count in counts.items():
        groups[text.lower()].append(count)
    return any(
        len(groups) == 1
        or _GENOTYPE.fullmatch(key)
        or (len(key) == 1 and key not in "ynmft" and min(uses) >= max(3, 0.2 * sum(uses)))
        for key, uses in groups.items()
        if len(uses) > 1
    )


def _saved(text: str) -> set[bytes]:
    """The bytes of the text in the two Latin code pages, which a short file may not tell apart."""
    return {
        text.encode(page) for page in ("cp1252", "cp1250") if text.encode(page, "ignore").decode(page) == text
    }


def _as_known(spellings: Collection[str], known: Sequence[str], exact: bool) -> dict[str, str | None]:
    """Each spelling as the one known level that it can mean; None if it marks a missing value."""
    found: dict[str, str | None] = {text: text for text in known}
    old = {_spelling(level) for level in known}
    # F is 0 only beside T, and 1 is not yes beside 2.
    same = ANSWERS if {ANSWERS.get(word, word) for word in old} >= {"0", "1"} else _synonyms(old)
    if same is ANSWERS and "2" not in old and {"0", "1", "2"} & set(map(code, spellings)) == {"1", "2"}:
        return {text: text for text in spellings}
    keys: list[Callable[[str], str]] = (
        [_loose] if exact else [fold, _spelling, lambda text: _loose(fold(text))]
    )
    keys.append(lambda text: same.get(word := _spelling(text), word) if same else text)
    for key in keys:
        groups = defaultdict(list)
        for level in known:
            groups[key(level)].append(level)
        found = {t: groups[key(t)][0] for t in spellings if len(groups[key(t)]) == 1} | found
    if unseen := [text for text in spellings if text not in found and not text.isascii()]:
        saved = {raw: level for level in known if not level.isascii() for raw in _saved(level)}
        found |= {text: saved[raw] for text in unseen for raw in sorted(_saved(text) & saved.keys())}
    return {text: found.get(text, None if text.lower() in MISSING else text) for text in spellings}


def categories(
    cells: pa.DictionaryArray, marks: Collection[str], exact: bool, known: Sequence[str] | None
) -> tuple[pd.Categorical, bool, str]:
    """The levels, whether they are told apart exactly as written, and a remark on those that were merged.

    A level is spelt as the one of `known` that it means, or else in its commonest way.
    """
    spellings = [tidy(text or "") for text in cells.dictionary.to_pylist()]
    indices = cells.indices.fill_null(-1).to_numpy().astype(int)
    uses = np.bincount(indices + 1, minlength=len(spellings) + 1)[1:]
    absent = {"", *(code(mark.strip().lower()) for mark in marks), *([] if exact else MISSING_IN_TEXT)}
    if not exact and {text.lower() for text in spellings} - {*MISSING} == set(TRUTH):
        absent.update(MISSING)
    counts: Counter[str] = Counter()
    for text, count in zip(spellings, uses.tolist(), strict=True):
        if count and code(text.lower()) not in absent:
            counts[text] += count
    if known is not None:
        label = _as_known(counts, known, exact)
    else:
        exact = exact or _case_matters(counts)
        keys = {text: text if exact else _spelling(text) for text in counts}
        same = {} if exact else _synonyms(keys.values())
        keys = {text: same.get(key, key) for text, key in keys.items()}
        commonest = {keys[text]: text for text, _ in reversed(counts.most_common())}
        label = {text: commonest[key] for text, key in keys.items()}
    level_of, levels = pd.factorize(np.array([label.get(text) for text in spellings], dtype=object))
    dtype = pd.CategoricalDtype(pd.Index(levels, dtype="str"), cells.type.ordered)
    merged = (f"{text!r} read as {level!r}" for text, level in label.items() if level not in (text, None))
    return pd.Categorical.from_codes(np.append(level_of, -1)[indices], dtype=dtype), exact, next(merged, "")


def blanked(cells: pa.Array, marks: Collection[str]) -> pa.Array:
    """Null in place of the marks of a missing number or date."""
    spelt = pa.array([*MISSING, *(mark.strip().lower() for mark in marks)], cells.type)
    marked = np.ones(len(cells), bool) if marks else ~ends_in_digit(cells)
    if marked.any():
        odd = cells.take(np.flatnonzero(marked))
        marked[marked.copy()] = mask(pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(odd)), spelt))
    return cells.take(pa.array(np.arange(len(cells)), mask=marked)) if marked.any() else cells
