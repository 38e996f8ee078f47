"""The key `tex` of a study's entry: a label of plain text, with maths between dollar signs."""

import re
from typing import Any

from condmodel.errors import InputError

_DOLLAR = re.compile(r"(?<!\\)\$")
_MOST_LETTERS = 200


def pieces(tex: str) -> list[tuple[str, bool]]:
    """Return the stretches of a label in order, each with whether it is maths."""
    return [
        (part, True) if k % 2 else (part.replace(r"\$", "$"), False)
        for k, part in enumerate(_DOLLAR.split(tex))
        if part or k % 2
    ]


def check(tex: Any) -> None:
    """Refuse what Matplotlib cannot draw, and what it would draw but LaTeX would stop at."""
    if not isinstance(tex, str) or not tex.strip() or len(tex) > _MOST_LETTERS:
        raise InputError(
            rf"tex must be a text of up to {_MOST_LETTERS} letters, such as 'SMP, $\lambda = 1$'."
        )
    if not tex.isprintable():
        raise InputError(
            f"tex is {tex!r}, in which a backslash was read as an escape. "
            "Write it between single quotes in TOML, and as r'...' in Python."
        )
    if len(_DOLLAR.findall(tex)) % 2:
        raise InputError(r"tex has a $ that is not closed. For a dollar sign, write \$.")
    if not any(is_maths for _, is_maths in pieces(tex)):
        raise InputError("tex has no maths. Put that between dollar signs, or use label for plain text.")
    for part, is_maths in pieces(tex):
        if is_maths and (fault := _fault(part)):
            raise InputError(f"The maths ${part}$ in tex cannot be typeset: {fault}")


def _fault(maths: str) -> str:
    from matplotlib.mathtext import MathTextParser  # only a study with maths waits for it

    if not maths.strip():
        return "it is empty. Use single dollar signs."
    if sign := re.search(r"[^\x00-\x7f]|(?<!\\)[%#&]", maths):
        return rf"LaTeX does not take {sign[0]} there. Write a command, as \lambda or \%."
    try:
        MathTextParser("path").parse(f"${maths}$")
    except (ValueError, RecursionError) as error:
        reason = re.sub(r"^\w+Exception: |\s*\(at char.*", "", str(error).strip().splitlines()[-1])
        return f"{reason}. Matplotlib's mathtext must know it."
    return ""
