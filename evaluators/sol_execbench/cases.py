"""A workload made runnable: fresh inputs, the reference's outputs, and where both lie in the arena."""

import functools
import runpy
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from sla_ray.tasks.sol_execbench.tools.sol_runner.arena import Slot
from sla_ray.tasks.sol_execbench.tools.sol_runner.outputs import as_tensors

from .compare import identical, mismatch
from .formats import Problem, ScalarInput, StoredInput, Workload
from .inputs import random_tensor

ALIGNMENT = 256


class Case:
    def __init__(self, problem: Problem, workload: Workload, reference: dict[str, Any], device: str) -> None:
        self.workload, self.device = workload, device
        self._definition, self._axes, self._reference = problem.definition, problem.axes_of(workload), reference
        self._dtypes = {name: getattr(torch, spec.dtype) for name, spec in self._definition.outputs.items()}
        self._survey()

    def draw(self) -> dict[str, Any]:
        """New inputs by name, from a seed that is used once and kept nowhere."""
        torch.default_generator.manual_seed(secrets.randbits(63))
        if self.device == "cuda":
            torch.cuda.manual_seed(secrets.randbits(63))
        custom = {}
        if entry_point := self._definition.custom_inputs_entrypoint:
            scalars = {name: each.value for name, each in self.workload.inputs.items() if isinstance(each, ScalarInput)}
            custom = self._reference[entry_point](self._axes | scalars, torch.device(self.device))
        return {name: self._input(name, custom) for name in self._definition.inputs}

    def expect(self, inputs: dict[str, Any]) -> dict[str, torch.Tensor]:
        outputs = as_tensors(self._reference["run"](*inputs.values()), self._dtypes, self.device)
        return {name: output.detach().to(self.device) for name, output in zip(self._dtypes, outputs, strict=True)}

    def _input(self, name: str, custom: dict[str, Any]) -> Any:
        source, spec = self.workload.inputs.get(name), self._definition.inputs[name]
        if isinstance(source, ScalarInput):
            return source.value
        if isinstance(source, StoredInput):
            return _stored_tensor(source.path, source.tensor_key).to(self.device, copy=True)
        if source and source.type == "custom":
            return custom[name].to(self.device) if isinstance(custom[name], torch.Tensor) else custom[name]
        dtype = getattr(torch, spec.dtype)
        tensor = random_tensor(name, spec.description or "", spec.sizes(self._axes), dtype, self.device)
        if spec.shape is None:
            return tensor.item()
        return tensor.softmax(-1) if (self._definition.op_type, name) == ("sampling", "probs") else tensor

    def _survey(self) -> None:
        """Run the reference once. As upstream, its outputs settle the shapes and dtypes, whatever is declared."""
        inputs = self.draw()
        tensors = {name: value for name, value in inputs.items() if isinstance(value, torch.Tensor)}
        originals = {name: tensor.clone() for name, tensor in tensors.items()}
        outputs = self.expect(inputs)
        for name, output in outputs.items():
            if fault := mismatch(output, output, self.workload.tolerance, exact_integers=True):
                raise ValueError(f"On workload {self.workload.label}, {name} {fault}.")
        self.read_only = [name for name, tensor in tensors.items() if identical(tensor, originals[name])]
        dense = [torch.empty_like(tensor, device="meta") for tensor in tensors.values()]
        slots, self.size = _lay_out([*dense, *(output.to("meta").contiguous() for output in outputs.values())])
        self.input_slots = dict(zip(tensors, slots[: len(tensors)], strict=True))
        self.output_slots = dict(zip(outputs, slots[len(tensors) :], strict=True))


def load_cases(problem: Problem, device: str, scratch: Path) -> list[Case]:
    """The reference is run from a file in `scratch`, since Triton reads the source of its kernels."""
    (path := scratch / "reference.py").write_text(problem.definition.reference, encoding="utf-8")
    reference = runpy.run_path(str(path))
    return [Case(problem, workload, reference, device) for workload in problem.workloads]


def _lay_out(tensors: Iterable[torch.Tensor]) -> tuple[list[Slot], int]:
    slots, offset = [], 0
    for tensor in tensors:
        dtype = str(tensor.dtype).removeprefix("torch.")
        slots.append(Slot(dtype, list(tensor.shape), tensor.stride(), offset, tensor.nbytes))
        offset += tensor.nbytes + -tensor.nbytes % ALIGNMENT
    return slots, offset


@functools.lru_cache(maxsize=32)
def _stored_tensor(path: str, key: str) -> torch.Tensor:
    from safetensors import safe_open

    with safe_open(path, framework="pt") as file:
        return file.get_tensor(key)
