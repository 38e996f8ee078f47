"""Simulations of the numbered statements of the two source texts, each with a verdict."""
