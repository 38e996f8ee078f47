"""Work on rows in blocks, so that memory does not grow with the number of queries."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, reduce
from operator import add
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")

# Below this many blocks, starting threads costs more than it gains.
_BLOCKS_FOR_THREADS = 8


def row_blocks(rows: int, width: int, cells: int = 2**18) -> list[slice]:
    """Cut `rows` rows, each needing `width` numbers of workspace, into blocks of about `cells` numbers."""
    size = max(1, cells // max(1, width))
    return [slice(start, min(start + size, rows)) for start in range(0, max(rows, 1), size)]


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def map_blocks(function: Callable[[slice], T], blocks: list[slice]) -> list[T]:
    """Apply `function` to each block, in order, on as many threads as BLAS is allowed.

    So a study's worker, or a user's `threadpool_limits(1)`, computes on one thread.
    """
    if len(blocks) >= _BLOCKS_FOR_THREADS:
        threads = min((library["num_threads"] for library in _blas().info()), default=1)
        if threads > 1:
            with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
                return list(pool.map(function, blocks))
    return [function(block) for block in blocks]


def sum_blocks(function: Callable[[T], Any], blocks: list[T]) -> Any:
    """The sum of `function` over the blocks. Few terms are held at once, and threads do not change it."""
    if len(blocks) == 1:
        return function(blocks[0])
    groups = [
        slice(first, None, _BLOCKS_FOR_THREADS) for first in range(min(len(blocks), _BLOCKS_FOR_THREADS))
    ]
    return reduce(add, map_blocks(lambda group: reduce(add, map(function, blocks[group])), groups))
