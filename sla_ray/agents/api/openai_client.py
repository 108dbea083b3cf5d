"""OpenAI's library, pointed at the gateway."""

import httpx2
import openai

from sla_ray.agents.agent import ModelAccess


def openai_client(access: ModelAccess, http: httpx2.AsyncClient) -> openai.AsyncOpenAI:
    return openai.AsyncOpenAI(
        base_url=f"{access.url}/v1", api_key=access.token, http_client=http, max_retries=0, timeout=None
    )
