"""The built-in agent: a shell, a reader and an editor, for any model behind the gateway."""

from sla_ray.agents.api.loop import act

__all__ = ["act"]
