"""Stateful search, stateless agents."""
