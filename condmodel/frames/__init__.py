"""Data frames as matrices: `columns` reads the cells, `encoder` lays them out, and `gaps` completes them."""
