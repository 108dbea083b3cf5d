"""Builds the candidate, runs the task's own verifier on it, and says where it is weakest."""

from itertools import islice

from sla_ray.evaluation import Candidate, Failure, Result, serve
from sla_ray.evaluators.frontier.scoring import libexpat_score, pass_rates, subscores
from sla_ray.evaluators.harbor.verifier import read_plan, run_verifier

GROUPS_IN_FEEDBACK, GROUPS_IN_METRICS = 8, 60


def evaluate(candidate: Candidate) -> Result:
    plan = read_plan()
    complaint = _compile(candidate, plan["compile"]) if plan["compile_first"] else ""
    trial = run_verifier(candidate, plan)
    parts, rates, reward = subscores(trial.rewards), pass_rates(trial.rewards), trial.reward()
    if reward == 0 and not plan["compile_first"]:  # The verifier builds for itself, but may not say what went wrong.
        complaint = _compile(candidate, plan["compile"])
    score = libexpat_score(reward, parts) if plan["formula"] == "libexpat" else reward
    weakest = ", ".join(f"{name} {rate}" for name, rate in islice(rates.items(), GROUPS_IN_FEEDBACK))
    metrics = {"passed": dict(islice(rates.items(), GROUPS_IN_METRICS))} | dict(
        islice(parts.items(), GROUPS_IN_METRICS)
    )
    return Result(score, trial.feedback(weakest and f"Passed, weakest groups first: {weakest}", complaint), metrics)


def _compile(candidate: Candidate, command: str | None) -> str:
    """A failed build is still scored, as the benchmark does: a seed need not build."""
    try:
        if command:
            candidate.run(command, writable=True)
    except Failure as failure:
        return f"The build failed. {failure}"
    return ""


if __name__ == "__main__":
    serve(evaluate)
