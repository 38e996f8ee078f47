"""The methods of a comparison: the built-in ones, and a user's own."""
