"""A user's own table: reading it, and comparing or applying the methods on it."""

from compare.tables.comparison import study
from compare.tables.prediction import Predictions, predict
from compare.tables.reading.options import Options
from compare.tables.table import Table, load, load_design, read_table

__all__ = ["Options", "Predictions", "Table", "load", "load_design", "predict", "read_table", "study"]
