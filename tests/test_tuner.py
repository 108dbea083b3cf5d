"""Knobs and the choice of their values."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sla_ray.agents.tuner import choose
from sla_ray.judging.knobs import Range, find_knobs, set_knobs, shape_of
from sla_ray.state.files import File


def knobs_in(text):
    return find_knobs([("file", File(text.encode()))])


@pytest.mark.parametrize(
    ("line", "name", "value", "space"),
    [
        ("STEP: float = 1e-3  # knob: 1e-4..1 log\r", "STEP", "1e-3", Range(0.0001, 1.0, True)),
        ("constexpr int TILE = 8; // Knob: 4, 8,16", "TILE", "8", ("4", "8", "16")),
        ("#define SHIFT -2 /* knob: -5 .. 5 */", "SHIFT", "-2", Range(-5, 5, False)),
        ('    "mode": "a # b",  # knob: "a # b", "c, d"', "mode", '"a # b"', ('"a # b"', '"c, d"')),
        ("run(x, fast=True)  # knob: True, False", "fast", "True", ("True", "False")),
    ],
)
def test_declarations(line, name, value, space):
    [knob], complaints = knobs_in(f"# knob: is explained here\n{line}\n")
    assert (knob.name, knob.value, knob.space, complaints) == (name, value, space, [])


@pytest.mark.parametrize("spec", ["5..1", "0..9 log", "a..b", "", "1..inf", ","])
def test_a_senseless_declaration_names_its_line(spec):
    knobs, [complaint] = knobs_in(f"\nX = 1  # knob: {spec}")
    assert not knobs and "file, line 2" in complaint


@given(st.binary(), st.binary(), st.integers())
def test_setting_a_knob_changes_nothing_else(before, after, value):
    def files(number):
        return {"file": File(before + f"\nX = {number}  # knob: 0..9\r\n".encode() + after)}

    knobs, _ = find_knobs(files(1).items())
    assert set_knobs(files(1), knobs, {"X": str(value)}) == files(value)
    assert shape_of(files(1), knobs) == shape_of(files(value), find_knobs(files(value).items())[0])


def search(text, merit, trials):
    knobs, tried, chance = knobs_in(text)[0], [], random.Random(0)
    while len(tried) < trials and (values := choose(knobs, tried, [], False, chance)):
        tried.append((values, merit(**values)))
    return tried


def test_the_tuner_homes_in_and_steers_clear_of_failures():
    def merit(x, y):
        return None if float(x) < 0 else -((float(x) - 3) ** 2) - (float(y) + 4) ** 2

    merits = [merit for _, merit in search("x = 0 # knob: -10.0..10\ny = 0 # knob: -10.0..10", merit, 50)]
    assert max(filter(None, merits)) > -0.5 and merits[25:].count(None) < 8


def test_the_tuner_repeats_nothing_and_knows_when_it_is_done():
    tried = search("x = 1 # knob: 1..3\ny = a # knob: a, b", lambda x, y: int(x), 99)
    assert sorted(values["x"] + values["y"] for values, _ in tried) == ["1b", "2a", "2b", "3a", "3b"]
