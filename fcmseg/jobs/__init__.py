"""Whole tasks, joined from the layers below."""
