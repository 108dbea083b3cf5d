"""Scores a packing of 26 circles by the sum of their radii."""
