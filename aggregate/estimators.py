"""The aggregate as scikit-learn estimators."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from aggregate import classes, guests, reals
from aggregate.columns import Training, Viewer
from condmodel.errors import InputError
from condmodel.estimator import ConditionalClassifier, ConditionalRegressor
from condmodel.predictive import Categorical, Predictive, Seed
from condmodel.validation import Sample

_LEAST_ROWS = 3
_LEAST_COPIED, _NEARLY_ALL = 15, 0.9


def _copies(sample: Sample) -> np.ndarray | None:
    """Group codes that join equal rows, if many repeat and chance cannot explain it.

    It cannot if y, or some column, tells nearly all the distinct rows apart. A row left out without its
    copies would be predicted from them, as in a bootstrap sample or an oversampled class.
    """
    cells = np.column_stack([sample.y, sample.X])
    _, first, codes = np.unique(pd.util.hash_pandas_object(pd.DataFrame(cells), False), True, True)
    if not _LEAST_COPIED <= len(first) <= _NEARLY_ALL * len(cells):
        return None
    is_fine = any(len(np.unique(column[first])) > _NEARLY_ALL * len(first) for column in cells.T)
    return codes if is_fine else None


def _training(sample: Sample, random_state: Any) -> Training:
    if (n := len(sample.y)) < _LEAST_ROWS:
        raise InputError(
            f"The aggregate leaves rows out, so it needs {_LEAST_ROWS} or more; n_samples = {n}."
        )
    groups = _copies(sample) if sample.groups is None else np.unique(sample.groups, return_inverse=True)[1]
    if groups is not None and groups.max() == 0:
        raise InputError("The aggregate leaves whole groups out, so `groups` must name two or more.")
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        rng = np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(f"random_state must be None, a seed or a generator, not {random_state!r}.") from None
    # Until glibc has freed one large array, it hands each kernel matrix back to the system, page by page.
    np.empty(3 * 2**20)
    columns = Viewer.fit(sample.X)
    return Training(
        columns, columns(sample.X), None if groups is None or groups.max() == n - 1 else groups, rng
    )


class AggregateClassifier(ConditionalClassifier):
    """A mixture of linear, additive, kernel and forest experts, weighted by their left-out log loss.

    Args:
        random_state: Seeds the folds and the trees.
        experts: More experts: a dictionary from names to unfitted classifiers with `predict_proba`, or a list
            of them. They see X as an array, with a frame's text columns coded.
        classes: Every possible label, if the sample may lack some.

    Attributes:
        classes_: The labels, sorted.
        weights_: Each expert's weight, by name. If "linear" has most of it, the linear model was enough.
    """

    def __init__(
        self, random_state: Seed = None, experts: Any = None, classes: ArrayLike | None = None
    ) -> None:
        self.random_state = random_state
        self.experts = experts
        self.classes = classes

    def _fit(self, sample: Sample) -> None:
        own, training = guests.named(self.experts, ("predict_proba",)), _training(sample, self.random_state)
        self.aggregate_ = classes.fit(training, sample.X, sample.y, self.classes_, own)
        self.weights_ = pd.Series(self.aggregate_.weights, [*guests.BUILT_IN, *own], name="weight")

    def _predict(self, X: np.ndarray) -> Categorical:
        return Categorical(self.aggregate_.log_probs(X), self.classes_)


class AggregateRegressor(ConditionalRegressor):
    """Linear, additive, kernel and forest experts, weighted by their left-out log loss.

    It also learns a transform of y, heavy or skewed tails, and a scale that moves with x. Its law is a
    density, and is never narrower than y was recorded.

    Args:
        random_state: Seeds the folds and the trees.
        experts: More experts: a dictionary from names to unfitted regressors, or a list of them. One with
            `predict_dist` brings its own law; of any other, `predict` joins the pooled mean. They see X as an
            array, with a frame's text columns coded.

    Attributes:
        weights_: Each expert's weight, by name. If "linear" has most of it, the linear model was enough,
            for y or for its transform.
        transform_weight_: The share of the law that is of a transform of y.
    """

    def __init__(self, random_state: Seed = None, experts: Any = None) -> None:
        self.random_state = random_state
        self.experts = experts

    def _fit(self, sample: Sample) -> None:
        own = guests.named(self.experts, ("predict_dist", "predict"))
        training = _training(sample, self.random_state)
        if sample.y.min() == sample.y.max():
            raise InputError("y is the same in every row, so it has no density to learn.")
        self.aggregate_ = found = reals.fit(training, sample.X, sample.y, own)
        self.weights_ = pd.Series(found.weights, name="weight")
        self.transform_weight_ = found.warped_share

    def _predict(self, X: np.ndarray) -> Predictive:
        return self.aggregate_.predict(X)
