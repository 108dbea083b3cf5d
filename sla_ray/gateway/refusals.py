"""The gateway's own error replies, in a shape that both providers' clients read."""

from aiohttp import web

from sla_ray.gateway.wire import Api


def refusal(status: int, kind: str, message: str) -> web.Response:
    error = {"type": kind, "code": kind, "message": message}
    return web.json_response({"type": "error", "error": error}, status=status, headers={"x-should-retry": "false"})


def stop_now(api: Api) -> web.Response:
    """The answer that each CLI gives up on without a retry. It says nothing of the budget's size."""
    status, kind = (402, "billing_error") if api is Api.MESSAGES else (429, "insufficient_quota")
    return refusal(status, kind, "No more model calls are available. Stop now.")
