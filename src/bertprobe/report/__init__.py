"""Intervals, claims, tables and the figure style."""
