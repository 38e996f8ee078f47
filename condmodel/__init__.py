"""The conditional model {f_θ} and what every estimator of it shares. Import from the modules."""
