"""Clustering the rows of a table: its measurements, the fit and the result."""
