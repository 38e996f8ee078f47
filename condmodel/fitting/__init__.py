"""Minimising a penalised loss, and what one fit says of leaving a row out."""
