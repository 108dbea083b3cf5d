"""The evaluate command of the vliw task."""

import argparse
import os
import tempfile
from functools import partial

from sla_ray.evaluation import serve

from .scoring import evaluate


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m sla_ray.evaluators.vliw")
    parser.add_argument("--indices", action="store_true", help="check the final indices as well as the values")
    indices = parser.parse_args().indices
    os.environ["NUMBA_CACHE_DIR"] = os.environ.get("SLA_CACHE") or tempfile.gettempdir()
    from .compiled import compiled_runner  # Numba reads its environment when it is imported.

    serve(partial(evaluate, runner=compiled_runner(), indices=indices))


if __name__ == "__main__":
    main()
