"""Built-in evaluators: what agents may never see. They run without Ray."""
