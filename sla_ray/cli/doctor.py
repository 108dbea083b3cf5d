"""`doctor`: what holds on this host, found by trying it."""

import os
from importlib.metadata import version
from platform import python_version

from sla_ray.agents.programs import find_program
from sla_ray.cli.config import compose_config
from sla_ray.cli.resolve import resolve_settings
from sla_ray.errors import UserError
from sla_ray.report.terminal import say
from sla_ray.sandbox.engine import find_engine
from sla_ray.sandbox.guarantees import try_guarantees
from sla_ray.sandbox.host import fatal_hole, open_sandbox
from sla_ray.sandbox.policy import Policy
from sla_ray.sandbox.process import SandboxError
from sla_ray.sandbox.sandbox import Sandbox


def doctor(arguments: list[str]) -> int:
    settings = resolve_settings(compose_config(arguments)).sandbox
    say(f"sla_ray {version('sla_ray')}, Ray {version('ray')}, Python {python_version()}, Linux {os.uname().release}")
    with open_sandbox(settings.namespaces, allow_unsafe=True) as sandbox:
        say(f"\nSandbox: {sandbox.isolation}")
        try:
            guarantees = try_guarantees(sandbox)
        except SandboxError as error:
            raise UserError(f"The sandbox does not work: {error}") from None
        for guarantee, holds in guarantees.items():
            say(f"  {'yes' if holds else 'NO ':4} {guarantee}")
        if hole := fatal_hole(sandbox.isolation):
            say(f"Runs are refused on this host unless sandbox.allow_unsafe=true: {hole}")
        say("\nAgents:")
        for name, variable in (("codex", "OPENAI_API_KEY"), ("claude", "ANTHROPIC_API_KEY")):
            key = f"{variable} is {'set' if os.environ.get(variable) else 'not set'}."
            say(f"  {name}: {_try_program(sandbox, name)} {key}")
    say(f"\nContainer engine, for tasks that name an image: {find_engine() or 'none'}")
    say(f"\nGPUs: {', '.join(_gpus()) or 'none'}")
    return int(hole is not None)


def _try_program(sandbox: Sandbox, name: str) -> str:
    try:
        program = find_program(name, None)
    except UserError as error:
        return str(error)
    policy = Policy(sandbox.new_folder(name), read=program.read, path=program.path)
    with sandbox.start([str(program.executable), "--version"], policy.plus(read=[policy.cwd])) as process:
        completed = process.communicate(timeout=60)
    return f"{completed.stdout.decode().strip()} starts in the sandbox." if completed.ok else completed.explain(300)


def _gpus() -> list[str]:
    import pynvml

    try:
        pynvml.nvmlInit()
        devices = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        return [pynvml.nvmlDeviceGetName(device) for device in devices]
    except pynvml.NVMLError:
        return []
