"""Mixing over models: rules that weight a finite set of predictors, and estimators with nothing to set.

How the estimators work:

- The experts see the columns standardised; with their skewness undone by a logarithm; and as up to six
  cosines of their ranks. The forest has 54 to 90 extremely randomised trees.
- Amplitudes, relevances and noise have log-normal priors, and climb the marginal likelihood. Labels have a
  probit likelihood, by expectation propagation.
- A row's left-out prediction is from a member whose scales never saw it (see `process`). Each tree lacks one
  fold too. A user's expert is fitted without each of five folds, and then on all rows.
- For classes, each expert's probabilities are raised to a learnt power, and stacked.
- For numbers, the experts' means are pooled. About that pool, a law with a learnt tail, skew and moving scale
  is fitted to the left-out errors, for y and for its likeliest transform. The two laws are stacked.
- Bayes' rule weighs the mixture against the linear expert alone, less a nat or two for what fitting gains by
  chance.

A few numbers are learnt from all the rows: the transform, the two scales of `linear`, and the bounds to which
wild residuals are pulled in for `linear` and `additive`.

Left-out rows cannot show how the experts extrapolate. So a number's law gains a heavy-tailed error as a row
leaves the training range, breaks a correlation, or differs in a column that was constant. Outside the range,
class probabilities move up to half way to equal. The normal linear law always keeps a weight of 0.3/n, which
bounds what one surprising y can cost.

Past 2,000 rows (900 with two classes, 900/√C with C) the kernel goes through that many random rows. Its
members are then merged, so their scales have seen up to 1,800 rows. Past 35,000 rows that rank may fall, to
150 at least, to bound memory.
"""

from aggregate.estimators import AggregateClassifier, AggregateRegressor
from aggregate.rules import RULES, weights

__all__ = ["RULES", "AggregateClassifier", "AggregateRegressor", "weights"]
