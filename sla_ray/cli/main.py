"""Point coding agents at an optimisation problem, and leave them to it.

usage: python -m sla_ray [COMMAND] [KEY=VALUE ...]

  +task=NAME | task_dir=FOLDER [KEY=VALUE ...]     start a search
  resume RUN [KEY=VALUE ...]                       go on with one, for example under a larger budget
  eval +task=NAME [candidate=PATH]                 score a file or folder; by default, the seed
  doctor                                           show what this host can do, and what its sandbox guarantees

  agent=codex|claude|command|tuner   agent.model=NAME   workers=3   run_dir=FOLDER
  budget.usd=  budget.tokens=  budget.hours=  budget.trials=  budget.target=

examples:
  python -m sla_ray +task=circle_packing
  python -m sla_ray +task=vliw agent=claude budget.usd=20

docs/settings.md lists every key."""

import importlib
import sys

from sla_ray.errors import UserError, nearest

# Each is imported only when it is asked for, so that the quick ones stay quick.
COMMANDS = {
    "run": "search:start",
    "resume": "search:resume",
    "eval": "evaluate:evaluate",
    "doctor": "doctor:doctor",
}


def main() -> int:
    arguments = sys.argv[1:]
    if not arguments or {"-h", "--help", "help"} & set(arguments):
        print(__doc__)
        return 0 if arguments else 2
    name = "run" if "=" in arguments[0] else arguments.pop(0)
    try:
        if name not in COMMANDS:
            raise UserError(f"There is no command '{name}'. {nearest(name, COMMANDS)}")
        module, function = COMMANDS[name].split(":")
        return getattr(importlib.import_module(f"sla_ray.cli.{module}"), function)(arguments)
    except (UserError, OSError) as error:
        from sla_ray.report.words import printable

        print(f"error: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
