"""Runs inside a candidate's sandbox: calls FILE's FUNCTION on the JSON arguments from stdin, and prints the result."""

import importlib.util
import json
import os
import sys


def main(file: str, function: str) -> None:
    result_stream = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # The candidate's own prints must not mix with the result.
    folder, name = os.path.split(file.removesuffix(".py"))
    sys.path.insert(0, folder)
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader, f"{file} is not a Python file"
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    result = getattr(module, function)(*json.load(sys.stdin))
    with result_stream:
        result_stream.write(json.dumps(result, default=lambda array: array.tolist()))


if __name__ == "__main__":
    main(*sys.argv[1:])
