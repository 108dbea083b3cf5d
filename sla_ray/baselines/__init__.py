"""Outside frameworks, run on our seed, evaluator and gateway, and recorded as ordinary runs."""
