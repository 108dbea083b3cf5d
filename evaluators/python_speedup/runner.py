"""Runs in the candidate's sandbox, so nothing here is trusted: it imports, says so, and answers one log."""

import json
import os


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # The candidate's own prints must not mix with the answer.
    from report import build_report

    print("ready", file=answers, flush=True)
    with os.fdopen(3, "rb") as question:
        log = question.read().decode()
    print(json.dumps(build_report(log)), file=answers, flush=True)


if __name__ == "__main__":
    main()
