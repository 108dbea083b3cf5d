"""Runs a Harbor task's verifier in a disposable container."""
