"""Stands in for the part of SkyDiscover that its evaluators import."""
