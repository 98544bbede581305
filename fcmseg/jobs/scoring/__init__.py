"""Scoring labels and probability maps against a reference, singly or by the folder."""
