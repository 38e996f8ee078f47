"""`partial_fit`: an estimator keeps its rows, so that more of them give what `fit` on all would."""

import copy
import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from condmodel import validation
from condmodel.errors import InputError
from condmodel.estimator import ConditionalEstimator

MOST_CELLS_KEPT = 2**22  # by `fit`, most of whose callers will never add a row


@dataclass(frozen=True)
class KeptRows:
    """Private copies of what was passed. `ranking` is the type of a y whose categories are ordered."""

    X: Any
    y: np.ndarray
    sample_weight: np.ndarray | None
    offset: np.ndarray | None
    groups: np.ndarray | None
    ranking: Any = None
    COLUMNS = ("sample_weight", "offset", "groups")

    @classmethod
    def of(cls, X: Any, y: Any, sample_weight: Any, offset: Any, groups: Any) -> "KeptRows":
        if validation.is_frame(X):
            from condmodel.frames.columns import as_frame

            X = as_frame(X).copy()
        elif validation.is_clean(X, scan=False):
            X = X.copy()
        else:
            X = validation.matrix(X).astype(np.float32 if getattr(X, "dtype", None) == np.float32 else float)
        n, order = len(X), validation.declared_order(y, None)
        numbers = (
            None if given is None else validation.row_numbers(name, given, n).copy()
            for name, given in (("sample_weight", sample_weight), ("offset", offset))
        )
        groups = None if groups is None else validation.vector("groups", groups, n).copy()
        return cls(X, validation.vector("y", y, n).copy(), next(numbers), next(numbers), groups, order)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice) -> "KeptRows":
        X = self.X.iloc[rows] if hasattr(self.X, "iloc") else self.X[rows]
        sample_weight, offset, groups = (None if part is None else part[rows] for part in self.columns())
        return KeptRows(X, self.y[rows], sample_weight, offset, groups, self.ranking)

    def __add__(self, new: "KeptRows") -> "KeptRows":
        for name in "offset", "groups":
            if (getattr(self, name) is None) != (getattr(new, name) is None):
                raise InputError(f"`{name}` must be given with every batch of rows, or with none.")
        weights = None
        if self.sample_weight is not None or new.sample_weight is not None:
            parts = [np.ones(len(r)) if r.sample_weight is None else r.sample_weight for r in (self, new)]
            weights = np.concatenate(parts)
        y, offset, groups = (_joined(getattr(self, k), getattr(new, k)) for k in ("y", "offset", "groups"))
        return KeptRows(_stacked(self.X, new.X), y, weights, offset, groups, new.ranking or self.ranking)

    @property
    def keywords(self) -> dict[str, np.ndarray]:
        """The keywords of `fit` that these rows have."""
        named = zip(self.COLUMNS, self.columns(), strict=True)
        return {name: column for name, column in named if column is not None}

    @property
    def response(self) -> Any:
        """y, with the order of its categories if they had one."""
        if self.ranking is None:
            return self.y
        import pandas as pd

        if unknown := set(self.y.tolist()) - set(self.ranking):
            raise InputError(f"The label {unknown.pop()!r} has no place in y's order {self.ranking}.")
        return pd.Categorical(self.y, self.ranking, ordered=True)

    def columns(self) -> tuple[Any, Any, Any]:
        return self.sample_weight, self.offset, self.groups


def _joined(old: Any, new: Any) -> Any:
    """NumPy would turn numbers into text, to join them to text."""
    if old is None:
        return None
    alike = (old.dtype.kind in "biuf") == (new.dtype.kind in "biuf")
    return np.concatenate([old, new], dtype=None if alike else object)


def _stacked(old: Any, new: Any) -> Any:
    """The rows of both, in the form of the first. A column of categories stays one."""
    if isinstance(old, np.ndarray):
        return np.concatenate([old, new if isinstance(new, np.ndarray) else validation.matrix(new)])
    import pandas as pd

    new = pd.DataFrame(new).set_axis(old.columns, axis=1)
    both = pd.concat([old, new], ignore_index=True)
    for j, dtype in enumerate(old.dtypes):
        if isinstance(dtype, pd.CategoricalDtype) and both.dtypes.iloc[j] != dtype:
            levels = dict.fromkeys([*dtype.categories, *new.iloc[:, j].dropna()])
            both.isetitem(j, pd.Categorical(both.iloc[:, j], list(levels), dtype.ordered))
    return both


class Incremental(ConditionalEstimator):
    """An estimator with `partial_fit`. Its `_fit` must change no old attribute in place."""

    __metadata_request__partial_fit: ClassVar[dict[str, bool]] = {"offset": True, "groups": True}

    _seen: KeptRows | None = None
    _promised: Any = None  # the `classes` of an earlier call

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Add rows. The result is that of `fit` on all the rows so far, which are kept.

        So every call scales the columns and tunes each "auto" setting again, and takes about as long as that
        fit. `condmodel.online_loss` is far faster over a whole sequence. A failed call changes nothing.

        A pickled estimator holds its rows. `fit` keeps up to 4,194,304 cells to continue from. Levels may
        arrive late.

        Args:
            X: As for `fit`, with the columns of the earlier rows.
            y: The response of each row.
            classes: Every possible label. Without it, `classes_` grows as labels appear.
            sample_weight: As for `fit`. Rows that come without one weigh 1.
            offset: As for `fit`, in every call or in none.
            groups: Likewise. A group may span several calls.
        """
        is_fitted = self.__sklearn_is_fitted__()
        if is_fitted:
            self._check_more(X)
        rows = KeptRows.of(X, y, sample_weight, offset, groups)
        rows = self._seen + rows if is_fitted and self._seen is not None else rows
        fresh, own = copy.copy(self), getattr(self, "classes", None)
        if (promised := self._checked_classes(classes, is_fitted)) is not None:
            fresh.classes = promised  # type: ignore[attr-defined]
        fresh._fit(fresh._validated(rows.X, rows.response, *rows.columns()))
        if promised is not None:
            fresh.classes = own  # type: ignore[attr-defined]
        fresh._seen, fresh._promised = rows, promised
        self.__dict__ = fresh.__dict__
        return self

    def _remember(self, X: Any, y: Any, *columns: Any) -> None:
        self._seen, self._promised = None, None
        if math.prod(getattr(X, "shape", ())) <= MOST_CELLS_KEPT:
            with suppress(InputError):  # a NumPyro model may read what is neither a frame nor numbers
                self._seen = KeptRows.of(X, y.squeeze(axis=1) if getattr(y, "ndim", 1) == 2 else y, *columns)

    def _check_more(self, X: Any) -> None:
        """Refuse other columns than the earlier rows had, and cells of another kind."""
        self._cells(X)
        if self._seen is None:
            raise InputError(
                f"`fit` keeps no copy of more than {MOST_CELLS_KEPT:,} cells, so it cannot be continued. "
                "Give the first rows to `partial_fit` too."
            )

    def _checked_classes(self, classes: Any, is_fitted: bool) -> Any:
        """The labels that this call or an earlier one listed."""
        earlier = self._promised if is_fitted else None
        if classes is None:
            return earlier
        if not is_classifier(self):
            raise InputError("A regressor takes no `classes`. Pass weights as `sample_weight=`.")
        listed, own = validation.declared_order(None, classes), getattr(self, "classes", None)
        known = earlier if own is None else validation.declared_order(None, own)
        if known is not None and set(known) != set(listed or ()):
            raise InputError(f"`classes` is {listed}, but the classes were given before as {known}.")
        return known or listed
