"""The agent that needs no model: Optuna's TPE over the knobs that a candidate declares."""

import json
import random
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from sla_ray.agents.agent import Desk
from sla_ray.judging.knobs import Knob, Range, set_knobs, shape_of
from sla_ray.state.calls import Call, Observation, Reply
from sla_ray.state.records import Status

ALL_AT_ONCE, A_FEW = "tune-all-knobs", "tune-a-few-knobs"
PROPOSALS = {ALL_AT_ONCE: "Choose every knob afresh.", A_FEW: "Keep most knobs as they are, and change one or two."}
RANDOM_START, GUIDED_DRAWS, DRAWS = 8, 8, 200

Values = dict[str, str]  # As they are written in the code.


def act(call: Call, desk: Desk) -> Reply:
    if call.role == "advisor":
        tags = {lane: A_FEW if lane % 3 == 2 else ALL_AT_ONCE for lane in call.lanes}
        lanes = [{"lane": lane, "direction": tag, "proposal": PROPOSALS[tag]} for lane, tag in tags.items()]
        return Reply(text=json.dumps({"assignments": lanes}))
    task = desk.site.task
    files = dict(task.editable_files(call.parent))
    knobs, _ = task.knobs(call.parent)
    if not knobs:
        return Reply(failure=Status.UNCHANGED, detail="The candidate declares no knobs.")
    shape = shape_of(files, knobs)
    tried, pending = (
        _settings([o for o in call.observations if o.is_pending == flag], shape) for flag in (False, True)
    )
    values = choose(knobs, tried, [values for values, _ in pending], call.direction == A_FEW, random.Random(call.seed))
    if values is None:
        return Reply(
            failure=Status.UNCHANGED, detail="Every setting of the knobs has been tried.", exhausted=not call.tuned
        )
    for path, file in set_knobs(files, knobs, values).items():
        desk.run(["sh", "-c", 'cat > "$0"', f"./{path}"], file.data)
    report = " ".join(f"{knob.name}={values[knob.name]}" for knob in knobs if values[knob.name] != knob.value)
    return Reply(text=report, transcript=report, knobs=json.dumps({"shape": shape, "values": values}))


def choose(
    knobs: list[Knob], tried: list[tuple[Values, float | None]], pending: list[Values], few: bool, chance: random.Random
) -> Values | None:
    """Values that have not been tried, or None if none can be found."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space, current = {knob.name: _distribution(knob) for knob in knobs}, {knob.name: knob.value for knob in knobs}
    sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_START, seed=chance.getrandbits(32))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    failure = min((merit for _, merit in tried if merit is not None), default=0.0) - 1
    for values, merit in tried:
        params = {knob.name: _parse(knob, values[knob.name]) for knob in knobs}
        if None not in params.values():
            value = failure if merit is None else merit
            study.add_trial(optuna.trial.create_trial(params=params, distributions=space, value=value))
    seen = [current, *pending, *(values for values, _ in tried)]
    for draw in range(DRAWS):
        if draw == GUIDED_DRAWS:  # The model keeps pointing at what is known.
            study.sampler, few = optuna.samplers.RandomSampler(chance.getrandbits(32)), False
        drawn = {name: _write(value) for name, value in study.ask(space).params.items()}
        free = chance.sample(list(drawn), min(len(drawn), chance.randint(1, 2))) if few else drawn
        if (values := current | {name: drawn[name] for name in free}) not in seen:
            return values
    return None


def _settings(observations: Sequence[Observation], shape: str) -> list[tuple[Values, float | None]]:
    settings = ((json.loads(observation.knobs), observation.merit) for observation in observations)
    return [(setting["values"], merit) for setting, merit in settings if setting["shape"] == shape]


def _distribution(knob: Knob) -> BaseDistribution:
    if not isinstance(knob.space, Range):
        return CategoricalDistribution(knob.space)
    low, high, log = knob.space
    return IntDistribution(low, int(high), log) if isinstance(low, int) else FloatDistribution(low, high, log)


def _parse(knob: Knob, text: str) -> Any:
    """None for a value, such as the seed's, that lies outside the knob's space."""
    if not isinstance(knob.space, Range):
        return text if text in knob.space else None
    try:
        number = type(knob.space.low)(text)
    except ValueError:
        return None
    return number if knob.space.low <= number <= knob.space.high else None


def _write(value: object) -> str:
    return repr(float(f"{value:.4g}")) if isinstance(value, float) else str(value)
