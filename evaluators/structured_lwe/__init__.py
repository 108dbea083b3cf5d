"""Scores secrets of structured LWE instances. It holds no secret and runs no candidate code."""
