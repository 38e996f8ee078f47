"""What a trial ran and read, by which a stored one is known to be still the one asked for."""
