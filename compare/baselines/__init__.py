"""The rivals of SMP and the progressive mixture, as scikit-learn estimators with `predict_dist`.

Each method has a classifier, a regressor or both: `mle` is `MLEClassifier` and `MLERegressor`, `mle-ball` is
`Ball…`, and `mixture-exact` is `ExactMixtureRegressor`. They share SMP's design matrix, Newton fit and
tuning.

- `mle`, `mle-ball`, `ridge` and `firth` have `coef_` and `intercept_`, in your units. `ridge` is SMP's base
  fit.
- All but AIOLI, FOLKLORE and GAF take `sample_weight`, and an `offset` unless there are three or more
  classes. The tests compare `mle` with statsmodels' `GLM` under both. A negative binomial's `noise_scale_`
  squared is statsmodels' α.
- The MLE is accepted only on a certificate, from the bound |ℓ‴| ≤ ℓ″, that a minimiser lies near the last
  Newton step. Separated classes, or counts that are all 0 in some level, raise `FitError`. `mle-ball` then
  lies on its boundary. Where the loss underflows before that, it follows the straight line in which the ridge
  path ends.
- An unpenalised fit gives the coefficient 0 to columns that the others determine, and raises `FitError` for a
  query outside the span of the training rows.
- Least squares uses QR, and has at least 5.5 correct digits on each of NIST's eleven linear reference sets.
- Laplace is exact for the Gaussian model. For two classes it integrates to about 10⁻⁶ in log probability, and
  for more it averages over 1,024 fixed quasi-random points.
- Star's EM runs from 32 `starts`, and SLSQP finishes the best three. In one and two dimensions no point of a
  grid was likelier, on 72 noisy samples. At 200 × 20, 512 starts gained 0.4 to 2.4 nats in all on three
  samples of six.
- AIOLI (Jézéquel, Gaillard and Rudi), FOLKLORE (Agarwal, Kale and Zimmert) and GAF (Jézéquel, Gaillard and
  Rudi) play the rows in their given order, have `partial_fit`, and predict with the mean of their rounds.
  With `average=False` they use the current round alone. For the last two, averaging costs microseconds for
  each query and training row, and the tests check that their quadratics lie below the loss on the ball, and
  that regret grows as log n.
"""

from compare.baselines.aioli import AIOLIClassifier
from compare.baselines.ball import BallClassifier, BallRegressor
from compare.baselines.conjugate import ExactMixtureRegressor
from compare.baselines.firth import FirthClassifier
from compare.baselines.laplace import LaplaceClassifier, LaplaceRegressor
from compare.baselines.plugin import MLEClassifier, MLERegressor, RidgeClassifier, RidgeRegressor
from compare.baselines.star import StarClassifier
from compare.baselines.surrogates import FOLKLOREClassifier, GAFClassifier

__all__ = [
    "AIOLIClassifier",
    "BallClassifier",
    "BallRegressor",
    "ExactMixtureRegressor",
    "FOLKLOREClassifier",
    "FirthClassifier",
    "GAFClassifier",
    "LaplaceClassifier",
    "LaplaceRegressor",
    "MLEClassifier",
    "MLERegressor",
    "RidgeClassifier",
    "RidgeRegressor",
    "StarClassifier",
]
