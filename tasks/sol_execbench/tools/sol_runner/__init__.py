"""The candidate's side of an evaluation. It runs beside candidate code, so the evaluator trusts none of it."""
