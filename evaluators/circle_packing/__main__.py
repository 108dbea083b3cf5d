"""Only numbers leave the candidate's sandbox; they are checked here."""

from sla_ray.evaluation import Candidate, Invalid, Result, serve
from sla_ray.tasks.circle_packing.tools.check_packing import BadPacking, check, sum_of_radii


def evaluate(candidate: Candidate) -> Result:
    try:
        circles = check(candidate.call("packing.py", "run_packing"))
    except BadPacking as problem:
        raise Invalid(str(problem)) from None
    radii = [round(float(circle.radius), 4) for circle in circles]
    return Result(sum_of_radii(circles), metrics={"smallest_radius": min(radii), "largest_radius": max(radii)})


if __name__ == "__main__":
    serve(evaluate)
