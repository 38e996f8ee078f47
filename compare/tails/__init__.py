"""The distribution of a method's excess risk over training samples, on a law with few outcomes."""
