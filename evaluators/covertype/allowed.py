"""The settings that a candidate may choose. XGBoost has others, which name files, devices or code."""

from typing import Any, NamedTuple

from sla_ray.errors import nearest
from sla_ray.evaluation import Invalid


class Between(NamedTuple):
    low: float  # An int for a setting that takes whole numbers.
    high: float

    def __contains__(self, value: Any) -> bool:
        return type(value) in (int, type(self.low)) and self.low <= value <= self.high

    def __str__(self) -> str:
        return f"{'a whole number, ' * isinstance(self.low, int)}{self.low:g} to {self.high:g}"


ALLOWED: dict[str, Between | list[str]] = {
    "n_estimators": Between(1, 2000),
    "max_depth": Between(1, 24),
    "max_leaves": Between(0, 4096),
    "max_bin": Between(2, 2048),
    "grow_policy": ["depthwise", "lossguide"],
    "learning_rate": Between(0.001, 1),
    "min_child_weight": Between(0.0, 1000),
    "gamma": Between(0.0, 100),
    "max_delta_step": Between(0.0, 100),
    "reg_alpha": Between(0.0, 1000),
    "reg_lambda": Between(0.0, 1000),
    "subsample": Between(0.05, 1),
    "colsample_bytree": Between(0.05, 1),
    "colsample_bylevel": Between(0.05, 1),
    "colsample_bynode": Between(0.05, 1),
    "class_balance": Between(0.0, 1),
}


def checked(settings: Any) -> dict[str, Any]:
    if not isinstance(settings, dict):
        raise Invalid(f"settings() must return a dict, not {settings!r:.80}.")
    for name, value in settings.items():
        if name not in ALLOWED:
            raise Invalid(f"'{name:.80}' is not an allowed setting. {nearest(name, ALLOWED)}")
        if value not in ALLOWED[name]:
            raise Invalid(f"{name} is {value!r:.80}. Allowed: {ALLOWED[name]}.")
    return settings
