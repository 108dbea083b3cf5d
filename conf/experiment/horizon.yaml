# Does the strategy that leads at a quarter of the budget still lead at the end?
runs: [task=vliw, agent=codex, "search=sla,stateful"]
published:
  runs: [budget.tokens=1e9, "seed=0,1,2"]
smoke:
  runs: [budget.trials=4, workers=1]
