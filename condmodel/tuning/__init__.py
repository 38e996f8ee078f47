"""Learning the "auto" settings from the training rows."""
