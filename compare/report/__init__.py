"""The report of a run: one offline page, with its figures and tables as files."""
