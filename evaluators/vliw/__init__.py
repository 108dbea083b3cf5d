"""Scores a VLIW kernel by its cycles."""
