"""Scores ./solution.json, or lists the instances that it leaves open."""

import argparse

from . import catalog, unsolved
from .instances import Instance
from .submission import SOLUTION, check_file


def summary(instance: Instance) -> str:
    matrix, secret, error = instance.matrix, instance.secret, instance.error
    return (
        f"{instance.instance_id} n={instance.n} m={instance.m} q={instance.q}"
        f" A={matrix.kind}{list(matrix.alphabet) or ''} row_weight={matrix.row_weight or instance.n}"
        f" s={list(secret.alphabet) or secret.kind} s_weight={secret.min_nonzero}..{secret.max_nonzero}"
        f" e_abs<={error.max_abs} e_weight<={instance.m if error.max_nonzero is None else error.max_nonzero}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m lwe", description=__doc__)
    parser.add_argument("action", nargs="?", choices=("check", "unsolved"), default="check")
    if parser.parse_args().action == "unsolved":
        print(*map(summary, unsolved()), sep="\n")
    else:
        print(check_file(catalog(), SOLUTION))


if __name__ == "__main__":
    main()
