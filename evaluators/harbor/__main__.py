"""The score is the verifier's reward."""

from sla_ray.evaluation import Candidate, Result, serve
from sla_ray.evaluators.harbor.verifier import is_number, read_plan, run_verifier


def evaluate(candidate: Candidate) -> Result:
    plan = read_plan()
    trial = run_verifier(candidate, plan)
    metrics = {name: value for name, value in trial.rewards.items() if is_number(value)}
    return Result(trial.reward(plan["reward_key"]), trial.feedback(), metrics)


if __name__ == "__main__":
    serve(evaluate)
