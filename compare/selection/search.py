"""The exact best subset of each size, by branch and bound on batches of nodes.

A node has kept some columns, dropped some, and leaves the rest free; hundreds of nodes advance together in
NumPy. A node is closed for a size when a lower bound on its RSS reaches the best subset known. The strongest
bound is the perspective relaxation, and the last two columns of a subset are found in closed form. Nodes with
nearly dependent columns use QR instead of Gram matrices, and every reported fit is recomputed by QR.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, count

import numpy as np
from scipy.special import comb
from tqdm import tqdm

from compare.selection.incumbents import Incumbents
from compare.selection.reduction import Reduction
from compare.selection.tableaus import Tableaus
from compare.selection.triangles import Triangles
from condmodel.errors import FitError, InputError

Nodes = Triangles | Tableaus

# Entries in one batch of matrices: enough to hide NumPy's overhead, few enough to stay in the cache.
BATCH_ENTRIES = 150_000
# The width of the beam search that looks for good incumbents before each of these steps of the exact one.
BEAM_WIDTHS = {0: 3, 60: 30}
PROGRESS_DELAY = 2.0
PROGRESS_INTERVAL = 0.5

MAX_COLUMNS = 200
MAX_COLUMNS_FOR_ALL_SIZES = 64
# With as many columns as rows the bounds say little, and the search is close to exhaustive.
MAX_SUBSETS_WITHOUT_BOUNDS = 10**8


def check_size(rows: int, columns: int, max_size: int | None) -> None:
    """Refuse a search that has no hope of finishing."""
    if columns > MAX_COLUMNS:
        raise InputError(
            f"The subset search takes at most {MAX_COLUMNS} columns, not {columns:,}. Drop some."
        )
    if columns >= rows:
        counts = np.cumsum(comb(columns, np.arange(rows)))
        feasible = int(np.sum(counts <= MAX_SUBSETS_WITHOUT_BOUNDS)) - 1
        if feasible < rows - 1 and (max_size is None or max_size > feasible):
            raise InputError(
                f"With {columns} columns and only {rows} rows there are too many subsets to search. "
                f"Set max_size to {feasible} or less."
            )
    elif columns > MAX_COLUMNS_FOR_ALL_SIZES and max_size is None:
        raise InputError(
            f"Subsets of every size can be searched for at most {MAX_COLUMNS_FOR_ALL_SIZES} columns, "
            f"not {columns}. Set max_size, or drop some columns."
        )


def _capacity(m: int) -> int:
    return max(2, BATCH_ENTRIES // (m + 1) ** 2)


def _select(nodes: Nodes, rows: np.ndarray | slice) -> Nodes:
    return type(nodes)(*(field[rows] for field in nodes))


def _most_promising(nodes: Nodes, width: int) -> Nodes:
    """The best ``width`` nodes for each number of kept columns."""
    order = np.lexsort((nodes.promise(), nodes.size))
    sizes = nodes.size[order]
    return _select(nodes, order[np.arange(len(order)) - np.searchsorted(sizes, sizes) < width])


def _explore(root: Nodes, best: Incumbents, width: int | None = None) -> Iterator[list[Nodes]]:
    """Expand the tree under ``root``, yielding the nodes that wait. With ``width`` it is a beam search.

    Nodes wait in pools of one shape. The deepest full pool goes first, which bounds the memory; failing that
    the shallowest, which fills the pools below it.
    """
    pools: dict[tuple[int, bool], list[Nodes]] = defaultdict(list)
    counts: dict[tuple[int, bool], int] = defaultdict(int)
    children = [root]
    while True:
        for child in children:
            key = child.free.shape[1], isinstance(child, Triangles)
            pools[key].append(child)
            counts[key] += len(child.size)
        if not pools:
            return
        full = [key for key, held in counts.items() if held >= _capacity(key[0])]
        key = min(full) if full and width is None else max(pools)
        parts = pools.pop(key)
        del counts[key]
        nodes = (
            parts[0] if len(parts) == 1 else type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))
        )
        children = []
        if width is not None:
            nodes = _most_promising(nodes, width)
        elif len(nodes.size) >= 2 * _capacity(key[0]):
            half = len(nodes.size) // 2
            nodes, children = _select(nodes, slice(half)), [_select(nodes, slice(half, None))]
        children += nodes.expand(best)
        yield list(chain(children, *pools.values()))


def _search(root: Nodes, best: Incumbents) -> Iterator[list[Nodes]]:
    """The exact search with its beam searches, yielding after each batch the nodes still to be ruled out."""
    waiting, exact = [root], _explore(root, best)
    for step in count():
        if step in BEAM_WIDTHS:
            for _ in _explore(root, best, BEAM_WIDTHS[step]):
                yield waiting
        waiting = next(exact)
        if not waiting:
            return
        yield waiting


def _subsets_left(waiting: list[Nodes]) -> float:
    return sum(
        nodes.open.sum(0) @ comb(nodes.free.shape[1], np.arange(nodes.open.shape[1])) for nodes in waiting
    )


def best_subsets(
    problem: Reduction, largest: int, max_seconds: float | None = None, progress: bool = True
) -> np.ndarray:
    """Masks (sizes, p) of the independent columns of least RSS, for sizes 0, …, min(largest, rank).

    Raises ``FitError`` if ``max_seconds`` pass before every size is proved optimal.
    """
    started = time.monotonic()
    p, largest = len(problem.mean) - 1, min(largest, len(problem.basis))
    best = Incumbents(p, largest, problem.floor)
    for size in range(largest + 1):
        best.rss[size] = problem.fit(problem.basis[:size])[1]
        best.supports[size, problem.basis[:size]] = True
    if largest == 0:
        return best.supports[:1]
    free = problem.distinct()
    root = Triangles(
        problem.triangle[None][..., np.r_[free, p]],
        problem.noise[None, np.r_[free, p]],
        free[None],
        np.zeros((1, p), dtype=bool),
        np.zeros(1, dtype=int),
        np.ones((1, len(free) + 1), dtype=bool),
    )
    with tqdm(
        bar_format=f"Searching {len(free)} columns [{{elapsed}}]: {{desc}}",
        delay=PROGRESS_DELAY,
        mininterval=0,
        disable=not progress,
        leave=False,
    ) as bar:
        shown = 0.0
        for waiting in _search(root, best):
            seconds = time.monotonic() - started
            if max_seconds is not None and seconds > max_seconds:
                raise FitError(
                    f"The search was stopped after {max_seconds:g} s with {_subsets_left(waiting):.3g} "
                    "subsets not ruled out, so there is no exact answer. Raise max_seconds, lower max_size, "
                    "or drop columns."
                )
            if seconds >= shown + PROGRESS_INTERVAL:
                shown = seconds
                bar.set_description_str(
                    f"{_subsets_left(waiting):.2g} subsets left to rule out", refresh=False
                )
                bar.update()
    return best.supports[: largest + 1]
