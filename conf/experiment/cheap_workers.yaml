# At equal dollars, do cheap Workers under a strong Advisor beat strong ones?
runs: [task=vliw, agent=codex, advisor.model=gpt-5.5, "agent.model=gpt-5.5,gpt-5.4-mini"]
published:
  runs: [budget.usd=100, "seed=0,1,2"]
smoke:
  runs: [budget.usd=0.05, budget.trials=2, workers=1]
