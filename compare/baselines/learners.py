"""scikit-learn's forest, boosted trees, lasso and Gaussian process, tuned as a careful user would.

All tuning is on their clock, and leaves out whole groups.

- `forest` has 200 trees, and chooses a least leaf of 1, 4 or 16 rows. Out-of-bag rows serve as the folds,
  unless there are groups.
- `boosting` is histogram boosting of depth 4, at the rate 0.05, and chooses 20 to 1,000 rounds.
- `lasso` is linear or logistic, on standardised columns, and chooses one of 25 penalties.
- `gp` is linear plus Matérn 5/2, whose scales maximise the marginal likelihood of up to 500 rows. A
  regression has relevances, up to 20 columns and from 10 rows a column. It takes up to 10,000 rows.
"""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import ensemble, gaussian_process, linear_model
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, Matern, WhiteKernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state

from compare.baselines.crossed import CrossValidatedClassifier, CrossValidatedRegressor, _Crossed
from condmodel import limits
from condmodel.estimator import ConditionalClassifier, ConditionalEstimator, ConditionalRegressor
from condmodel.predictive import Categorical, Normal
from condmodel.validation import Sample

_TREES = 200
_TUNING_ROWS, _MOST_PROCESS_ROWS = 500, 10_000


class _Classifier(ConditionalClassifier):
    def __init__(self, classes: ArrayLike | None = None, random_state: Any = None) -> None:
        self.classes, self.random_state = classes, random_state


class _Regressor(ConditionalRegressor):
    def __init__(self, random_state: Any = None) -> None:
        self.random_state = random_state


class _AnyFamily(CrossValidatedRegressor):
    def __init__(self, family: str = "gaussian", random_state: Any = None) -> None:
        self.family, self.random_state = family, random_state


class _Quiet(ConditionalEstimator):
    def _quietly(self, fit: Any, *arguments: Any) -> Any:
        """A setting at the end of its range, or a loose fit that left-out rows will judge, is no fault."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            return fit(*arguments)


class _Forest(_Crossed):
    def _model(self, sample: Sample) -> Any:
        shared = {"oob_score": sample.groups is None, "random_state": self.random_state}
        if is_classifier(self):
            return ensemble.RandomForestClassifier(_TREES, **shared)
        return ensemble.RandomForestRegressor(_TREES, max_features=0.5, **shared)

    def _path(self, sample: Sample) -> Iterable[dict[str, Any]]:
        return ({"min_samples_leaf": size} for size in (1, 4, 16))

    def _crossed(self, folds: list[Any], settings: dict[str, Any], sample: Sample) -> np.ndarray:
        """Without groups, the trees that lack a row stand in for its fold."""
        if sample.groups is not None or not np.ptp(sample.y):
            return super()._crossed(folds, settings, sample)
        forest = self._fitted(folds[0][0], settings, sample, slice(None))
        if not is_classifier(self):
            return forest.oob_prediction_
        probs = np.zeros((len(sample.y), len(self.classes_)))
        probs[:, forest.classes_] = forest.oob_decision_function_
        return probs


class _Boosting(_Crossed):
    def _model(self, sample: Sample) -> Any:
        shared = {
            "learning_rate": 0.05,
            "max_depth": 4,
            "max_features": 0.5,
            "min_samples_leaf": int(np.clip(len(sample.y) // 15, 2, 20)),
            "l2_regularization": 1.0,
            "early_stopping": False,
            "warm_start": True,
            "random_state": self.random_state,
        }
        kind = ensemble.HistGradientBoostingRegressor
        return (ensemble.HistGradientBoostingClassifier if is_classifier(self) else kind)(**shared)

    def _path(self, sample: Sample) -> Iterable[dict[str, Any]]:
        return ({"max_iter": rounds} for rounds in (20, 40, 70, 120, 200, 350, 600, 1000))


class _Lasso(_Quiet, _Crossed):
    _patience = 4

    def _model(self, sample: Sample) -> Any:
        lasso = linear_model.Lasso(warm_start=True)
        if is_classifier(self):
            lasso = linear_model.LogisticRegression(
                l1_ratio=1, solver="saga", tol=1e-3, warm_start=True, random_state=self.random_state
            )
            if (
                getattr(lasso, "penalty", None) == "l2"
            ):  # before scikit-learn 1.8, which ignores l1_ratio then
                lasso.set_params(penalty="elasticnet")
        return make_pipeline(StandardScaler(), lasso)

    def _path(self, sample: Sample) -> Iterable[dict[str, Any]]:
        """From the least penalty that leaves every slope at zero, down to 10⁻⁴ of it."""
        y = np.eye(len(self.classes_))[sample.y] if is_classifier(self) else sample.y[:, None]
        pulls = StandardScaler().fit_transform(sample.X).T @ (y - y.mean(axis=0))
        for penalty in (np.abs(pulls).max() or 1) * np.geomspace(1, 1e-4, 25):
            yield (
                {"logisticregression__C": 1 / penalty}
                if is_classifier(self)
                else {"lasso__alpha": penalty / len(y)}
            )

    def _fit(self, sample: Sample) -> None:
        self._quietly(super()._fit, sample)


class _Process(_Quiet):
    random_state: Any

    def _fit(self, sample: Sample) -> None:
        (n, d), y = sample.X.shape, sample.y
        limits.check("rows for a Gaussian process", n, _MOST_PROCESS_ROWS)
        self._scaler = StandardScaler().fit(sample.X)
        X = self._scaler.transform(sample.X)
        relevances = d if d <= min(20, n / 10) and not is_classifier(self) else 1
        kernel = ConstantKernel(1, (1e-3, 1e3)) * Matern(np.full(relevances, d**0.5), (0.3, 1e3), 2.5)
        kernel += ConstantKernel(0.3 / d, (1e-5, 1e2)) * DotProduct(1, "fixed")
        if is_classifier(self):
            model = gaussian_process.GaussianProcessClassifier(kernel)
        else:
            kernel += WhiteKernel(0.3, (1e-6, 10))
            model = gaussian_process.GaussianProcessRegressor(kernel, normalize_y=True)
        some = check_random_state(self.random_state).permutation(n)[:_TUNING_ROWS]
        if is_classifier(self) and not np.ptp(y[some]):
            model = DummyClassifier().fit(X, y)
        else:
            self._quietly(model.fit, X[some], y[some])
            if n > _TUNING_ROWS:  # the scales of the kernels of several classes are averaged
                tuned = kernel.clone_with_theta(model.kernel_.theta.reshape(-1, kernel.n_dims).mean(axis=0))
                model.set_params(kernel=tuned, optimizer=None).fit(X, y)
        self.estimator_, self._rows = model, n


class ForestClassifier(_Forest, _Classifier, CrossValidatedClassifier):
    """A random forest of 200 trees. Left-out rows choose the size of its leaves, and calibrate it."""


class ForestRegressor(_Forest, _AnyFamily):
    """A random forest of 200 trees. Left-out rows choose the size of its leaves, and give its law."""


class BoostingClassifier(_Boosting, _Classifier, CrossValidatedClassifier):
    """Boosted trees of depth 4 at the rate 0.05. Five folds choose the rounds, and calibrate them."""


class BoostingRegressor(_Boosting, _AnyFamily):
    """Boosted trees of depth 4 at the rate 0.05. Five folds choose the rounds, and give the law."""


class LassoClassifier(_Lasso, _Classifier, CrossValidatedClassifier):
    """ℓ₁-penalised logistic regression on standardised columns, tuned and calibrated by five folds."""


class LassoRegressor(_Lasso, _Regressor, CrossValidatedRegressor):
    """The lasso on standardised columns. Five folds choose its penalty, and give its normal law."""


class GPClassifier(_Process, _Classifier):
    """A Gaussian process, linear plus Matérn 5/2, by Laplace's method. Each class is given half a row."""

    def _predict(self, X: np.ndarray) -> Categorical:
        counts = np.full((len(X), len(self.classes_)), 0.5)
        probs = self.estimator_.predict_proba(self._scaler.transform(X))
        counts[:, self.estimator_.classes_] += self._rows * probs
        return Categorical(np.log(counts / counts.sum(axis=1, keepdims=True)), self.classes_)


class GPRegressor(_Process, _Regressor):
    """A Gaussian process, linear plus Matérn 5/2 plus noise, with relevances if the rows allow them."""

    def _predict(self, X: np.ndarray) -> Normal:
        return Normal(*self.estimator_.predict(self._scaler.transform(X), return_std=True))
