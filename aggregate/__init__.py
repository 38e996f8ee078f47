"""Mixing over models: rules that weight a finite set of predictors, and estimators with nothing to set."""

from aggregate.estimators import AggregateClassifier, AggregateRegressor
from aggregate.rules import RULES, weights

__all__ = ["RULES", "AggregateClassifier", "AggregateRegressor", "weights"]
