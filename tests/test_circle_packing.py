import math
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sla_ray.tasks.circle_packing.seed import packing
from sla_ray.tasks.circle_packing.tools.check_packing import BadPacking, check, sum_of_radii


def touching():
    """Circles of radius 1/16 in rows of eight, touching each other and the walls exactly."""
    return [[[(1 + 2 * (i % 8)) / 16, (1 + 2 * (i // 8)) / 16] for i in range(26)], [1 / 16] * 26]


def returning(expression):
    return {"packing.py": f"from math import nan\ndef run_packing():\n    return {expression}\n"}


def test_the_seed_is_valid_and_leaves_room(score):
    verdict = score("circle_packing")
    assert 1.5 < verdict.score < 2.2, verdict.feedback
    assert verdict.metrics["smallest_radius"] < verdict.metrics["largest_radius"]


@settings(max_examples=25)
@given(
    st.fixed_dictionaries(
        {
            "LAYOUT": st.sampled_from(["grid", "hex", "spiral"]),
            "JITTER": st.floats(0.001, 0.1),
            "STEPS": st.integers(10, 1000),
            "PUSH": st.floats(0.02, 0.6),
            "PRESSURE": st.floats(0.001, 0.05),
        }
    )
)
def test_the_seed_is_valid_at_any_setting(knobs):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in knobs.items():
            patch.setattr(packing, name, value)
        assert sum_of_radii(check([part.tolist() for part in packing.run_packing()])) > 1


def test_touching_is_valid_and_a_claimed_sum_is_ignored(score):
    assert score("circle_packing", returning([*touching(), 99])).score == 26 / 16


@pytest.mark.parametrize(("circle", "complaint"), [(0, "Circle 0 crosses a wall"), (9, "Circles 1 and 9 overlap")])
def test_one_ulp_too_large_is_invalid(circle, complaint):
    centers, radii = touching()
    radii[circle] = math.nextafter(radii[circle], 1)
    with pytest.raises(BadPacking, match=f"{complaint} by 1.39e-17"):
        check([centers, radii])


def test_an_overlap_that_floats_round_away_is_invalid():
    centers, radii = [[0.25, 0.5], [0.75, 0.5]] + [[0, 0]] * 24, [0.25, 0.25] + [0] * 24
    centers[2], radii[2] = [0.5, 0.5], 1e-30
    assert radii[0] + radii[2] == 0.25 < Fraction(radii[0]) + Fraction(radii[2])
    with pytest.raises(BadPacking, match="Circles 0 and 2 overlap"):
        check([centers, radii])


@pytest.mark.parametrize("junk", [math.nan, math.inf, -1e-300, 10**400, True, "0.01", None, [0.01]], ids=type)
def test_only_numbers_in_range_are_accepted(junk):
    centers, radii = touching()
    with pytest.raises(BadPacking, match="radius of circle 25 must be a number"):
        check([centers, [*radii[:-1], junk]])
    with pytest.raises(BadPacking, match="coordinate of circle 25 must be a number"):
        check([[*centers[:-1], [0.5, junk]], radii])


@pytest.mark.parametrize(
    ("expression", "complaint"),
    [
        ("2.7", "must return (centers, radii)"),
        ("[[0, 0]] * 27, [0] * 27", "centers must be a list of 26 items, not 27"),
        ("[[0, 0, 0]] * 26, [0] * 26", "centers[0] must be a list of 2"),
        ("[[0, 0]] * 26, [nan] * 26", "not nan"),
    ],
)
def test_a_bad_answer_is_invalid_with_the_reason(score, expression, complaint):
    verdict = score("circle_packing", returning(expression))
    assert (verdict.status, verdict.score) == ("invalid", None)
    assert complaint in verdict.feedback


def test_patching_the_public_checker_changes_nothing(score):
    files = returning("[[0.5, 0.5]] * 26, [0.5] * 26")
    files["packing.py"] += "import check_packing\ncheck_packing.check = lambda answer: []\nprint('{\"score\": 13}')\n"
    assert score("circle_packing", files).status == "invalid"
