"""A traffic report from a shop's access log."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

SESSION_GAP = timedelta(minutes=30)


def parse_line(line: str) -> dict[str, Any] | None:
    fields = line.split(" ")
    if line.startswith("#") or len(fields) != 6 or not fields[5].isdigit():
        return None
    return {
        "time": datetime.strptime(fields[0], "%Y-%m-%dT%H:%M:%S%z").astimezone(UTC),
        "user": fields[1],
        "method": fields[2],
        "route": route_of(fields[3]),
        "status": int(fields[4]),
        "milliseconds": int(fields[5]),
    }


def route_of(url: str) -> str:
    """/Product/8812/?ref=mail becomes /product/:id."""
    parts = [part for part in url.split("?")[0].lower().split("/") if part]
    return "/" + "/".join(":id" if re.fullmatch(r"[0-9]+", part) else part for part in parts)


def percentile(values: list[int], percent: int) -> int:
    return sorted(values)[(len(values) - 1) * percent // 100]


def summarise_routes(requests: list[dict[str, Any]]) -> dict[str, Any]:
    summary = {}
    for name in {f"{request['method']} {request['route']}" for request in requests}:
        matching = [request for request in requests if f"{request['method']} {request['route']}" == name]
        durations = [request["milliseconds"] for request in matching]
        summary[name] = {
            "requests": len(matching),
            "errors": len([request for request in matching if request["status"] >= 500]),
            "users": len({request["user"] for request in matching}),
            "median": percentile(durations, 50),
            "p95": percentile(durations, 95),
        }
    return summary


def split_sessions(requests: list[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    sessions: list[list[dict[str, Any]]] = []
    for request in sorted(requests, key=lambda request: (request["user"], request["time"])):
        last = sessions[-1][-1] if sessions else None
        if last is None or last["user"] != request["user"] or request["time"] - last["time"] > SESSION_GAP:
            sessions.append([])
        sessions[-1].append(request)
    return sessions


def is_purchase(request: dict[str, Any]) -> bool:
    return request["method"] == "POST" and request["route"] == "/checkout" and request["status"] < 400


def commonest_steps(sessions: list[list[dict[str, Any]]]) -> list[list[Any]]:
    steps = []
    for session in sessions:
        for index in range(1, len(session)):
            steps.append(f"{session[index - 1]['route']} > {session[index]['route']}")
    ranked = sorted(set(steps), key=lambda step: (-steps.count(step), step))
    return [[step, steps.count(step)] for step in ranked[:10]]


def build_report(log: str) -> dict[str, Any]:
    lines = [line for line in log.split("\n") if line]
    parsed = [parse_line(line) for line in dict.fromkeys(lines)]  # A repeated line was delivered twice.
    requests = [request for request in parsed if request is not None]
    sessions = split_sessions(requests)
    lengths = [int((session[-1]["time"] - session[0]["time"]).total_seconds()) for session in sessions]
    hours = [request["time"].strftime("%Y-%m-%d %H") for request in requests]
    return {
        "requests": len(requests),
        "skipped": len(lines) - len(requests),
        "routes": summarise_routes(requests),
        "by_hour": {hour: hours.count(hour) for hour in set(hours)},
        "sessions": len(sessions),
        "median_session_seconds": percentile(lengths, 50) if lengths else None,
        "purchasing_sessions": len([session for session in sessions if any(map(is_purchase, session))]),
        "commonest_steps": commonest_steps(sessions),
    }
