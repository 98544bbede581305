"""Numbers only: no files and no grids."""
