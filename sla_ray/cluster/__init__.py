"""The driver actor, trial tasks and evaluator actors: the one place that imports Ray."""
