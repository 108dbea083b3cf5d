"""Scores a candidate with a CORAL grader."""
