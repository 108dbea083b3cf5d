"""The three tools. Each class is both its arguments' schema and its action."""

import bisect
import contextlib
import hashlib
import itertools
import math
from typing import Annotated

import pydantic

from sla_ray.agents.api.conversation import ToolCall
from sla_ray.agents.api.dialect import given
from sla_ray.agents.api.shell import Shell, ToolError
from sla_ray.agents.api.wording import note, tool_description
from sla_ray.gateway.wire import Json
from sla_ray.state.records import clip

MAX_OUTPUT, MAX_READ = 6000, 16_000  # Characters.
# The command comes on standard input, because an argument's size is limited.
BASH = ("/bin/bash", "-c", 'exec 2>&1; eval "$(cat)"')

FilePath = Annotated[str, pydantic.Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]


class RunCommand(pydantic.BaseModel, extra="forbid"):
    command: str
    timeout_seconds: pydantic.PositiveInt = 300

    def run(self, shell: Shell) -> str:
        waits_for_evaluator = "sla-check" in self.command  # Whose queue the model cannot foresee.
        completed = shell.run(BASH, math.inf if waits_for_evaluator else self.timeout_seconds, self.command.encode())
        output = _capped(completed.stdout + completed.stderr, shell)
        ending = "" if completed.ok else note("ending", how=completed._replace(stdout=b"", stderr=b"").explain())
        return f"{output}\n{ending}".strip("\n")


class ReadFile(pydantic.BaseModel, extra="forbid"):
    path: FilePath
    start: pydantic.PositiveInt = 1
    end: pydantic.PositiveInt | None = None

    def run(self, shell: Shell) -> str:
        lines = shell.read(self.path).splitlines(keepends=True)
        if self.start > max(1, len(lines)):
            raise ToolError(note("past_the_end", total=len(lines)))
        wanted = lines[self.start - 1 : self.end and max(self.end, self.start)]
        shown = wanted[: bisect.bisect(list(itertools.accumulate(map(len, wanted))), MAX_READ) or 1]
        text = clip(b"".join(shown).decode(errors="replace"), MAX_READ)
        if len(shown) == len(lines):
            return text
        return text + note("more_lines", start=self.start, end=self.start + len(shown) - 1, total=len(lines))


class EditFile(pydantic.BaseModel, extra="forbid"):
    path: FilePath
    old: str = ""
    new: str

    def run(self, shell: Shell) -> str:
        old, new = self.old.encode(), self.new.encode()
        if old:
            data = shell.read(self.path)
            if (count := data.count(old)) != 1:
                raise ToolError(note("not_unique", count=count))
            new = data.replace(old, new)
        shell.write(self.path, new)
        return note("edited")


TOOLS: dict[str, type[RunCommand | ReadFile | EditFile]] = {"shell": RunCommand, "read": ReadFile, "edit": EditFile}


def declarations() -> list[Json]:
    return [
        {"name": name, "description": tool_description(name), "parameters": _lean(tool.model_json_schema())}
        for name, tool in TOOLS.items()
    ]


def parse_call(call: ToolCall) -> RunCommand | ReadFile | EditFile:
    if call.name not in TOOLS:
        raise ToolError(note("unknown_tool", name=clip(call.name, 80), names=", ".join(TOOLS)))
    try:
        return TOOLS[call.name].model_validate_json(call.arguments)
    except pydantic.ValidationError as error:
        problems = (": ".join([*map(str, problem["loc"]), problem["msg"]]) for problem in error.errors())
        raise ToolError(note("bad_arguments", problem=clip("; ".join(problems), 300))) from None


def _capped(output: bytes, shell: Shell) -> str:
    """Both ends of a long output. The whole goes to a file, so that the command need not run again."""
    text = output.decode(errors="replace")
    if len(text) <= MAX_OUTPUT:
        return text.rstrip()
    path = f"$TMPDIR/output-{hashlib.sha256(output).hexdigest()[:6]}"
    with contextlib.suppress(ToolError):
        shell.write(path, output)
    gap = note("output_cut", count=len(text) - MAX_OUTPUT, path=path)
    return f"{text[: MAX_OUTPUT // 2]}\n{gap}\n{text[-MAX_OUTPUT // 2 :].rstrip()}"


def _lean(schema: Json) -> Json:
    """Only types and defaults: every request repeats them, and small servers turn them into a grammar."""

    def lean(field: Json) -> Json:
        return given(type=field.get("anyOf", [field])[0]["type"], default=field.get("default"))

    properties = {name: lean(field) for name, field in schema["properties"].items()}
    return {"type": "object", "properties": properties, "required": schema["required"]}
