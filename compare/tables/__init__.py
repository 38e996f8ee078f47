"""A user's own table: reading it, and comparing or applying the methods on it."""

from compare.tables.options import Options
from compare.tables.table import Table, load, read_table

__all__ = ["Options", "Table", "load", "read_table"]
