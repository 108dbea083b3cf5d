"""Stateful search, stateless agents. `sla_ray.load(RUN)` opens a run for analysis."""

TYPE_CHECKING = False  # Every sandbox's warden imports this package, so it imports nothing.
if TYPE_CHECKING:
    from os import PathLike

    from sla_ray.report.frames import Run


def load(folder: "str | PathLike[str]") -> "Run":
    """A run as it stands now, finished or not. It needs no Ray."""
    from sla_ray.report.frames import Run

    return Run(folder)
