"""The time that the gateway adds to a streamed request: python -m experiments.benchmarks.gateway_latency

Requests to the scripted model alternate between going direct and going through the gateway, so both see the same load.
"""

import argparse
import asyncio
import statistics
import time

import aiohttp
import orjson
from aiohttp import test_utils, web

from sla_ray.gateway.route import Route, Usage
from sla_ray.gateway.server import Gateway
from sla_ray.gateway.wire import Api
from tests.scripted_model import KEY, Say, ScriptedModel

MODELS = {Api.MESSAGES: "claude-opus-5-5", Api.RESPONSES: "gpt-5.5", Api.CHAT: "gpt-5.5"}
TURN = 'def f(x):\n    return x + len("some source code")\n' * 40  # 2 KB
TURNS = (2, 92, 460)
WARM_UP = 10
LAST_EVENTS = b'data: {"usage": {"prompt_tokens": 1, "completion_tokens": 1}}\n\ndata: [DONE]\n\n'


class OpenLedger:
    """Admits everything, so that only the gateway is measured."""

    def admit(self, call: int, estimate: Usage) -> int:
        return 0

    def settle(self, request: int, usage: Usage | None) -> None:
        assert usage and not usage.estimated

    def halt(self, reason: str) -> None:
        raise RuntimeError(reason)


def conversation(api: Api, turns: int) -> bytes:
    field, kind = ("input", "input_text") if api is Api.RESPONSES else ("messages", "text")
    messages = [{"role": "user", "content": [{"type": kind, "text": TURN}]}] * turns
    options = {"stream_options": {"include_usage": True}} if api is Api.CHAT else {}
    return orjson.dumps({"model": MODELS[api], "stream": True, field: messages} | options)


async def milliseconds(client: aiohttp.ClientSession, url: str, key: str, body: bytes) -> float:
    start = time.perf_counter()
    async with client.post(url, data=body, headers={"authorization": f"Bearer {key}"}) as response:
        await response.read()
    return (time.perf_counter() - start) * 1e3


async def compare(api: Api, body: bytes, requests: int) -> tuple[float, float]:
    """Median milliseconds to the reply's last byte: direct, and through the gateway."""
    direct, relayed = [], []
    with ScriptedModel(lambda request: Say("A short answer. " * 40)) as model:
        route = Route(api.provider, MODELS[api], model.url, KEY)
        async with (
            aiohttp.ClientSession(raise_for_status=True) as client,
            Gateway(OpenLedger()) as gateway,
            gateway.session(0, route) as session,
        ):
            through = f"http://127.0.0.1:{gateway.port}"
            for _ in range(WARM_UP + requests):
                direct.append(await milliseconds(client, f"{model.url}/v1/{api}", KEY, body))
                relayed.append(await milliseconds(client, f"{through}/v1/{api}", session.token, body))
                model.requests.clear()
    return statistics.median(direct[WARM_UP:]), statistics.median(relayed[WARM_UP:])


async def event_delays(events: int) -> tuple[float, float]:
    """Median milliseconds that one event takes: direct, and through the gateway.

    The provider sends each only once the last has arrived, so a gateway that held any back would time out.
    """
    arrived: asyncio.Queue[float] = asyncio.Queue()
    delays: list[float] = []

    async def provide(request: web.Request) -> web.StreamResponse:
        await (response := web.StreamResponse(headers={"content-type": "text/event-stream"})).prepare(request)
        for _ in range(events):
            sent = time.perf_counter()
            await response.write(b'data: {"choices": [{"delta": {"content": "word"}}]}\n\n')
            delays.append((await arrived.get() - sent) * 1e3)
        await response.write(LAST_EVENTS)
        return response

    async with (
        test_utils.RawTestServer(provide) as provider,
        aiohttp.ClientSession(raise_for_status=True, timeout=aiohttp.ClientTimeout(sock_read=10)) as client,
        Gateway(OpenLedger()) as gateway,
        gateway.session(0, Route("openai", MODELS[Api.CHAT], str(provider.make_url("/")), KEY)) as session,
    ):
        for port in (provider.port, gateway.port):
            url, headers = f"http://127.0.0.1:{port}/v1/{Api.CHAT}", {"authorization": f"Bearer {session.token}"}
            async with client.post(url, data=conversation(Api.CHAT, 1), headers=headers) as response:
                for _ in range(events):
                    await response.content.readuntil(b"\n\n")
                    arrived.put_nowait(time.perf_counter())
                await response.read()
    return statistics.median(delays[:events]), statistics.median(delays[events:])


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=200, help="timed pairs a row")
    requests = parser.parse_args().requests
    print("| API | Request | Direct | Through the gateway | Added | Ratio |\n|---|---|---|---|---|---|")
    for api in Api:
        for turns in TURNS:
            body = conversation(api, turns)
            direct, relayed = await compare(api, body, requests)
            times = " | ".join(f"{value:.2f} ms" for value in (direct, relayed, relayed - direct))
            print(f"| {api} | {len(body) / 1000:,.0f} KB | {times} | {relayed / direct:.1f}x |")
    direct, relayed = await event_delays(requests)
    print(f"\nOne event, sent in lock step: {direct:.2f} ms direct, {relayed:.2f} ms through the gateway.")


if __name__ == "__main__":
    asyncio.run(main())
