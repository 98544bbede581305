"""Telling the brain from what lies around it. Start at `find`."""
