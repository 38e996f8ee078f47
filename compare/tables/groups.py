"""Find the rows that belong together: those of one subject, and copies that chance cannot explain.

Unless `group` is given, rows that share an identifier or free text are one group, even if `drop` or `keep`
names that column. So are rows that tally, by their weights, the classes of one set of predictors. Rows that
agree in a few coarse columns, and the replicates of an experiment, are not copies. Crossed identifiers are a
question, and so are rows that mostly have near copies and no identifier.
"""

from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np
import pandas as pd

from compare.tables.leaks import Values
from compare.tables.reading.names import quoted
from condmodel.errors import InputError

# The share of chance matches that is tolerated among the copies. Rows that share only their predictors are
# the replicates of many an experiment, so they need far stronger evidence.
_WHOLE_ROWS, _PREDICTORS_ALONE = 1e-2, 1e-8
_FEWEST_SETS = 12
_PROBES, _NEIGHBOURS = 40, 30  # how many rows are searched for near copies, and how many each may have
_GAP = 4  # how much further the next row lies than a near copy
_MOST_CELLS, _MOST_COLUMNS = 1_000_000, 500  # that are searched; so many show near copies as well as all


def find(
    subjects: Mapping[str, Values], predictors: Sequence[Values], y: np.ndarray, may_tally: bool
) -> tuple[np.ndarray | None, list[str]]:
    """A code for each row's group, or None if every row stands alone; and sentences for the account.

    `subjects` are the columns that identify who was measured. An empty cell there links a row to no other.
    Weighted rows of classes `may_tally` cases: each row is then one cell of a contingency table.
    """
    links = {name: codes for name, values in subjects.items() if _repeats(codes := pd.factorize(values)[0])}
    predictors = [values for values in predictors if not _numbers_rows(values)] or predictors
    if not subjects and _has_near_copies(predictors):
        raise InputError(
            "Most rows have near copies, as repeated measurements do, and no column says whose they are. "
            "Give --group COLUMN to name the subjects, or --independent if every row is a case of its own."
        )
    cells = _identical(predictors)
    searches = [([y, *predictors], _WHOLE_ROWS), (predictors, _PREDICTORS_ALONE)] if _repeats(cells) else []
    copies = [codes for search in searches if _repeats(codes := _copies(*search))]
    causes = {f"rows that share {quoted(links)}": list(links.values()), "copies of one row": copies}
    if may_tally and _repeats(cells) and not _repeats(_identical([y, *predictors])):
        # Holding out one class's tally would teach the fit that this class never occurs there.
        causes["the tallies of one set of predictors"] = [cells]
    causes = {cause: codes for cause, codes in causes.items() if codes}
    if not causes:
        return None, []
    groups = _joined([codes for each in causes.values() for codes in each])
    sizes, what = np.bincount(groups), " and ".join(causes)
    if len(sizes) < 2 or (max(len(links), len(causes)) > 1 and 2 * sizes.max() > len(y)):
        raise InputError(
            f"Keeping together {what} makes one group of {sizes.max():,} of the {len(y):,} rows. Give "
            "--group COLUMN to name the subjects, or --independent if every row is a case of its own."
        )
    return groups, [
        f"Groups: {len(sizes):,}, of up to {sizes.max():,} rows. {what[0].upper()}{what[1:]} are kept on one "
        "side of every split. Overrule with --group COLUMN or --independent."
    ]


def _numbers_rows(values: Values) -> bool:
    """Copies are often numbered or dated apart."""
    if isinstance(values, pd.Categorical) or values[0] % 1 or (values != np.round(values)).any():
        return False
    return len(pd.unique(values)) == len(values)


def _has_near_copies(predictors: Sequence[Values]) -> bool:
    """Whether most rows lie in tight little clusters, in three or more finely measured columns."""
    rows = len(predictors[0])
    numbers = (values for values in predictors if not isinstance(values, pd.Categorical))
    fine = (values for values in numbers if len(pd.unique(values[:200])) > 0.4 * min(rows, 200))
    columns = list(islice(fine, max(min(_MOST_CELLS // rows, _MOST_COLUMNS), 3)))
    if len(columns) < 3 or rows < 2 * _FEWEST_SETS:
        return False
    cells = np.array(columns)
    for column in cells:
        missing = np.isnan(column)
        known = column[~missing] if missing.any() else column
        column[:] = np.where(missing, 0, (column - known.mean()) / known.std())
    most, squares, lone = min(_NEIGHBOURS, rows // 6), np.einsum("ij,ij->j", cells, cells), 0
    for probe in np.random.default_rng(0).integers(rows, size=_PROBES):
        distances = squares + squares[probe] - 2 * cells[:, probe] @ cells
        nearest = np.sort(np.partition(distances, most + 1)[: most + 2])[1:]
        lone += not np.any((nearest[:-1] > 1e-10) & (nearest[1:] > _GAP**2 * nearest[:-1]))
        if lone >= 0.4 * _PROBES:
            return False
    return True


def _repeats(codes: np.ndarray) -> bool:
    return bool((np.bincount(codes[codes >= 0]) > 1).any())


def _joined(links: Sequence[np.ndarray]) -> np.ndarray:
    """The finest groups in which rows that share a code, other than −1, are together."""
    from scipy.sparse import coo_array, csgraph  # slow to load, and most tables have no groups

    count = len(links[0])
    rows = np.concatenate([np.flatnonzero(codes >= 0) for codes in links])
    firsts = np.concatenate([_first_rows(codes)[codes >= 0] for codes in links])
    graph = coo_array((np.ones(len(rows), bool), (rows, firsts)), shape=(count, count))
    return pd.factorize(csgraph.connected_components(graph, directed=False)[1])[0]


def _first_rows(codes: np.ndarray) -> np.ndarray:
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return first[inverse]


def _codes(values: Values) -> np.ndarray:
    return pd.factorize(values)[0] + 1


def _identical(columns: Sequence[Values]) -> np.ndarray:
    """A code that identical rows share. A row is followed only while it has a twin."""
    codes = np.arange(len(columns[0]))
    rows, sets = codes.copy(), np.zeros_like(codes)
    for values in columns:
        sets = pd.factorize(sets * (len(codes) + 1) + _codes(values[rows]))[0]
        twinned = np.bincount(sets)[sets] > 1
        rows, sets = rows[twinned], sets[twinned]
        if not len(rows):
            return codes
    codes[rows] = len(codes) + sets
    return pd.factorize(codes)[0]


def _copies(columns: Sequence[Values], tolerated: float) -> np.ndarray:
    """A code that copies share, and −1 for other rows.

    Identical rows are copies if independent columns would give only the share `tolerated` of such matches, by
    Benjamini and Hochberg's rule. A row that differs in one common value shows that the table is crowded
    there, and so explains the match.
    """
    sets = _identical(columns)
    sizes = np.bincount(sets)
    if sizes.max() == 1:
        return np.full(len(sets), -1)
    first = np.unique(sets, return_index=True)[1]
    cells = [_codes(values[first]) for values in columns]
    keys = np.random.default_rng(0).integers(2**64, size=len(cells), dtype=np.uint64) | np.uint64(1)

    def digest(column: int) -> np.ndarray:
        return pd.util.hash_array(cells[column]) * keys[column]

    whole = sum(map(digest, range(len(cells))))
    log_chance, crowded = np.zeros(len(first)), np.zeros(len(first), bool)
    for column, codes in enumerate(cells):
        share = _share_of_others(codes)
        log_chance += np.log(share)
        neighbours = pd.factorize(whole - digest(column))[0]
        crowded |= (np.bincount(neighbours)[neighbours] > 1) & (share > 0.05)
    expected = np.where(crowded | (sizes == 1), np.inf, np.exp(log_chance) * len(sets) ** 2)
    ranked = np.sort(expected)
    copied = expected <= ranked[ranked <= tolerated * np.arange(1, len(ranked) + 1)].max(initial=-1)
    times = np.gcd.reduce(sizes)
    if tolerated == _WHOLE_ROWS and times > 1 and len(sizes) >= _FEWEST_SETS:  # the table was pasted again
        turn = pd.Series(sets).groupby(sets).cumcount().to_numpy() // times
        return pd.factorize(sets * len(sets) + np.where(copied[sets], 0, turn))[0]
    return np.where(copied[sets], sets, -1)


def _share_of_others(codes: np.ndarray) -> np.ndarray:
    """The chance that another row has this row's value. For a value seen once, that is Good and Turing's."""
    counts = np.bincount(codes)
    once = (2 * np.sum(counts == 2) + 1) / max(np.sum(counts == 1), 1)
    return np.where(counts > 1, counts - 1, min(once, 1))[codes] / max(len(codes) - 1, 1)
