"""Copied into the task folder as its public tools."""
