"""Images, their grids, and one module per format family."""
