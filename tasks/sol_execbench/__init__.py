"""What agents may see of SOL-ExecBench: the description, the seeds and the code that calls a candidate."""
