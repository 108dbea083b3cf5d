"""Point coding agents at an optimisation problem, and leave them to it.

usage: python -m sla_ray [COMMAND] [KEY=VALUE ...]

  +task=NAME | task_dir=FOLDER             start a search
  -m +task=NAME workers=1,3,7              one for each value; or -m +experiment=NAME
  init REPO editable= test= benchmark=     make a task of your own repository
  eval +task=NAME [candidate=PATH]         score a file or folder; by default, the seed
  status RUN                               see how it is going
  show RUN [TRIAL] [diff|prompt|feedback|transcript]
  steer RUN "text" | workers= | budget.*=  advise a running search, or change it
  stop RUN                                 stop it cleanly
  resume RUN                               go on, for example with budget.usd=+10
  fork RUN at=0.2 | trial=N                go on from an earlier point, in a new folder
  report RUN [RUN ...]                     write an HTML page
  export RUN [branch= | patch= | folder=]  take the winner out
  doctor                                   show what this host's sandbox guarantees

  agent=codex|claude|api|command|tuner   agent.model=NAME   workers=3   run_dir=FOLDER
  budget.usd=  budget.tokens=  budget.hours=  budget.trials=  budget.target=

examples:
  python -m sla_ray +task=circle_packing
  python -m sla_ray +task=vliw agent=claude budget.usd=20

docs/settings.md lists every key."""

import contextlib
import importlib
import sys

from sla_ray.errors import UserError, nearest

# Each is imported only when it is asked for, so that the quick ones stay quick.
COMMANDS = {
    "run": "search:start",
    "resume": "search:resume",
    "fork": "search:fork",
    "-m": "sweep:sweep",
    "init": "init:init",
    "status": "watch:status",
    "show": "watch:show",
    "steer": "steer:steer",
    "stop": "steer:stop",
    "report": "report:report",
    "export": "export:export",
    "eval": "evaluate:evaluate",
    "doctor": "doctor:doctor",
}


def main() -> int:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    arguments = sys.argv[1:]
    if not arguments or arguments[0] == "help" or {"-h", "--help"} & set(arguments):
        print(__doc__)
        return 0 if arguments else 2
    if {"-m", "--multirun"} & set(arguments) or any(word.lstrip("+").startswith("experiment=") for word in arguments):
        name, arguments = "-m", [word for word in arguments if word not in ("-m", "--multirun", "run")]
    else:
        name = "run" if "=" in arguments[0] else arguments.pop(0)
    try:
        if name not in COMMANDS:
            raise UserError(f"There is no command '{name}'. {nearest(name, COMMANDS)}")
        module, function = COMMANDS[name].split(":")
        with contextlib.ExitStack() as stack:
            if module in ("search", "sweep"):
                stack.enter_context(importlib.import_module("sla_ray.cluster.connection").head_start())
            return getattr(importlib.import_module(f"sla_ray.cli.{module}"), function)(arguments)
    except (UserError, OSError) as error:
        from sla_ray.report.words import printable

        print(f"error: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
