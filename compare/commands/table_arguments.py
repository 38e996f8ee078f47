"""The options shared by every command that reads a user's table."""

import argparse
from typing import Any

_LISTS = {
    "drop": ("COLUMN", "leave out these columns"),
    "keep": ("COLUMN", "use these columns although they look like identifiers or copies of the target"),
    "text": ("COLUMN", "read these columns as categories, exactly as written"),
    "number": ("COLUMN", "read these columns as numbers, in which a value such as -999 is one"),
    "missing": ("VALUE", "more marks for a missing value, such as -999"),
}
_LINES = {"metavar": "LINE", "type": int, "nargs": "+", "action": "extend"}
_VALUES: dict[str, dict[str, Any]] = {
    "separator": {"metavar": "CHARACTER", "help": "what stands between fields, such as ';', tab or space"},
    "decimal": {"metavar": "MARK", "help": "the decimal mark: . or ,"},
    "dates": {"choices": ["dmy", "mdy", "ymd"], "help": "the order of day, month and year in 01/02/24"},
    "century": {"metavar": "YEAR", "type": int, "help": "the first year that two digits can mean"},
    "censored": {"choices": ["limit", "half"], "help": "whether <0.5 is read as 0.5 or as 0.25"},
    "encoding": {"metavar": "NAME", "help": "the text's encoding, such as cp1250"},
    "header": {"metavar": "LINE", "type": int, "help": "the line that holds the column names"},
    "sheet": {"metavar": "NAME", "help": "the workbook's sheet"},
    "skip": {**_LINES, "help": "leave out these lines"},
    "include": {**_LINES, "help": "these lines are data, although they look like totals, units or notes"},
}
_MODELLING: dict[str, dict[str, Any]] = {
    "family": {
        "help": "gaussian (or regression), logistic or softmax (or classification), poisson or "
        "negative-binomial; default: by the values"
    },
    "classes": {"metavar": "LABEL", "nargs": "+", "help": "the target's labels, in their order"},
    "group": {"metavar": "COLUMN", "help": "each row's subject, whose rows stay on one side of a split"},
    "time": {"metavar": "COLUMN", "help": "each row's date or time: training rows precede held-out rows"},
    "offset": {"metavar": "COLUMN", "help": "added to the linear predictor, such as the log of an exposure"},
    "weight": {"metavar": "COLUMN", "help": "a row of weight k counts as k copies"},
    "independent": {
        "action": "store_const",
        "const": True,
        "help": "every row is a case of its own, though identifiers or whole rows repeat",
    },
}


def add_table_arguments(parser: argparse.ArgumentParser, family: bool = True) -> None:
    """Add --target, and the options that overrule how a table is read; with `family`, those of the model."""
    parser.add_argument("--target", required=True, metavar="COLUMN", help="the column to predict")
    if family:
        group = parser.add_argument_group("the target and the rows")
        for name, settings in _MODELLING.items():
            group.add_argument(f"--{name}", **settings)
    group = parser.add_argument_group("reading the table (rarely needed)")
    for name, (metavar, text) in _LISTS.items():
        group.add_argument(f"--{name}", nargs="+", action="extend", default=[], metavar=metavar, help=text)
    for name, settings in _VALUES.items():
        group.add_argument(f"--{name}", **settings)


def table_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords for `compare.tables.load` that the user gave, but the target."""
    return {
        name: value
        for name in (*_MODELLING, *_LISTS, *_VALUES)
        if (value := getattr(args, name, None)) not in (None, [])
    }
