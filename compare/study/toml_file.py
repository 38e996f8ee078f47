"""A study's TOML file, in the encodings that editors save."""

import codecs
import tomllib
from pathlib import Path
from typing import Any

from condmodel.errors import InputError

MAX_FILE_BYTES = 1_000_000
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def read_toml(path: Path) -> dict[str, Any]:
    if not path.exists() or path.is_dir():
        raise InputError("There is no such study file.")
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"A study file has at most {MAX_FILE_BYTES:,} bytes. For a table, use klrisk data.")
    try:
        return tomllib.loads(content.decode("utf-16" if content[:2] in _UTF16_MARKS else "utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("This is not UTF-8 text. Save it again as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"This is not valid TOML: {error}.") from None
