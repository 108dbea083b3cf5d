"""The driver, workshop and evaluator actors, and their nodes: the one place that imports Ray."""
