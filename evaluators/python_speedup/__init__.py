"""Times a log report on fresh logs, and checks it against the original."""
