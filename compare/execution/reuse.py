"""Which stored trials still stand, and the record of inputs by which a later run will know."""

import json
import os
from collections.abc import Mapping
from functools import cache

from compare.execution.environment import LIBRARIES
from compare.execution.pool import say
from compare.provenance import inputs
from compare.provenance.digests import CHANGED, MISSING, OUTPUT, UNKNOWN, Inputs, Present
from compare.provenance.inputs import OUTDATED
from compare.results.store import Store
from compare.study.plan import Cell
from condmodel.errors import InputError

_RESTART = "Reload the module, or start Python again."


class Reuse:
    """Made as soon as a study is planned, while this process's record of the planning is fresh."""

    def __init__(self, cells: list[Cell], runs_here: bool) -> None:
        self._cells, self._present = cells, Present()
        common, outdated = inputs.common(self._present), inputs.outdated_common()
        if outdated and not runs_here:
            raise InputError(f"{_files(outdated)} has changed since Python loaded it. Start Python again.")
        planning = cache(lambda mentions: inputs.of_planning(mentions, self._present, runs_here) | outdated)
        self._common = inputs.as_text(common)
        self._planning = {cell.key: planning(cell.mentions) for cell in cells}
        self._keys: dict[int, str] = {}
        self._recorded: set[tuple[int, str]] = set()
        self._checked: set[str] = set()
        self._contents: dict[str, set[str]] = {}  # the digests that each file has had in this run

    def assign(self, saved: Store) -> list[str]:
        """Give each cell the id of a stored one whose inputs are unchanged, or a new id. Return any notes."""
        self._saved = saved
        changed = cache(lambda number: self._present.changed(saved.inputs(number)))
        ids: dict[str, int] = {}
        causes: dict[str, None] = {}
        old: Inputs = {}
        for key, planning in self._planning.items():
            old |= (outdated := {name: "" for name in planning if name.startswith(OUTDATED)})
            # What this process would compute with old code must not join trials of the new.
            stored = [] if outdated else saved.cells(key)
            reasons = {
                cell: [name for number in saved.uses(cell) for name in changed(number)] for cell in stored
            }
            ids[key] = next((cell for cell in stored if not reasons[cell]), 0)
            if not ids[key]:
                causes |= dict.fromkeys(reasons[stored[0]] if stored else ())
                ids[key] = saved.new_cell(key)
        for cell in self._cells:
            cell.id = ids[cell.key]
        self._keys = {cell: key for key, cell in ids.items()}
        if causes:
            say(f"Some stored trials are run again: {'; '.join(map(_cause, list(causes)[:5]))}.")
        if not old:
            return []
        note = f"{_files(old)} may have changed since Python read it, so these trials will not be reused."
        say(f"{note} {_RESTART}")
        return [note]

    def record(self, common: str, own: Mapping[int, str]) -> None:
        """Keep the inputs of a batch. They are saved with its trials."""
        for cell, text in own.items():
            texts = [common, text]
            if (cell, self._common) not in self._recorded:
                texts += [self._common, inputs.as_text(self._planning[self._keys[cell]])]
            for each in texts:
                if (cell, each) not in self._recorded:
                    self._check(each)
                    self._saved.use(cell, each)
                    self._recorded.add((cell, each))

    def _check(self, text: str) -> None:
        """Refuse a worker whose code is not this process's."""
        if text in self._checked:
            return
        self._checked.add(text)
        for key, digest in json.loads(text).items():
            kind, _, name = key.partition(" ")
            if kind in ("file", OUTPUT) and digest != MISSING:
                self._contents.setdefault(os.path.abspath(name), set()).add(
                    digest if kind == "file" else OUTPUT
                )
            must_match = kind == "package" or (kind == "library" and name in LIBRARIES.values())
            if must_match and self._present[key] not in (digest, MISSING):
                raise InputError(
                    f"A worker has another version of {name}. If it has just changed, repeat the command. "
                    "On a cluster, install the same one everywhere, and start the workers again."
                )

    def inputs(self) -> Inputs:
        """All that the trials of this run depend on, whenever they were computed."""
        numbers = {number for cell in self._keys for number in self._saved.uses(cell)}
        return {key: digest for number in numbers for key, digest in self._saved.inputs(number).items()}

    def finish(self, run: int) -> None:
        """Refuse a run whose trials saw several contents of a file that they did not write."""
        for name, seen in self._contents.items():
            if OUTPUT not in seen and (len(seen) > 1 or CHANGED in seen):
                fault = f"{name} changed during the run, or differs between workers, so the trials disagree."
                self._saved.add_note(run, fault)
                raise InputError(f"{fault} Repeat the command to run them again.")


def _files(outdated: Inputs) -> str:
    return ", ".join(key.removeprefix(OUTDATED) for key in list(outdated)[:3])


def _cause(key: str) -> str:
    kind, _, name = key.partition(" ")
    if kind == UNKNOWN:
        return f"what they read is not known, as {name}"
    return f"{name} has moved" if kind == "place" else f"{key.strip()} has changed"
