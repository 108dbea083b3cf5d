"""Task folders that were written for other tools."""
