"""A whole run against a real model. Opt in by naming llama.cpp's server and a GGUF file:

SLA_LLAMA_SERVER=.../llama-server SLA_LLAMA_MODEL=SmolLM2-135M-Instruct.gguf pytest tests/test_api_llama.py
"""

import contextlib
import os
import re
import socket
import subprocess

import httpx2
import pytest

import sla_ray
from tests.support import cli, toy_task, wait_for

SERVER, MODEL = os.environ.get("SLA_LLAMA_SERVER"), os.environ.get("SLA_LLAMA_MODEL")

pytestmark = pytest.mark.skipif(not (SERVER and MODEL), reason="SLA_LLAMA_SERVER and SLA_LLAMA_MODEL are not set")


@pytest.fixture
def server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --offline --metrics --threads 1 --parallel 1 --ctx-size 4096 --seed 1"
    with (
        (tmp_path / "server.log").open("w") as log,
        subprocess.Popen([SERVER, "--model", MODEL, *options.split()], env={}, stdout=log, stderr=log) as process,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):

        def is_up():
            assert process.poll() is None, (tmp_path / "server.log").read_text()
            with contextlib.suppress(httpx2.ConnectError):
                return client.get("/health").is_success

        try:
            wait_for(is_up)
            yield client
        finally:
            process.kill()


def test_a_run_survives_a_tiny_model_and_counts_as_the_server_does(server, tmp_path):
    arguments = ["agent=api", "agent.model=smol", f"agent.base_url={server.base_url}", "workers=1", "run_dir=run"]
    arguments += ["agent.max_steps=3", "agent.output_tokens=200", "agent.context_tokens=3500", "budget.trials=3"]
    cli(f"task_dir={toy_task(tmp_path / 'task')}", *arguments, cwd=tmp_path)
    run = sla_ray.load(tmp_path / "run")
    counted = dict(re.findall(r"^llamacpp:(\w+) (\d+)$", server.get("/metrics").text, re.MULTILINE))
    assert len(run.trials) == 3 and set(run.usage.role) == {"advisor", "worker"} and not run.usage.estimated.any()
    assert run.usage.input_tokens.sum() == int(counted["prompt_tokens_total"])  # It counts what it had not cached.
    assert run.usage.output_tokens.sum() == int(counted["tokens_predicted_total"])
    assert run.usage.cached_tokens.sum() > 0
