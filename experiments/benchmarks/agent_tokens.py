"""Input tokens of one 30-step trial under each agent: python -m experiments.benchmarks.agent_tokens

Whole runs of `circle_packing` through the command line. A scripted model gives every agent the same 30 shell commands,
which really run: it reads, writes a solver, debugs it and tunes it. It does no reasoning, and never reads again
what an agent has dropped. Requests are counted as the model's server receives them, with a real tokenizer.
"""

import argparse
import itertools
import json
import os
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import sla_ray
from sla_ray.agents.programs import find_program
from tests.scripted_model import KEY, Reply, Request, Say, ScriptedModel, Shell
from tests.support import cli, go_offline

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROPOSAL = (
    "Replace the soft-circle relaxation with SLSQP over centres and radii, with analytic Jacobians and several starts. "
    "Expect about 2.6. The result must stay exactly valid. Refuted if the solver stalls below 2.5."
)
SOLVER = """import numpy as np
from scipy.optimize import minimize

COUNT = 26
STARTS = 1
ITERATIONS = 20
FIRST, SECOND = np.triu_indices(COUNT, 1)


def split(state):
    return state[: 2 * COUNT].reshape(COUNT, 2), state[2 * COUNT :]


def slack(state):
    centers, radii = split(state)
    apart = np.linalg.norm(centers[FIRST] - centers[SECOND], axis=1) - radii[FIRST] - radii[SECOND]
    return np.concatenate([apart, (centers - radii[:, None]).ravel(), (1 - centers - radii[:, None]).ravel()])


def jacobian(state):
    centers, _ = split(state)
    offset = centers[FIRST] - centers[SECOND]
    unit = offset / np.linalg.norm(offset, axis=1, keepdims=True)
    pairs, rows = np.zeros((len(FIRST), 3 * COUNT)), np.arange(len(FIRST))
    for axis in (0, 1):
        pairs[rows, 2 * FIRST + axis], pairs[rows, 2 * SECOND + axis] = unit[:, axis], unit[:, axis]
    pairs[rows, 2 * COUNT + FIRST] = pairs[rows, 2 * COUNT + SECOND] = -1
    moves, grows = np.eye(2 * COUNT), np.repeat(np.eye(COUNT), 2, axis=0)
    return np.vstack([pairs, np.hstack([moves, -grows]), np.hstack([-moves, -grows])])


def solve(seed):
    start = np.concatenate([np.random.default_rng(seed).uniform(0.1, 0.9, 2 * COUNT), np.full(COUNT, 0.02)])
    gradient = np.concatenate([np.zeros(2 * COUNT), -np.ones(COUNT)])
    return minimize(
        lambda state: gradient @ state,
        start,
        jac=lambda state: gradient,
        method="SLSQP",
        bounds=[(0, 1)] * (3 * COUNT),
        constraints={"type": "ineq", "fun": slack, "jac": jacobian},
        options={"maxiter": ITERATIONS},
    )


def run_packing():
    best = min((solve(seed) for seed in range(STARTS)), key=lambda result: result.fun)
    return split(best.x)
"""
CHECK = "python -m check_packing"
PROBE = "python -c 'from packing import *\n{}'"


def replace(old: str, new: str) -> str:
    script = f"path = Path('packing.py')\npath.write_text(path.read_text().replace({old!r}, {new!r}))"
    return f"python - <<'EOF'\nfrom pathlib import Path\n{script}\nEOF"


STEPS = (
    "ls -la . $SLA_TOOLS",
    "cat packing.py",
    CHECK,
    "cat $SLA_TOOLS/check_packing.py",
    PROBE.format("for center, radius in zip(*run_packing()): print(center, radius)"),
    "python -m pydoc scipy.optimize.minimize | sed -n 1,150p",
    f"cat > packing.py <<'EOF'\n{SOLVER}EOF",
    CHECK,
    PROBE.format("print(solve(0))"),
    PROBE.format(
        "from scipy.optimize import approx_fprime\nstate = np.random.default_rng(0).random(78)\n"
        "print(np.argwhere(abs(approx_fprime(state, slack) - jacobian(state)) > 1e-4)[:40].tolist())"
    ),
    replace("= unit[:, axis], unit[:, axis]", "= unit[:, axis], -unit[:, axis]"),
    CHECK,
    PROBE.format("print(np.sort(slack(solve(0).x))[:60])"),
    replace(
        "    return split(best.x)",
        "    centers, radii = split(best.x)\n"
        "    return centers, np.maximum(radii + min(0, slack(best.x).min()) - 1e-14, 0)",
    ),
    CHECK,
    "sla-check",
    f'for n in 40 80 160; do sed -i "s/^ITERATIONS = .*/ITERATIONS = $n/" packing.py; {CHECK}; done',
    'python -c \'from scipy.optimize import show_options; show_options("minimize", "SLSQP")\'',
    replace('{"maxiter": ITERATIONS}', '{"maxiter": ITERATIONS, "ftol": 1e-12}'),
    PROBE.format("for seed in range(8): result = solve(seed); print(seed, -result.fun, result.nit, result.message)"),
    replace("STARTS = 1", "STARTS = 6"),
    f"time {CHECK}",
    "python -m cProfile -s cumtime -m check_packing | head -40",
    PROBE.format("for center, radius in zip(*run_packing()): print(center, radius)"),
    "sed -n 32,52p packing.py",
    replace("STARTS = 6", "STARTS = 6  # knob: 1..200 log"),
    PROBE.format("print(np.sort(run_packing()[1]))"),
    "cat packing.py",
    CHECK,
    "sla-check",
)


def stock_agents() -> dict[str, list[str]]:
    """Each CLI with its default prompt, tools and features: only the model, the gateway and unattended use are set."""
    codex, claude = (shlex.quote(str(find_program(name, None).executable)) for name in ("codex", "claude"))
    provider = r"model_providers.sla={name=\"sla\",env_key=\"OPENAI_API_KEY\",base_url=\"$OPENAI_BASE_URL\"}"
    codex += f' exec --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox -c "{provider}"'
    commands = {
        "Stock Codex": (f"{codex} -c model_provider=sla -m $SLA_MODEL -", GPT),
        "Stock Claude Code": (f"{claude} --print --dangerously-skip-permissions --model $SLA_MODEL", CLAUDE),
    }
    return {name: ["agent=command", f"agent.command={line}", model] for name, (line, model) in commands.items()}


GPT, CLAUDE = "agent.model=gpt-5.5", "agent.model=claude-opus-5-5"
OUR_AGENTS = {
    "codex, stock prompts": ["agent=codex", "agent.prompts=stock"],
    "claude, stock prompts": ["agent=claude", "agent.prompts=stock"],
    "codex": ["agent=codex"],
    "claude": ["agent=claude"],
    "api, Responses": ["agent=api", GPT],
    "api, Messages": ["agent=api", CLAUDE],
    "api, Chat": ["agent=api", "agent.model=local"],
}
NOT_READ = {"id", "call_id", "tool_use_id", "tool_call_id", "type", "status", "cache_control"}


class Recording(NamedTuple):
    advisor: list[Request]
    trials: list[list[Request]]


def record(arguments: list[str], trials: int) -> Recording:
    recording = Recording([], [[]])

    def script(request: Request) -> Reply:
        if "You are the Advisor" in request.text:
            recording.advisor.append(request)
            tag = f"slsqp-{len(recording.advisor)}"  # So that trials share no more than real ones do.
            return Say(json.dumps({"assignments": [{"lane": 0, "direction": tag, "proposal": PROPOSAL}]}))
        (trial := recording.trials[-1]).append(request)
        if len(trial) <= len(STEPS):
            return Shell(STEPS[len(trial) - 1])
        recording.trials.append([])
        return Say("Replaced the relaxation with multi-start SLSQP.")

    with tempfile.TemporaryDirectory() as folder, ScriptedModel(script) as model:
        options = [
            f"agent.base_url={model.url}",
            "workers=1",
            "task.env.OPENBLAS_NUM_THREADS='1'",
            f"budget.trials={trials}",
            "run_dir=run",
        ]
        options += ["schedule=barrier", "trials_per_epoch=1"]
        keys = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
        cli("+task=circle_packing", *arguments, *options, cwd=folder, env=keys, timeout=1200)
        assert sla_ray.load(Path(folder, "run")).best.score > 2.5, "The steps did not all run."
    return Recording(recording.advisor, recording.trials[:-1])


def prompt_of(request: Request) -> str:
    """What the model reads, in the order that providers cache it: tools as JSON, then every message's text."""
    parts = [request.body.get(name) for name in ("system", "instructions", "messages", "input")]
    return "\n".join([json.dumps(request.body.get("tools", "")), *_texts(parts)])


def _texts(node: Any, key: str = "") -> Iterator[str]:
    if key in ("input", "arguments"):  # A tool call is an object in one API and JSON text in the others.
        yield json.dumps(node if isinstance(node, dict) else json.loads(node))
    elif isinstance(node, str):
        yield node
    elif isinstance(node, list):
        yield from itertools.chain.from_iterable(map(_texts, node))
    elif isinstance(node, dict):
        for name in sorted(node.keys() - NOT_READ, key=lambda name: (name != "role", name)):
            yield from _texts(node[name], name)


def repeated_share(prompts: list[list[int]]) -> float:
    """Of all tokens, those in the longest prefix that each prompt shares with any earlier one."""
    shared = (
        max((len(os.path.commonprefix([prompt, earlier])) for earlier in prompts[:index]), default=0)  # noqa: RUF071
        for index, prompt in enumerate(prompts)
    )
    return sum(shared) / sum(map(len, prompts))


def main() -> None:
    agents = stock_agents() | OUR_AGENTS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", nargs="+", choices=agents, default=agents, metavar="NAME")
    parser.add_argument("--trials", type=int, default=1, help="of each run; the table counts the first")
    parser.add_argument("--tokenizer", type=Path, help=f"a tokenizer.json (default: that of {TOKENIZER})")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="more settings for each run")
    options = parser.parse_args()
    file = options.tokenizer or hf_hub_download(TOKENIZER, "tokenizer.json")
    if not go_offline():
        raise SystemExit("Stock CLIs call home, so this needs a network namespace, which the host does not allow.")
    tokenizer = Tokenizer.from_file(str(file)).compile()
    given = len(
        tokenizer.encode((Path(__file__).parents[2] / "tasks/circle_packing/task.md").read_text() + PROPOSAL).ids
    )

    print("| Agent | Fixed overhead | Largest request | Input tokens of a trial | Repeated prefix over the run |")
    print("|---|---|---|---|---|")
    for name in options.agents:
        recording = record([*agents[name], *options.set], options.trials)
        requests = itertools.chain(*recording.trials, recording.advisor)
        prompts = [tokenizer.encode(prompt_of(request)).ids for request in requests]
        sizes = [len(prompt) for prompt in prompts[: len(STEPS) + 1]]
        row = f"{name} | {sizes[0] - given:,} | {max(sizes):,} | {sum(sizes):,} | {repeated_share(prompts):.1%}"
        print(f"| {row} |", flush=True)


if __name__ == "__main__":
    main()
