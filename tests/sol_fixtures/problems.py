"""A small problem in the SOL-ExecBench format, and arbitrary JSON for the parsers."""

import json

from hypothesis import strategies as st

JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "ok", "rows", "var", "a.py::f"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["type", "shape", "x"]), inner),
    max_leaves=6,
)
DEFINITION = {
    "axes": {
        "rows": {"type": "var"},
        "half": {"type": "const", "value": 4},
        "width": {"type": "expr", "expression": "2 * half"},
    },
    "inputs": {
        "x": {"shape": ["rows", "width"], "dtype": "float32"},
        "weight": {"shape": ["8", "width"], "dtype": "float32"},
        "scale": {"shape": None, "dtype": "float32"},
    },
    "outputs": {
        "y": {"shape": ["rows", "8"], "dtype": "float32"},
        "signs": {"shape": ["rows", "width"], "dtype": "bool"},
    },
    "reference": "def run(x, weight, scale):\n    return {'signs': x > 0, 'y': x @ weight.T * scale}\n",
}


def write_problem(folder, weight=None, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "definition.json").write_text(json.dumps({"name": folder.name, **DEFINITION, **changes}))
    inputs = {
        "x": {"type": "random"},
        "weight": weight or {"type": "random"},
        "scale": {"type": "scalar", "value": 0.5},
    }
    (folder / "workload.jsonl").write_text(json.dumps({"uuid": "only", "axes": {"rows": 16}, "inputs": inputs}) + "\n")
    return folder
