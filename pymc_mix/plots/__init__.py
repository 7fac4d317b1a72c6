"""Figures that ArviZ does not draw."""
