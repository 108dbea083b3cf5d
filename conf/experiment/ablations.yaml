# What does each idea add? Every variant goes on from the same checkpoints: 10% and 20% of a budget of 1B tokens.
runs: [task=vliw, agent=codex]
forks: ["search=sla,no_reconstruction,no_isolation,no_assignments,stateful"]
published:
  runs: [budget.tokens=2e8]
  forks: ["at=0.5,1.0", budget.tokens=+1e8, "seed=0,1,2"]
smoke:
  runs: [budget.trials=2, workers=1, trials_per_epoch=1]
  forks: [at=0.5, budget.trials=+1]
