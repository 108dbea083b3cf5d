"""Scores an assembly port of libexpat by the tests in expat's own source tree."""
