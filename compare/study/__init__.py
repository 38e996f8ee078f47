"""What a study asks for: its file, its checked definition, and the cells that it expands to."""
