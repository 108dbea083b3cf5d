"""The evaluator for problems in the SOL-ExecBench format."""
