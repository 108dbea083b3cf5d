"""Scores a program with an OpenEvolve or SkyDiscover evaluator."""
