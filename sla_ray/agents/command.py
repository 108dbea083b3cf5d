"""Any shell command as the agent."""

from sla_ray.agents.agent import Desk, reply_from
from sla_ray.state.calls import Call, Reply


def act(call: Call, desk: Desk) -> Reply:
    env: dict[str, str] = {"SLA_ROLE": call.role, "SLA_CALL": call.name}
    if call.role == "advisor":
        env["SLA_LANES"] = ",".join(map(str, call.lanes))
    if desk.model:
        env |= desk.model.environment | {"SLA_MODEL": desk.settings.model or ""}
    completed = desk.run(desk.settings.command or "", call.prompt.text.encode(), env)
    error = None if completed.ok else completed.explain()
    if error and any(sign in error for sign in ("No such file", "not found", "Permission denied", "cannot open")):
        error += "\nThe sandbox hides your files; list what the command needs in sandbox.read=[PATH]."
    return reply_from(completed, completed.stdout.decode(errors="replace"), error)
