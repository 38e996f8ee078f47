"""One module for each subcommand: its help as docstring, `configure(parser)` and `execute(args)`."""
