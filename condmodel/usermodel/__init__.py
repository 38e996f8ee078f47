"""A user's NumPyro model, as both estimators see it."""
