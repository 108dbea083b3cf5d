"""Reads a provider's reply through the meter, and raises `Fault` if it is not a whole one."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import aiohttp

from sla_ray.gateway.faults import Fault, Kind, reply_fault
from sla_ray.gateway.meter import EventBuffer, Meter
from sla_ray.gateway.wire import MAX_BYTES, parse

LINGER_SECONDS = 0.1


async def read_events(response: aiohttp.ClientResponse, meter: Meter) -> AsyncIterator[bytes]:
    """Whole events, as soon as they arrive. The meter has read each by the time it is yielded."""
    buffer, started = EventBuffer(), False
    while not meter.ended:
        chunk = await response.content.readany()
        events = buffer.feed(chunk or b"\n\n")
        meter.read_events(events)
        if not started:
            _raise_providers_error(meter)
        if not chunk:
            meter.read_end_of_stream()
        if len(buffer.unfinished) > MAX_BYTES or not (chunk or meter.ended):
            raise Fault(Kind.PASSING, "sent an unfinished stream", billable=True)
        if events:
            started = True
            yield events
    with suppress(aiohttp.ClientError, TimeoutError):  # a connection is reused only if it was read to its end
        async with asyncio.timeout(LINGER_SECONDS):
            await response.content.wait_eof()


async def read_whole(response: aiohttp.ClientResponse, meter: Meter) -> bytes:
    body = await _read(response)
    if not (reply := parse(body)):
        is_json = response.content_type == "application/json"
        raise Fault(Kind.MISROUTED, f"answered with {response.content_type}, not a model's reply", billable=is_json)
    meter.read_whole(reply)
    _raise_providers_error(meter)
    return body


async def read_error(response: aiohttp.ClientResponse) -> bytes:
    try:
        return await _read(response)
    except (aiohttp.ClientError, TimeoutError):
        return b""  # the status says enough


def _raise_providers_error(meter: Meter) -> None:
    """While the agent has seen nothing, an error under status 200 can be handled like any other."""
    if meter.error and (fault := reply_fault(meter.error)).kind is not Kind.REQUEST:
        raise fault


async def _read(response: aiohttp.ClientResponse) -> bytes:
    try:
        return await response.content.readexactly(MAX_BYTES)
    except asyncio.IncompleteReadError as whole:
        return whole.partial
