"""The sizes past which input is refused, before anything is allocated for it."""

from condmodel.errors import InputError

MAX_ROWS = 20_000_000
MAX_COLUMNS = 200_000
MAX_CELLS = 1_000_000_000
MAX_CLASSES = 100
MAX_TRIALS = 10_000_000
# The side of the Hessian: min(rows, columns) × (classes − 1).
MAX_COEFFICIENTS = 10_000
MAX_SAMPLED = 2_000  # parameters of a progressive mixture, each of whose chains holds a square preconditioner


def check(what: str, count: int, limit: int) -> None:
    """Refuse `count` of `what` if it is above `limit`."""
    if count > limit:
        raise InputError(f"{count:,} {what} is past the limit of {limit:,}.")


def check_shape(rows: int, columns: int) -> None:
    """Refuse a table that is too long, too wide or too large."""
    check("rows", rows, MAX_ROWS)
    check("columns", columns, MAX_COLUMNS)
    check("cells (rows × columns)", rows * columns, MAX_CELLS)
