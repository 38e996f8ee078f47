"""SMP for a user's NumPyro model."""

from improper.usermodel.estimator import SMP

__all__ = ["SMP"]
