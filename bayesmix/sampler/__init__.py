"""NUTS on the posteriors of many prefixes at once, with its diagnostics and its error."""
