"""Cohorts: finding cases, running them, resuming."""
