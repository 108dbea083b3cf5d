"""The command line: composes the settings once and starts everything else."""
