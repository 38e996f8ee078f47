"""The progressive mixture of a user's NumPyro model."""
