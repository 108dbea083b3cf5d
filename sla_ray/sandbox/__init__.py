"""The one place that starts untrusted processes."""
