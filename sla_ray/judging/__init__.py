"""The task contract, and how a candidate gets its verdict."""
