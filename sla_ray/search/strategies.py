"""The strategies by name."""

from sla_ray.search.ablations import NoAssignments, NoIsolation, NoReconstruction, Stateful
from sla_ray.search.sla import Sla
from sla_ray.search.solo import FullHistory, React

STRATEGIES: dict[str, type[Sla]] = {
    "sla": Sla,
    "react": React,
    "full_history": FullHistory,
    "no_reconstruction": NoReconstruction,
    "no_isolation": NoIsolation,
    "no_assignments": NoAssignments,
    "stateful": Stateful,
}
