"""The scikit-learn side of every estimator. A subclass writes `_fit` and `_predict`, on clean arrays."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from condmodel import limits, validation
from condmodel.derived import moved
from condmodel.errors import InputError
from condmodel.exposure import is_exposure
from condmodel.families import Family, class_family, family_named
from condmodel.frames.encoder import Completed, Encoder
from condmodel.loo import elpd, refitted
from condmodel.predictive import Categorical, Predictive
from condmodel.problem import Problem, pose
from condmodel.validation import Sample


def _encoded(frame: Any, y: np.ndarray, weights: np.ndarray | None) -> tuple[Encoder, np.ndarray]:
    from condmodel.frames.columns import Layout

    layout = Layout.of(frame)
    cells = validation.settled(layout.coded(frame), np.array([dtype == np.float32 for dtype in frame.dtypes]))
    encoder = Encoder(layout, cells, y, weights)
    return encoder, encoder.transform(cells)


def _without(method: Callable[..., Any], hidden: set[str]) -> Callable[..., Any]:
    """The same method, under a signature that lacks some keywords."""

    @wraps(method)
    def shown(*arguments: Any, **keywords: Any) -> Any:
        return method(*arguments, **keywords)

    signature = inspect.signature(method)
    kept = [parameter for name, parameter in signature.parameters.items() if name not in hidden]
    if hidden:
        kept[3:] = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in kept[3:]]
    shown.__signature__ = signature.replace(parameters=kept)  # type: ignore[attr-defined]
    return shown


class ConditionalEstimator(BaseEstimator):
    """An estimator of the law of y given x."""

    # Which of "sample_weight" and "offset" the subclass's maths takes in. `fit` refuses the others.
    honours: ClassVar[tuple[str, ...]] = ()
    # Whether `_predict` itself refuses NaN and infinity, which saves a pass over the queries.
    _scans_queries: ClassVar[bool] = False
    # Whether a data frame may hold more than numbers, and is encoded.
    _encodes: ClassVar[bool] = True
    _encoder: Encoder | None = None
    # The settings under which it predicts as in one round of `online_loss`, if it otherwise averages rounds.
    online_params: ClassVar[dict[str, Any]] = {}

    # Under scikit-learn's metadata routing these are taken unasked, having only one meaning.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"offset": True, "groups": True}
    __metadata_request__predict: ClassVar[dict[str, bool]] = {"offset": True}
    __metadata_request__score: ClassVar[dict[str, bool]] = {"offset": True}

    fit_intercept: bool
    standardize: bool

    def __init_subclass__(cls, **keywords: Any) -> None:
        """Show in the signature of `fit` only what it accepts, since scikit-learn and studies look there."""
        if inspect.unwrap(cls.fit) is ConditionalEstimator.fit:
            accepted = {*cls.honours, *(["offset"] if issubclass(cls, RegressorMixin) else [])}
            cls.fit = _without(ConditionalEstimator.fit, {"sample_weight", "offset"} - accepted)  # type: ignore[method-assign]
        super().__init_subclass__(**keywords)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn the law of y given X.

        Args:
            X: An array of numbers, or a data frame, which may also hold text, categories, dates and gaps.
            y: The response of each row.
            sample_weight: A row of weight k counts as k copies.
            offset: Added to each row's linear predictor. Predictions then need one too.
            groups: Rows of one group are left out together in tuning.
        """
        try:
            self._fit(self._validated(X, y, sample_weight, offset, groups))
            self._remember(X, y, sample_weight, offset, groups)
        except BaseException:
            self.__dict__.pop("n_features_in_", None)  # or half a new fit would predict with half an old one
            raise
        return self

    def predict_dist(self, X: ArrayLike, offset: ArrayLike | None = None) -> Any:
        """The predicted law of y, for each row of X."""
        return self._answer(X, offset, self._predict, scan=not self._scans_queries)

    def loo(self, X: ArrayLike, y: ArrayLike, offset: ArrayLike | None = None) -> Any:
        """Each row's log density, predicted from the others, in the form that `az.compare` takes.

        Copies are fitted, so this estimator need not be fitted, and does not change.
        """
        fit = clone(self).fit(X, y, offset=offset)
        return elpd(fit._left_out(X, y, offset), fit.predict_dist(X, offset).log_prob(np.ravel(y)))

    def _left_out(self, X: Any, y: Any, offset: Any) -> np.ndarray:
        """Called on a fit to these same rows."""
        return refitted(self, X, y, offset, range(len(y)))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def _fit(self, sample: Sample) -> None:
        raise NotImplementedError

    def _predict(self, X: np.ndarray) -> Predictive:
        """The law for each clean row. An estimator that honours "offset" takes it as a second argument."""
        raise NotImplementedError

    def _remember(self, X: Any, y: Any, *columns: Any) -> None:
        """Told the arguments of a `fit` that succeeded."""

    def _rounds(self, past: Sample, ahead: Sample) -> np.ndarray:
        """log f(y | x) of each row of `ahead`, given `past` and the earlier rows of `ahead`; NaN if no law.

        Settings are learnt from `past` alone, which is empty only if the estimator `_learns` none.
        """
        raise NotImplementedError

    def _plays_rounds(self) -> bool:
        """Whether `_rounds` serves under these settings. If not, `online_loss` refits in every round."""
        is_written = type(self)._rounds is not ConditionalEstimator._rounds
        return is_written and getattr(self, "kernel", None) is None

    def _learns(self) -> bool:
        """Whether any setting comes from the rows: a scale, a centre, R, or one that is "auto"."""
        family, told = self._family(), self.get_params(deep=False)
        tunable = ["lam", "prior_scale", *["noise_scale"] * (family.scale is not None)]
        needs_radius = told.get("x_bound", 1) is None and told.get("lam", "theory") == "theory"
        is_centred = self.fit_intercept and family.response != "class"
        return self.standardize or is_centred or needs_radius or "auto" in map(told.get, tunable)

    def _response(self, y: np.ndarray, order: list[Any] | None, reset: bool) -> np.ndarray:
        """y as floats or class codes. `order` lists the labels, if the user has."""
        raise NotImplementedError

    def _family(self) -> Family:
        raise NotImplementedError

    def _shifts(self) -> bool:
        """Whether an offset only moves y, so that the maths need not see it."""
        return False

    def _pose(self, sample: Sample, reduce: bool | None = True) -> Problem:
        """The sample's unpenalised problem."""
        settings = self._family(), self.fit_intercept, self.standardize, reduce
        return pose(
            sample.X, sample.y, *settings, weights=sample.weights, offset=sample.offset, groups=sample.groups
        )

    def _validated(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, groups: Any, reset: bool = True
    ) -> Sample:
        """Validate a sample and remember its columns; without `reset`, check it against those remembered."""
        for name, given in ("sample_weight", sample_weight), ("offset", None if self._shifts() else offset):
            if given is not None and name not in self.honours:
                raise InputError(f"{type(self).__name__} cannot take `{name}`.")
        framed = reset and self._encodes and validation.is_frame(X)
        rows = self._training_frame(X) if framed else self._training_rows(X) if reset else self._queries(X)
        n, order = len(rows), validation.declared_order(y, getattr(self, "classes", None))
        if reset:
            self._has_offset = offset is not None
        y, offset = validation.vector("y", y, n), self._checked_offset(offset, n)
        groups = None if groups is None else validation.vector("groups", groups, n)
        weights = None if sample_weight is None else validation.weights(sample_weight, n)
        if weights is not None and not (kept := weights > 0).all():
            rows, y, weights = rows[kept], y[kept], weights[kept]
            offset, groups = (None if column is None else column[kept] for column in (offset, groups))
        y = self._response(y, order, reset)
        if offset is not None and self._shifts():
            y, offset = y - offset, None
        if reset and offset is not None and self._family().response == "count" and is_exposure(offset, y):
            warnings.warn("The counts are about proportional to `offset`. Pass its log.", stacklevel=4)
        weights = None if weights is None or (weights == 1).all() else weights
        if reset:
            self._encoder, rows = _encoded(rows, y, weights) if framed else (None, rows)
        return Sample(rows, y, weights, offset, None if groups is None else validation.group_codes(groups))

    def _training_rows(self, X: Any) -> np.ndarray:
        rows = X if validation.is_clean(X) else validation.matrix(X)
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(X, "columns"):
            validate_data(self, X, skip_check_array=True)
        self.n_features_in_ = rows.shape[1]
        return validation.settled(rows, getattr(X, "dtype", None) == np.float32)

    def _training_frame(self, X: Any) -> Any:
        from condmodel.frames.columns import as_frame

        frame = as_frame(X)
        if not frame.size:
            raise InputError(f"X has {len(frame)} rows and {frame.shape[1]} columns, but needs one of each.")
        with validation.input_errors():
            return validate_data(self, frame, skip_check_array=True)

    def _queries(self, X: Any) -> np.ndarray:
        """Query rows as the maths takes them, with the best guess for each unknown cell."""
        cells = self._cells(X)
        return cells if self._encoder is None else self._encoder.transform(cells)

    def _cells(self, X: Any, scan: bool = True) -> np.ndarray:
        """Validate query rows against the training columns. Without `scan`, the caller must look for NaN."""
        encoder = self._encoder
        plain = encoder is None and validation.is_clean(X, scan) and not hasattr(self, "feature_names_in_")
        if plain and X.shape[1] == getattr(self, "n_features_in_", None):
            return X
        check_is_fitted(self)
        layout = None if encoder is None else encoder.layout
        framed = layout is not None and (validation.is_frame(X) or not layout.is_numeric)
        rows = None if framed or hasattr(X, "columns") else validation.matrix(X)
        with validation.input_errors():
            validate_data(self, X, skip_check_array=True, reset=False)
        if layout is None or not framed:
            return validation.matrix(X) if rows is None else rows
        from condmodel.frames.columns import as_frame

        return layout.coded(as_frame(X))

    def _term_names(self) -> list[str]:
        """What each slope of `_in_user_terms` is of: a column, a level, or a cell's being missing."""
        if self._encoder is None:
            return [f"x{j}" for j in range(self.n_features_in_)]
        return [name if hasattr(self, "feature_names_in_") else f"x{name}" for name in self._encoder.terms()]

    def _in_user_terms(self, slopes: np.ndarray, intercept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slopes (..., columns, K) and intercepts (..., K) of `Sample.X`, for the user's own columns."""
        return (slopes, intercept) if self._encoder is None else self._encoder.contrasts(slopes, intercept)

    def _checked_offset(self, offset: Any, rows: int) -> np.ndarray | None:
        """The offset of each of these rows, which they must have if and only if the training rows had."""
        if offset is None:
            if self._has_offset:
                raise InputError("`offset` was given to `fit`, so these rows need one too. Pass 0 for none.")
            return None
        if not self._has_offset:
            raise InputError("`offset` was not given to `fit`, so these rows cannot have one.")
        return validation.row_numbers("offset", offset, rows)

    def _answer(self, X: Any, offset: Any, predict: Callable[..., Any], scan: bool = True) -> Any:
        """The law of the user's rows, from a function like `_predict`."""
        cells = self._cells(X, scan)
        offset = self._checked_offset(offset, len(cells))
        if offset is None and self._encoder is None:
            return predict(cells)
        if self._encoder is not None:
            self._encoder.check_not_blank(cells)
        rows = Completed(cells) if self._encoder is None else self._encoder.complete(cells)
        if offset is not None and self._shifts():
            return moved(rows.law(predict), offset)
        return rows.law(predict, offset)


class ConditionalClassifier(ClassifierMixin, ConditionalEstimator):
    """An estimator whose law is on `classes_`. They are sorted, as scikit-learn's metrics take them to be."""

    __metadata_request__predict_proba: ClassVar[dict[str, bool]] = {"offset": True}
    __metadata_request__predict_log_proba: ClassVar[dict[str, bool]] = {"offset": True}

    classes: ArrayLike | None

    def predict_log_proba(self, X: ArrayLike, offset: ArrayLike | None = None) -> np.ndarray:
        """Log probabilities, with one column for each of `classes_`."""
        return self.predict_dist(X, offset).log_probs

    def predict_proba(self, X: ArrayLike, offset: ArrayLike | None = None) -> np.ndarray:
        """Probabilities, with one column for each of `classes_`."""
        return self.predict_dist(X, offset).probs

    def predict(self, X: ArrayLike, offset: ArrayLike | None = None) -> np.ndarray:
        """The most probable label."""
        best = self.predict_log_proba(X, offset).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: Any = None, offset: Any = None) -> float:
        """The share of labels that `predict` gets right."""
        from sklearn.metrics import accuracy_score

        predicted = self.predict(X, offset)
        return accuracy_score(
            validation.vector("y", y, len(predicted)), predicted, sample_weight=sample_weight
        )

    def _family(self) -> Family:
        return class_family(len(self.classes_))

    def _response(self, y: np.ndarray, order: list[Any] | None, reset: bool) -> np.ndarray:
        validation.check_labels(y)
        if reset:
            self.classes_ = np.unique(y if self.classes is None else np.asarray(order))
            if len(self.classes_) < 2:
                raise InputError("There is only one class. List every possible label in `classes`.")
            limits.check("classes", len(self.classes_), limits.MAX_CLASSES)
            labels = self.classes_.tolist()
            ranked = [labels.index(label) for label in order or () if label in labels]
            self._ranked = None if ranked == sorted(ranked) else np.array(ranked)
            if self._has_offset and len(labels) > 2:
                raise InputError("`offset` is added to the log odds, so it needs two classes.")
        if self._ranked is None:
            return validation.label_codes(self.classes_, y)
        return self._ranked[validation.label_codes(self.classes_[self._ranked], y)]

    def _answer(self, X: Any, offset: Any, predict: Callable[..., Any], scan: bool = True) -> Categorical:
        law = super()._answer(X, offset, predict, scan)
        return law if self._ranked is None else replace(law, ranked=self._ranked)


class ConditionalRegressor(RegressorMixin, ConditionalEstimator):
    """An estimator whose law is on the real numbers, or on counts."""

    def predict(self, X: ArrayLike, return_std: bool = False, offset: ArrayLike | None = None) -> Any:
        """The mean of the predicted law and, with `return_std`, its standard deviation."""
        law = self.predict_dist(X, offset)
        return (law.mean, np.sqrt(law.variance)) if return_std else law.mean

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: Any = None, offset: Any = None) -> float:
        """R² of `predict`."""
        from sklearn.metrics import r2_score

        predicted = self.predict(X, offset=offset)
        return r2_score(validation.numbers("y", y, len(predicted)), predicted, sample_weight=sample_weight)

    def _family(self) -> Family:
        return family_named(getattr(self, "family", "gaussian"))

    def _shifts(self) -> bool:
        return self._family().quadratic

    def _response(self, y: np.ndarray, order: list[Any] | None, reset: bool) -> np.ndarray:
        response = y if y.dtype == float and np.isfinite(y).all() else validation.numbers("y", y, len(y))
        if self._family().response == "count":
            validation.check_counts(response)
        return response
