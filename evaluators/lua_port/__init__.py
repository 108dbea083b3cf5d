"""Scores a Lua compiler by what its executables print, against lua5.4 on fresh input."""
