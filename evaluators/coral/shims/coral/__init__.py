"""Stands in for the part of CORAL that its graders import."""
