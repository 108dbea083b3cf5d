"""The form of the Advisor's answer, as a strict JSON schema."""

from sla_ray.gateway.wire import Json
from sla_ray.state.calls import Prompt

READ_REQUEST = '{"read"'


def advice_schema(prompt: Prompt) -> Json | None:
    """None where the Advisor may ask for a page of the record instead, which the schema would rule out."""
    if READ_REQUEST in prompt.situation:
        return None
    text = {"type": "string"}
    assignment = _record(lane={"type": "integer"}, direction=text, proposal=text, tuner={"type": "boolean"})
    return _record(assignments={"type": "array", "items": assignment})


def _record(**fields: Json) -> Json:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
