import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnguard.policy import Policy
from burnguard.policy.parse import PolicyError, parse
from burnguard.reports.policy import values


@pytest.mark.parametrize(
    "written", ["5000000000", "5e9", '"5B"', '"5 b"', '"5,000,000,000"', '"5_000M"', "5000000000.0"]
)
def test_numbers_as_people_write_them(written):
    assert parse(b'{"budget": {"dayTokens": %s}}' % written.encode(), "f").budget.day_tokens == 5 * 10**9


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them(encoding):
    assert parse('{\r\n\t"mode": "Enforce"\r\n}\r\n'.encode(encoding), "f").mode == "enforce"


def test_a_section_keeps_the_defaults_of_what_it_leaves_out():
    rate = parse(b'{"thresholds": {"spawnRate": {"warn": null}}}', "f").thresholds.spawn_rate
    assert (rate.warn, rate.stop, rate.window_active_minutes) == (None, 16, 15)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ('{"thresholds": {"fanOut": {}}}', "thresholds.fanOut: unknown key; did you mean 'fanout'?"),
        ('{"budget": {"day_usd": 4}}', "did you mean 'dayUsd'?"),
        ('{"zzz": 1}', "use one of mode, failureMode"),
        ('{"mode": "enforcing"}', "did you mean 'enforce'?"),
        ('{"thresholds": {"depth": {"stop": 0}}}', "thresholds.depth.stop: Expected `int` >= 1"),
        ('{"thresholds": {"depth": {"stop": true}}}', "thresholds.depth.stop: Expected `int | null`, got `bool`"),
        ('{"budget": {"dayUsd": "1,5"}}', "budget.dayUsd"),
        ('{"budget": {"dayUsd": NaN}}', "budget.dayUsd"),
        ('{\n// why\n"mode": "shadow"}', "line 2, column 1: JSON has no comments"),
        ('{"mode": "shadow",}', "trailing comma"),
        ('{"mode": "shadow", "mode": "enforce"}', "set twice"),
        ("[]", "Expected `object`"),
        ("", "empty"),
        pytest.param("[" * 200_000, "recursion", id="nested"),
        pytest.param(" " * 2_000_000, "at most 1,048,576 bytes", id="huge"),
    ],
)
def test_errors_name_the_file_the_field_and_the_reason(written, cause):
    with pytest.raises(PolicyError, match=r"^my\.json: ") as error:
        parse(written.encode(), "my.json")
    assert cause in str(error.value)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
)


@given(st.sampled_from(sorted(values(Policy()))), JSON)
def test_any_value_gives_a_policy_or_an_error_that_names_its_key(key, value):
    for part in reversed(key.split(".")):
        value = {part: value}
    try:
        parse(json.dumps(value).encode(), "f")
    except PolicyError as error:
        assert key.split(".")[-1] in str(error)
