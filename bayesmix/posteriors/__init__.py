"""The posteriors of a fitted mixture, for ArviZ and xarray."""
