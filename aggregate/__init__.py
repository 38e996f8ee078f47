"""Mixing over models: rules that weight a finite set of predictors."""

from aggregate.rules import RULES, weights

__all__ = ["RULES", "weights"]
