"""SOL-ExecBench's definition and workload formats. Unknown keys are ignored, as they are upstream."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, NonNegativeInt, field_validator, model_validator

ITEM_BYTES = {
    **dict.fromkeys(["float64", "int64"], 8),
    **dict.fromkeys(["float32", "int32"], 4),
    **dict.fromkeys(["float16", "bfloat16", "int16"], 2),
    **dict.fromkeys(["float8_e4m3fn", "float8_e5m2", "float4_e2m1fn_x2", "int8", "uint8", "bool"], 1),
}
OPERATORS: dict[type[ast.AST], Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,  # Overflows at once, where an integer power would run for hours.
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}

# Parquet gives an absent string as NaN or "".
Text = Annotated[str | None, BeforeValidator(lambda value: value if isinstance(value, str) and value else None)]


class ConstAxis(BaseModel):
    type: Literal["const"]
    value: NonNegativeInt


class VarAxis(BaseModel):
    type: Literal["var"]


class ExprAxis(BaseModel):
    type: Literal["expr"]
    expression: str


class TensorSpec(BaseModel):
    shape: list[str] | None  # None is a Python scalar.
    dtype: str
    description: Text = None

    @field_validator("dtype")
    @classmethod
    def torch_name(cls, dtype: str) -> str:
        dtype = "float4_e2m1fn_x2" if dtype == "float4_e2m1" else dtype
        if dtype not in ITEM_BYTES:
            raise ValueError(f"unknown dtype {dtype!r}")
        return dtype

    def sizes(self, axes: Mapping[str, int]) -> list[int]:
        return [evaluate_expression(axis, axes) for axis in self.shape or []]


class Definition(BaseModel):
    """The order of `inputs` and `outputs` is the order of arguments."""

    name: str
    description: Text = None
    op_type: Text = None
    axes: dict[str, Annotated[ConstAxis | VarAxis | ExprAxis, Field(discriminator="type")]]
    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec] = Field(min_length=1)
    custom_inputs_entrypoint: Text = None
    reference: str


class GeneratedInput(BaseModel):
    type: Literal["random", "custom"]


class ScalarInput(BaseModel):
    type: Literal["scalar"]
    value: bool | int | float


class StoredInput(BaseModel):
    type: Literal["safetensors"]
    path: str
    tensor_key: str


class Tolerance(BaseModel):
    max_atol: float = 0.01
    max_rtol: float = 0.01
    required_matched_ratio: float = 0.99
    max_error_cap: float | None = None
    allow_negative_inf: bool = False


class Workload(BaseModel):
    uuid: str
    axes: dict[str, NonNegativeInt]
    inputs: dict[str, Annotated[GeneratedInput | ScalarInput | StoredInput, Field(discriminator="type")]]
    tolerance: Annotated[Tolerance, BeforeValidator(lambda value: value or {})] = Tolerance()

    @property
    def label(self) -> str:
        return "x".join(map(str, self.axes.values())) or "fixed"


class Problem(BaseModel):
    definition: Definition
    workloads: list[Workload] = Field(min_length=1)

    @model_validator(mode="after")
    def shapes_resolve(self) -> Self:
        for workload in self.workloads:
            self.bytes_of(workload)
        return self

    def axes_of(self, workload: Workload) -> dict[str, int]:
        declared = self.definition.axes.items()
        axes = {name: axis.value for name, axis in declared if isinstance(axis, ConstAxis)} | workload.axes
        for name, axis in declared:
            if isinstance(axis, ExprAxis):
                axes[name] = evaluate_expression(axis.expression, axes)
        return axes

    def bytes_of(self, workload: Workload) -> int:
        """The size of all inputs and outputs."""
        axes = self.axes_of(workload)
        specs = [*self.definition.inputs.values(), *self.definition.outputs.values()]
        return sum(math.prod(spec.sizes(axes)) * ITEM_BYTES[spec.dtype] for spec in specs)


def evaluate_expression(expression: str, axes: Mapping[str, int]) -> int:
    """Arithmetic over axis names. Raises ValueError unless the result is a whole number."""
    try:
        value = _evaluate(ast.parse(expression.strip(), mode="eval").body, axes)
        if value != int(value):
            raise ValueError(f"{value} is not whole")
    except (SyntaxError, ArithmeticError, ValueError, RecursionError) as error:
        raise ValueError(f"cannot evaluate {expression!r}: {error}") from None
    return int(value)


def _evaluate(node: ast.expr, axes: Mapping[str, int]) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.Name(id=name) if name in axes:
            return axes[name]
        case ast.BinOp(left, operation, right) if type(operation) in OPERATORS:
            return OPERATORS[type(operation)](_evaluate(left, axes), _evaluate(right, axes))
        case ast.UnaryOp(operation, operand) if type(operation) in OPERATORS:
            return OPERATORS[type(operation)](_evaluate(operand, axes))
    raise ValueError(f"{ast.unparse(node)} is neither arithmetic nor an axis with a value")
