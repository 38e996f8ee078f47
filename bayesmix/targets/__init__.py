"""The built-in models as the sampler sees them, and the predictives of their draws."""
